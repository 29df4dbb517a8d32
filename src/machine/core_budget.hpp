#pragma once

// Which cores this rank may use, and what each of the runtime's threads may do with one. Plain arithmetic.

#include <map>
#include <optional>
#include <vector>

namespace sidus::detail {

/// The operating system's numbers for some hardware threads.
using cpu_list = std::vector<unsigned>;

/// In place of the operating system's number for a NUMA node.
inline constexpr int unknown_node = -1;

/// This process among the ranks that its launcher put on the host.
struct host_share {
  int rank = 0;
  int ranks = 1;
  /// The launcher says that it bound none of them, so all have the same mask.
  bool unbound = false;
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
};

/// `near` lists, for the first devices, the hardware threads that are close to each.
[[nodiscard]] core_plan plan_cores(const machine_view& machine, int devices, std::optional<int> workers,
                                   bool bind, const std::vector<cpu_list>& near = {});

}  // namespace sidus::detail
