#pragma once

// This process's place in its job. It comes from the launcher's variables, since a runtime starts before MPI
// does. A cluster corrects it if it finds more ranks than those told of.

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "machine/core_budget.hpp"

namespace sidus::detail {

[[nodiscard]] SIDUS_INTERNAL host_share launcher_share();
/// The number of ranks in the whole job, and this one among them.
[[nodiscard]] rank_among launcher_job();
/// What a cluster has found. From now on, each holds wherever the launcher tells of fewer ranks.
SIDUS_INTERNAL void correct_launcher(const host_share& share, rank_among job);

/// The launcher's own process on this host: the nearest ancestor that has no local rank in its environment.
[[nodiscard]] SIDUS_INTERNAL std::optional<pid_t> launcher_process();
/// The masks, as `taskset` writes them, to which srun has bound this host's ranks. Empty for other launchers.
[[nodiscard]] std::vector<std::string> launcher_masks();

/// This process among the ranks that see the same GPUs as it does, given how many it sees.
[[nodiscard]] SIDUS_INTERNAL rank_among gpu_share(const host_share& share, int visible_gpus);

/// Entry `node` of one of Slurm's run-length lists, such as "2(x3),1"; 0 if there is none.
[[nodiscard]] SIDUS_INTERNAL int slurm_count(std::string_view list, int node);

}  // namespace sidus::detail
