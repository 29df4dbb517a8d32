#pragma once

// What this folder starts and stops with each session. startup/lifecycle.cpp has the order.

namespace sidus::detail::capi {

struct session;

void start_history(session& now);
void stop_history(session& now);
void start_architectures(session& now);

}  // namespace sidus::detail::capi
