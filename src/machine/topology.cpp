#include "machine/topology.hpp"

#include <dlfcn.h>
#include <hwloc.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <memory>

#include "base/diagnostics.hpp"
#include "base/settings.hpp"
#include "base/thread_context.hpp"
#include "machine/control_groups.hpp"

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

bitmap bitmap_of(const cpu_list& cpus) {
  bitmap mask = new_bitmap();
  for (const unsigned cpu : cpus) hwloc_bitmap_set(mask.get(), cpu);
  return mask;
}

const cpu_set_t mask_at_load = [] {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  sched_getaffinity(0, sizeof mask, &mask);
  return mask;
}();

bool is_openmp_told_to_bind() {
  if (const char* binds = std::getenv("OMP_PROC_BIND")) return lower_case(binds) != "false";
  return std::ranges::any_of(std::array{"OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

/// GNU's runtime binds the main thread as it loads, which may be before this library does. Its places are
/// cut from the mask that it found. Programs may bring a copy under another name, so it is known by a symbol;
/// LLVM's and Intel's have that too, but asking them would make them bind the caller.
void add_gnu_openmp_places(hwloc_bitmap_t mask) {
  void* const loaded = dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD);
  const std::unique_ptr<void, int (*)(void*)> closer(loaded, &dlclose);
  void* const scope = loaded != nullptr ? loaded : RTLD_DEFAULT;
  const auto places = reinterpret_cast<int (*)()>(dlsym(scope, "omp_get_num_places"));
  const auto processors = reinterpret_cast<int (*)()>(dlsym(scope, "omp_get_num_procs"));
  const auto size_of = reinterpret_cast<int (*)(int)>(dlsym(scope, "omp_get_place_num_procs"));
  const auto members_of = reinterpret_cast<void (*)(int, int*)>(dlsym(scope, "omp_get_place_proc_ids"));
  if (places == nullptr || processors == nullptr || size_of == nullptr || members_of == nullptr ||
      dlsym(scope, "__kmpc_fork_call") != nullptr)
    return;
  for (int place = 0; place != places(); ++place) {
    std::vector<int> members(static_cast<std::size_t>(size_of(place)));
    members_of(place, members.data());
    for (const int cpu : members) hwloc_bitmap_set(mask, static_cast<unsigned>(cpu));
  }
  // The places may leave some out, but it still counts them all.
  hwloc_const_bitmap_t allowed = hwloc_topology_get_allowed_cpuset(topology());
  if (places() != 0 && processors() >= hwloc_bitmap_weight(allowed)) hwloc_bitmap_or(mask, mask, allowed);
}

/// Null unless the launcher's own mask includes this one.
std::optional<int> cores_of_launcher(hwloc_const_bitmap_t mask, int depth) {
  const std::optional<pid_t> launcher = launcher_process();
  const bitmap theirs = new_bitmap();
  if (!launcher || hwloc_get_proc_cpubind(topology(), *launcher, theirs.get(), HWLOC_CPUBIND_PROCESS) != 0 ||
      hwloc_bitmap_isincluded(mask, theirs.get()) == 0)
    return std::nullopt;
  int cores = 0;
  for (hwloc_obj_t core = nullptr; (core = hwloc_get_next_obj_by_depth(topology(), depth, core)) != nullptr;)
    cores += hwloc_bitmap_intersects(core->cpuset, theirs.get());
  return cores;
}

/// Null unless the launcher lists the ranks' masks, and this rank still has the one that it was given.
std::optional<rank_among> ranks_with_mask(hwloc_const_bitmap_t mask, const host_share& share) {
  const std::vector<std::string> masks = launcher_masks();
  if (masks.empty()) return std::nullopt;
  const auto mask_of = [&](int rank) -> const std::string& {
    return masks[static_cast<std::size_t>(rank) % masks.size()];
  };
  const bitmap given = new_bitmap();
  if (hwloc_bitmap_taskset_sscanf(given.get(), mask_of(share.rank).c_str()) != 0 ||
      hwloc_bitmap_isequal(given.get(), mask) == 0)
    return std::nullopt;
  rank_among same{0, 0};
  for (int rank = 0; rank != share.ranks; ++rank) {
    if (rank == share.rank) same.rank = same.ranks;
    if (mask_of(rank) == mask_of(share.rank)) ++same.ranks;
  }
  return same;
}

}  // namespace

machine_view look_at_machine() {
  hwloc_topology_t host = topology();
  const bitmap mask = new_bitmap();
  if (hwloc_get_cpubind(host, mask.get(), HWLOC_CPUBIND_THREAD) != 0 ||
      hwloc_bitmap_intersects(mask.get(), hwloc_topology_get_allowed_cpuset(host)) == 0) {
    hwloc_bitmap_copy(mask.get(), hwloc_topology_get_allowed_cpuset(host));
  }
  // A runtime that a body starts stays on the cores of that body's worker.
  if (!this_thread.is_runtimes)
    hwloc_bitmap_or(mask.get(), mask.get(), bitmap_of(cpus_before_openmp()).get());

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
  machine.quota = control_group_limits().cores;
  machine.share = launcher_share();
  if (this_thread.is_runtimes) {
    machine.share.in_mask = rank_among{};
  } else if (machine.share.ranks > 1 && !machine.share.in_mask) {
    machine.share.in_mask = ranks_with_mask(mask.get(), machine.share);
    machine.launcher_cores = cores_of_launcher(mask.get(), depth);
  }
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

std::size_t physical_memory_bytes() {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

cpu_list cpus_before_openmp() {
  if (!is_openmp_told_to_bind()) return {};
  const bitmap mask = new_bitmap();
  if (hwloc_get_cpubind(topology(), mask.get(), HWLOC_CPUBIND_THREAD) != 0) return {};
  // Our own threads take what their starter found, since looking needs the dynamic loader's lock.
  static std::array<std::atomic<bool>, CPU_SETSIZE> is_in_a_place{};
  if (!this_thread.is_runtimes) add_gnu_openmp_places(mask.get());
  for (unsigned cpu = 0; cpu != CPU_SETSIZE; ++cpu) {
    if (!this_thread.is_runtimes) is_in_a_place[cpu] = hwloc_bitmap_isset(mask.get(), cpu) != 0;
    // Other OpenMP runtimes bind after libraries have loaded.
    if (is_in_a_place[cpu] || CPU_ISSET(cpu, &mask_at_load)) hwloc_bitmap_set(mask.get(), cpu);
  }
  return list_of(mask.get());
}

void bind_thread(pthread_t thread, const cpu_list& cpus) {
  if (!cpus.empty()) hwloc_set_thread_cpubind(topology(), thread, bitmap_of(cpus).get(), 0);
}

}  // namespace sidus::detail
