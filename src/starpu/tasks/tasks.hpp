#pragma once

// A `starpu_task`'s life, and its submission.

#include <span>

#include "starpu/tasks/kernels.hpp"

namespace sidus::detail::capi {

/// What starpu_task_init sets.
extern const starpu_task blank_task;

/// Uninitialised, and from malloc.
[[nodiscard]] starpu_task* take_task_block();
/// Frees the task and all that it owns. It is not in flight.
void free_task(starpu_task& task);

/// Whether it only orders others and runs its callbacks.
[[nodiscard]] bool lacks_kernel(const starpu_task& task);

/// What a task waits for.
enum class task_order : std::uint8_t {
  usual,
  /// It takes no place in its handles' order.
  regenerated,
  /// Nothing: another task holds its handles for it.
  none,
};

/// Returns what starpu_task_submit does.
[[nodiscard]] int submit_task(starpu_task& task, task_order order = task_order::usual);

/// Submits a light task, and returns true, unless it needs more than that or has no worker. A null type
/// means that it carries its values.
[[nodiscard]] bool submit_light(work& closure, const operation_type* type,
                                std::span<const starpu_data_descr> buffers, int priority,
                                std::source_location where);

/// Tells a plain task's successors, calls its callback if asked to, and frees it.
void finish_plain(starpu_task& task, bool calls_back);

}  // namespace sidus::detail::capi
