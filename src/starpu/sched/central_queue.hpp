#pragma once

// The functions of the predefined policies: one queue for all of a context's workers. The engine's own
// scheduler stands in for them, unless the program has changed one, calls them from a policy of its own, or
// drives a worker itself.

#include <starpu.h>

namespace sidus::detail::capi {

/// A policy with those functions and no name.
[[nodiscard]] starpu_sched_policy central_queue_policy(bool by_priority);
/// Whether it has those functions and no others.
[[nodiscard]] bool is_central_queue(const starpu_sched_policy& policy);

}  // namespace sidus::detail::capi
