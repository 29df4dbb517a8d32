#include "starpu/topology.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>

#include "starpu/session.hpp"

namespace sidus::detail::capi {
namespace {

const cpu_list& cpus_of_worker(int id, const char* function = __builtin_FUNCTION()) {
  const worker_entry& entry = worker_at(id, function);
  const core_plan& plan = running->runtime->plan();
  return (entry.node == 0 ? plan.workers[static_cast<std::size_t>(entry.seat.index)]
                          : plan.devices[entry.node - 1])
      .cpus;
}

bool has_worker_on(unsigned bind_id) {
  for (std::size_t id = 0; id != current().workers.size(); ++id) {
    if (std::ranges::count(cpus_of_worker(static_cast<int>(id)), hardware_thread(bind_id)) != 0) return true;
  }
  return false;
}

unsigned hardware_thread_count() {
  return static_cast<unsigned>(std::max(hwloc_get_nbobjs_by_type(machine_topology(), HWLOC_OBJ_PU), 1));
}

/// Where binding is refused, the thread stays where it is, which costs speed alone.
bool bind_caller(const cpu_list& cpus) {
  cpu_set_t wanted;
  CPU_ZERO(&wanted);
  for (const unsigned each : cpus) CPU_SET(each, &wanted);
  return !cpus.empty() && sched_setaffinity(0, sizeof wanted, &wanted) == 0;
}

std::mutex bind_ids_lock;
std::vector<unsigned> given_bind_ids;
const part bind_ids_part{[](session& /*now*/) { given_bind_ids.clear(); }, nullptr};

}  // namespace

hwloc_topology_t machine_topology() {
  static hwloc_topology_t loaded = [] {
    hwloc_topology_t made = nullptr;
    if (hwloc_topology_init(&made) != 0 || hwloc_topology_load(made) != 0)
      fatal("hwloc cannot read the machine");
    return made;
  }();
  return loaded;
}

unsigned hardware_thread(unsigned bind_id) {
  return hwloc_get_obj_by_type(machine_topology(), HWLOC_OBJ_PU, bind_id % hardware_thread_count())->os_index;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

hwloc_cpuset_t starpu_worker_get_hwloc_cpuset(int worker) {
  const sidus::detail::cpu_list& cpus = cpus_of_worker(worker);
  if (cpus.empty()) return hwloc_bitmap_dup(hwloc_topology_get_allowed_cpuset(machine_topology()));
  hwloc_cpuset_t set = hwloc_bitmap_alloc();
  for (const unsigned each : cpus) hwloc_bitmap_set(set, each);
  return set;
}

hwloc_obj_t starpu_worker_get_hwloc_obj(int worker) {
  const sidus::detail::cpu_list& cpus = cpus_of_worker(worker);
  hwloc_obj_t found = cpus.empty() ? nullptr : hwloc_get_pu_obj_by_os_index(machine_topology(), cpus.front());
  if (found != nullptr) return found;
  return hwloc_get_pu_obj_by_os_index(machine_topology(), hardware_thread(static_cast<unsigned>(worker)));
}

int starpu_worker_get_bindid(int worker) {
  return static_cast<int>(starpu_worker_get_hwloc_obj(worker)->logical_index);
}

void starpu_topology_print(FILE* output) {
  for (int id = 0; const worker_entry& each : current().workers) {
    const sidus::detail::cpu_list& cpus = cpus_of_worker(id);
    fmt::print(output, "worker {}: {}, memory node {}, {}\n", id++, each.name, each.node,
               cpus.empty() ? "unbound" : fmt::format("on hardware threads {}", fmt::join(cpus, ",")));
  }
}

void starpu_display_bindings() { starpu_topology_print(stderr); }
hwloc_topology_t starpu_get_hwloc_topology() { return machine_topology(); }
int starpu_get_pu_os_index(unsigned bindid) { return static_cast<int>(hardware_thread(bindid)); }

unsigned starpu_get_next_bindid(unsigned /*flags*/, unsigned* preferred, unsigned count) {
  std::vector<unsigned> candidates(preferred, preferred + count);
  for (unsigned id = 0; id != hardware_thread_count(); ++id) candidates.push_back(id);
  const std::lock_guard held(bind_ids_lock);
  return given_bind_ids.emplace_back(std::ranges::min(candidates, {}, [](unsigned id) {
    return std::ranges::count(given_bind_ids, id) + (has_worker_on(id) ? 1 : 0);
  }));
}

int starpu_bind_thread_on(int bindid, unsigned /*flags*/, const char* /*name*/) {
  if (bindid < 0) return 0;
  const auto id = static_cast<unsigned>(bindid);
  return bind_caller({hardware_thread(id)}) && (running == nullptr || !has_worker_on(id)) ? 0 : -1;
}

void starpu_bind_thread_on_cpu(int bindid) { starpu_bind_thread_on(bindid, 0, nullptr); }
void starpu_bind_thread_on_worker(unsigned worker) { bind_caller(cpus_of_worker(static_cast<int>(worker))); }
