#pragma once

// What this folder starts and stops with each session. startup/lifecycle.cpp has the order.

namespace sidus::detail::capi {

struct session;

void start_counters(session& now);
void stop_counters(session& now);
void start_profiling(session& now);
void stop_profiling(session& now);

}  // namespace sidus::detail::capi
