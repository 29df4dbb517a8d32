#pragma once

// Creating, changing and deleting contexts, and waiting for their tasks.

#include "starpu/sched/context.hpp"

namespace sidus::detail::capi {

[[nodiscard]] unsigned create_context(context_recipe recipe, std::span<const int> workers);
/// Context 0 only loses its workers, and passes later tasks to its inheritor.
void delete_context(context& ending);
void add_workers(context& changed, std::span<const int> workers);
void remove_workers(context& changed, std::span<const int> workers);

/// Hands its workers to its inheritor once it has no task.
void close_when_idle(context& owner);
void wait_for_context(context& owner, unsigned tasks_left);
/// Waits as `starpu_task_wait_for_n_submitted` does: for all but the tasks of contexts other than the
/// thread's.
void wait_for_own_tasks(unsigned tasks_left);

}  // namespace sidus::detail::capi
