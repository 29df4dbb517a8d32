#pragma once

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {

/// Set while a layout allocates a buffer that the engine has charged to the budget.
extern constinit thread_local bool is_already_counted;

/// Refuses a number that is no memory node's.
[[nodiscard]] session& checked_node(unsigned node, const char* function = __builtin_FUNCTION());

[[nodiscard]] inline accelerator& device_of(unsigned node) {
  return running->runtime->workers().device_at(static_cast<memory_id>(node)).device();
}

}  // namespace sidus::detail::capi
