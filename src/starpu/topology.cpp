#include "starpu/topology.hpp"

#include <fmt/format.h>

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
  const auto count = static_cast<unsigned>(hwloc_get_nbobjs_by_type(machine_topology(), HWLOC_OBJ_PU));
  return hwloc_get_obj_by_type(machine_topology(), HWLOC_OBJ_PU, bind_id % count)->os_index;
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
