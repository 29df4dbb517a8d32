#pragma once

// What this folder starts and stops with each session. startup/lifecycle.cpp has the order.

namespace sidus::detail::capi {

struct session;

void start_contexts(session& now);
void stop_contexts(session& now);
void start_hooks(session& now);
void stop_hooks(session& now);

}  // namespace sidus::detail::capi
