#pragma once

// What this folder starts and stops with each session. startup/lifecycle.cpp has the order.

namespace sidus::detail::capi {

struct session;

void stop_cuda_libraries(session& now);

}  // namespace sidus::detail::capi
