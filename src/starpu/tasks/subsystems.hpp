#pragma once

// What this folder starts and stops with each session. startup/lifecycle.cpp has the order.

namespace sidus::detail::capi {

struct session;

void stop_tags(session& now);
void stop_host_buffers(session& now);
void start_overtaking(session& now);
void stop_overtaking(session& now);
void start_edge_reports(session& now);
void stop_edge_reports(session& now);
void start_submission_limit(session& now);
void start_alarm(session& now);
void stop_alarm(session& now);

}  // namespace sidus::detail::capi
