#include "machine/topology.hpp"

#include <hwloc.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>

#include "base/settings.hpp"
#include "base/thread_context.hpp"

namespace sidus::detail {
namespace {

using bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;
bitmap new_bitmap() { return {hwloc_bitmap_alloc(), &hwloc_bitmap_free}; }

/// Loaded once and kept: loading takes milliseconds, and a static runtime may still be running at exit.
hwloc_topology_t topology() {
  static hwloc_topology* const loaded = [] {
    hwloc_topology_t result = nullptr;
    if (hwloc_topology_init(&result) != 0) throw error("hwloc could not start");
    hwloc_topology_set_flags(result, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if (hwloc_topology_load(result) != 0) throw error("hwloc could not read this machine's topology");
    return result;
  }();
  return loaded;
}

std::optional<int> environment_integer(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? parse_integer(text) : std::nullopt;
}

void lower_quota(std::optional<int>& quota, double allowed, double period) {
  if (allowed <= 0 || period <= 0) return;
  const int cores = std::max(1, static_cast<int>(std::min(allowed / period, 1e6)));
  quota = std::min(quota.value_or(cores), cores);
}

/// The tightest limit among this process's control group and its parents.
std::optional<int> cpu_quota() {
  std::optional<int> quota;
  double allowed = 0;
  double period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> allowed &&
      std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period) {
    lower_quota(quota, allowed, period);
  }
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      if (std::ifstream("/sys/fs/cgroup" / group / "cpu.max") >> allowed >> period) {
        lower_quota(quota, allowed, period);
      }
      if (!group.has_relative_path()) break;
    }
  }
  return quota;
}

cpu_list list_of(hwloc_const_bitmap_t cpus) {
  cpu_list listed;
  for (int cpu = -1; (cpu = hwloc_bitmap_next(cpus, cpu)) != -1;)
    listed.push_back(static_cast<unsigned>(cpu));
  return listed;
}

std::map<unsigned, int> numa_nodes_of(hwloc_topology_t host) {
  std::map<unsigned, int> nodes;
  if (hwloc_get_nbobjs_by_type(host, HWLOC_OBJ_NUMANODE) < 2) return nodes;
  for (hwloc_obj_t at = nullptr;
       (at = hwloc_get_next_obj_by_type(host, HWLOC_OBJ_NUMANODE, at)) != nullptr;) {
    // Where cores have several memories, hwloc lists the ordinary one first.
    for (const unsigned cpu : list_of(at->cpuset)) nodes.emplace(cpu, static_cast<int>(at->os_index));
  }
  return nodes;
}

}  // namespace

machine_view look_at_machine() {
  hwloc_topology_t host = topology();
  const bitmap mask = new_bitmap();
  if (hwloc_get_cpubind(host, mask.get(), HWLOC_CPUBIND_THREAD) != 0 ||
      hwloc_bitmap_intersects(mask.get(), hwloc_topology_get_allowed_cpuset(host)) == 0) {
    hwloc_bitmap_copy(mask.get(), hwloc_topology_get_allowed_cpuset(host));
  }

  machine_view machine;
  const int depth = hwloc_get_type_or_below_depth(host, HWLOC_OBJ_CORE);
  machine.host_cores = static_cast<int>(hwloc_get_nbobjs_by_depth(host, depth));
  for (hwloc_obj_t core = nullptr; (core = hwloc_get_next_obj_by_depth(host, depth, core)) != nullptr;) {
    cpu_list cpus;
    for (int cpu = -1; (cpu = hwloc_bitmap_next(core->cpuset, cpu)) != -1;) {
      if (hwloc_bitmap_isset(mask.get(), static_cast<unsigned>(cpu)) != 0)
        cpus.push_back(static_cast<unsigned>(cpu));
    }
    if (!cpus.empty()) machine.cores.push_back(std::move(cpus));
  }
  if (machine.cores.empty()) throw error("hwloc finds no core that this process may use");
  machine.quota = cpu_quota();
  machine.share = launcher_share();
  machine.current_cpu = static_cast<unsigned>(std::max(0, sched_getcpu()));
  machine.numa_nodes = numa_nodes_of(host);
  return machine;
}

core_plan plan_threads(const machine_view& machine, const std::vector<std::vector<std::string>>& devices,
                       std::optional<int> workers, bool bind) {
  std::vector<cpu_list> near;
  if (bind && !machine.numa_nodes.empty()) {
    for (const std::vector<std::string>& identities : devices) near.push_back(cpus_near(identities));
  }
  return plan_cores(machine, static_cast<int>(devices.size()), workers, bind, near);
}

cpu_list cpus_near(const std::vector<std::string>& identities, const std::string& pci_directory) {
  constexpr std::string_view prefix = "pci ";
  const bitmap cpus = new_bitmap();
  for (const std::string& identity : identities) {
    std::string text;
    if (identity.starts_with(prefix) &&
        std::ifstream(pci_directory + '/' + identity.substr(prefix.size()) + ".0/local_cpulist") >> text &&
        hwloc_bitmap_list_sscanf(cpus.get(), text.c_str()) == 0 && hwloc_bitmap_weight(cpus.get()) > 0) {
      return list_of(cpus.get());
    }
  }
  return {};
}

int numa_node_at(const void* address) {
  const bitmap nodes = new_bitmap();
  const bool found =
      hwloc_get_area_memlocation(topology(), address, 1, nodes.get(), HWLOC_MEMBIND_BYNODESET) == 0 &&
      hwloc_bitmap_weight(nodes.get()) == 1;
  return found ? hwloc_bitmap_first(nodes.get()) : unknown_node;
}

host_share launcher_share() {
  // Slurm comes last: under mpirun inside an allocation, its values describe mpirun's daemons.
  const char* slurm_list = std::getenv("SLURM_STEP_TASKS_PER_NODE");
  const std::pair<std::optional<int>, std::optional<int>> sources[] = {
      {environment_integer("OMPI_COMM_WORLD_LOCAL_RANK"), environment_integer("OMPI_COMM_WORLD_LOCAL_SIZE")},
      {environment_integer("MPI_LOCALRANKID"), environment_integer("MPI_LOCALNRANKS")},
      {environment_integer("SLURM_LOCALID"), slurm_count(slurm_list != nullptr ? slurm_list : "",
                                                         environment_integer("SLURM_NODEID").value_or(0))}};
  const char* binding = std::getenv("OMPI_MCA_hwloc_base_binding_policy");
  const bool unbound = binding != nullptr && std::string_view(binding) == "none" && sources[0].first;
  for (const auto& [rank, ranks] : sources) {
    if (rank && ranks && *rank >= 0 && *rank < *ranks) return {*rank, *ranks, unbound};
  }
  return {};
}

int slurm_count(std::string_view list, int node) {
  while (!list.empty()) {
    const std::string_view entry = list.substr(0, list.find(','));
    list.remove_prefix(std::min(entry.size() + 1, list.size()));
    const std::size_t mark = entry.find("(x");
    const int repeats = mark == std::string_view::npos
                            ? 1
                            : parse_integer(entry.substr(mark + 2, entry.size() - mark - 3)).value_or(1);
    if (node < repeats) return parse_integer(entry.substr(0, mark)).value_or(0);
    node -= repeats;
  }
  return 0;
}

std::size_t physical_memory_bytes() {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

void become_runtime_thread(const std::string& name, const cpu_list& cpus) {
  this_thread.inside_runtime = true;
  pthread_setname_np(pthread_self(), name.substr(0, 15).c_str());
  if (cpus.empty()) return;
  const bitmap mask = new_bitmap();
  for (const unsigned cpu : cpus) hwloc_bitmap_set(mask.get(), cpu);
  // Where binding is refused, the thread keeps the inherited mask, which costs speed alone.
  hwloc_set_cpubind(topology(), mask.get(), HWLOC_CPUBIND_THREAD);
}

}  // namespace sidus::detail
