#pragma once

// Numbered sets of CPU workers, for parallel tasks. Their numbers follow those of the workers.

#include <span>
#include <vector>

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {

void start_combined_workers(session& now);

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
}  // namespace sidus::detail::capi
