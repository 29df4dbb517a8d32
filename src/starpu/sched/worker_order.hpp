#pragma once

// A task's `workerorder`: each worker runs its ordered tasks as 1, 2, 3 and so on, counted from starpu_init.
// The next is dispatched only once the kernel before it has been called, since the engine's queues reorder.

#include <string>

#include "starpu/tasks/job.hpp"

namespace sidus::detail::capi {

[[nodiscard]] inline bool is_ordered(const job& work) {
  return work.has_kernel && work.task.execute_on_a_specific_worker != 0 && work.task.workerorder != 0;
}

void restart_worker_orders();
/// Returns false if its turn has come.
[[nodiscard]] bool keep_for_turn(job& ready);
void end_turn(int worker);
/// Visits the tasks that wait for their turn, under a lock.
void for_each_early_task(const std::function<void(job&)>& visit);
/// A line for each worker that waits for a number.
[[nodiscard]] std::string describe_ordered_tasks();

}  // namespace sidus::detail::capi
