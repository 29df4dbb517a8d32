#pragma once

// Which cores this rank may use, and what each of the runtime's threads may do with one. Plain arithmetic.

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

/// The operating system's numbers for some hardware threads.
using cpu_list = std::vector<unsigned>;

/// In place of the operating system's number for a NUMA node.
inline constexpr int unknown_node = -1;

/// This process among some ranks.
struct alignas(8) rank_among {
  int rank = 0;
  int ranks = 1;
};

/// This process among the ranks that its launcher put on the host.
struct host_share {
  int rank = 0;
  int ranks = 1;
  /// The launcher says that it bound none of them, so all have the same mask.
  bool unbound = false;
  /// Those that have the same mask, if that is known.
  std::optional<rank_among> in_mask{};
};

struct machine_view {
  /// The cores inside the mask that this thread inherited, in topology order.
  std::vector<cpu_list> cores;
  /// The cores that the job may use on this host.
  int host_cores = 1;
  /// The container's CPU quota, in cores.
  std::optional<int> quota;
  host_share share;
  /// The hardware thread that the starting thread is on.
  unsigned current_cpu = 0;
  /// The NUMA node of each hardware thread. Empty on a machine that has one node.
  std::map<unsigned, int> numa_nodes{};
  /// The cores in the launcher's own mask, if that is known and includes this rank's.
  std::optional<int> launcher_cores{};
};

struct thread_plan {
  /// Empty leaves the inherited mask alone.
  cpu_list cpus;
  /// Another thread may need this core, so polling yields.
  bool shares_core = false;
  /// The core is the submitting thread's: when idle, nap instead of spinning, unless that thread is waiting.
  bool defers = false;
  /// Known if the machine has several nodes, and the thread is bound inside one.
  int numa_node = unknown_node;
  /// How many at the end of `cpus` are beyond its first core, and are there for the threads that bodies
  /// start.
  std::size_t spare_cpus = 0;
  /// No thread but the submitting one shares the core, so it need seldom be offered while that one sleeps.
  bool shares_only_with_submitter = false;
};

/// The cores that the threads of devices' streams may use while no CPU worker does.
struct lent_cores {
  cpu_list cpus{};
  /// One is kept back for the application's thread.
  int count = 0;
  /// How many devices share them.
  int borrowers = 1;
};

struct core_plan {
  std::vector<thread_plan> devices;
  std::vector<thread_plan> workers;
  /// Whether a core is left over for the application's thread.
  bool spare_core = false;
  lent_cores lent{};

  /// The cores of the inherited mask, and how many ranks were taken to share them.
  std::vector<cpu_list> mask{};
  int ranks_in_mask = 1;
  /// The hardware threads that are this rank's, if it knows which, and how many threads they can run at once.
  cpu_list own_cpus{};
  int own_cores = 1;
  /// False if the program wants the threads unbound, or has said where each goes.
  bool may_rebind = false;
};

/// One of several runs of about equal length.
[[nodiscard]] SIDUS_INTERNAL std::vector<cpu_list> part_of_cores(const std::vector<cpu_list>& cores,
                                                                 rank_among whose);
[[nodiscard]] SIDUS_INTERNAL cpu_list cpus_of_cores(const std::vector<cpu_list>& cores);

/// `near` lists, for the first devices, the hardware threads that are close to each.
[[nodiscard]] SIDUS_INTERNAL core_plan plan_cores(const machine_view& machine, int devices,
                                                  std::optional<int> workers, bool bind,
                                                  const std::vector<cpu_list>& near = {});

}  // namespace sidus::detail
