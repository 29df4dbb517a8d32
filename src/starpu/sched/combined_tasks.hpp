#pragma once

// How a policy of the program's gives a parallel task to a combined worker.
//
// After starpu_parallel_task_barrier_init, the policy hands out the task once for each member, mostly as
// copies. Those only stand for it: each notes the worker that got it, and is freed. The last one sends the
// task itself to that team.

#include "starpu/tasks/job.hpp"

namespace sidus::detail::capi {

/// Has a ready task run by a combined worker, if the id is one's.
void assign_to_combined(job& ready, int id);

/// For starpu_task_dup.
void note_task_copy(const starpu_task& original, const starpu_task& copy);
/// A policy gives a task to a worker. Returns false unless it stands for a task that awaits its team.
[[nodiscard]] bool join_parallel_task(starpu_task& given, int worker);

void restart_gatherings();

}  // namespace sidus::detail::capi
