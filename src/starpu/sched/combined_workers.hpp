#pragma once

// Numbered sets of CPU workers, and how a policy of the program's gives a parallel task to one.
//
// After starpu_parallel_task_barrier_init, the policy hands out the task once for each member, mostly as
// copies. Those only stand for it: each notes the worker that got it, and is freed. The last one sends the
// task itself to that team.

#include <span>

#include "starpu/tasks/job.hpp"

namespace sidus::detail::capi {

/// In ascending order. Empty unless the id is a combined worker's.
[[nodiscard]] std::span<const int> combined_members(int id);
/// The id of a combined worker with these members, which is made if need be. -1 if no id is left.
[[nodiscard]] int combined_id_of(std::vector<int> members);
/// All the CPU workers, each half of them, and so on.
std::vector<int> combine_by_halves();
/// Null unless the id is a combined worker's.
[[nodiscard]] starpu_perfmodel_arch* combined_architecture(int id);

/// Those that lead the task if it names this `workerid`: that worker, or a combined worker's first member, or
/// none if the task cannot run on it. Refuses an id that is neither's.
[[nodiscard]] worker_set workers_named_by(starpu_task& task);
/// Has a ready task run by a combined worker, if the id is one's.
void assign_to_combined(job& ready, int id);

/// For starpu_task_dup.
void note_task_copy(const starpu_task& original, const starpu_task& copy);
/// A policy gives a task to a worker. Returns false unless it stands for a task that awaits its team.
[[nodiscard]] bool join_parallel_task(starpu_task& given, int worker);

void restart_combined_workers();

}  // namespace sidus::detail::capi
