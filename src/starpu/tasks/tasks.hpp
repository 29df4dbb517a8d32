#pragma once

// The memory of a `starpu_task`.

#include <starpu.h>

namespace sidus::detail::capi {

/// What starpu_task_init sets.
extern const starpu_task blank_task;

/// Uninitialised, and from malloc.
[[nodiscard]] starpu_task* take_task_block();
/// Frees the task and all that it owns. It is not in flight.
void free_task(starpu_task& task);

}  // namespace sidus::detail::capi
