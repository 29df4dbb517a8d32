#pragma once

// A `starpu_task`'s life, and its submission.

#include <span>

#include "starpu/kernels.hpp"

namespace sidus::detail::capi {

/// What starpu_task_init sets.
extern const starpu_task blank_task;

/// Uninitialised, and from malloc.
[[nodiscard]] starpu_task* take_task_block();
/// Frees the task and all that it owns. It is not in flight.
void free_task(starpu_task& task);

/// Returns what starpu_task_submit does. A regenerated task takes no place in its handles' order.
[[nodiscard]] int submit_task(starpu_task& task, bool regenerated = false);

/// Submits a light task, and returns true, unless it needs more than that or has no worker.
[[nodiscard]] bool submit_light(work& closure, const operation_type& type,
                                std::span<const starpu_data_descr> buffers, int priority);

/// Tells a plain task's successors, calls its callback if asked to, and frees it.
void finish_plain(starpu_task& task, bool calls_back);

}  // namespace sidus::detail::capi
