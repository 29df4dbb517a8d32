#include "starpu/core/topology.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <map>

#include "starpu/core/inherited.hpp"
#include "starpu/core/workers.hpp"

namespace sidus::detail::capi {
namespace {

/// Where the workers of the running session are, or else those of the last one.
struct worker_bindings {
  std::vector<thread_plan> plans;
  cpu_list main_cpus;

  std::mutex lock;
  std::vector<unsigned> given_bind_ids;
  /// Filled at the first use, since it needs the topology.
  std::map<int, std::vector<int>> by_bind_id;
};

worker_bindings& bindings_of_workers() { return process_state<worker_bindings>(); }

/// Empty if the system does not say.
cpu_list cpus_of_caller() {
  cpu_set_t mask;
  cpu_list cpus;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return cpus;
  for (unsigned each = 0; std::cmp_less(cpus.size(), CPU_COUNT(&mask)); ++each) {
    if (CPU_ISSET(each, &mask)) cpus.push_back(each);
  }
  return cpus;
}

const cpu_list& cpus_of_worker(int id, const char* function = __builtin_FUNCTION()) {
  const std::vector<thread_plan>& all = bindings_of_workers().plans;
  if (id < 0 || std::cmp_greater_equal(id, all.size()))
    refuse(function, fmt::format("there is no worker {}", id));
  return all[static_cast<std::size_t>(id)].cpus;
}

/// Only a worker's first core counts: the others are for the threads of its kernels.
bool has_worker_on(unsigned bind_id) {
  return std::ranges::any_of(bindings_of_workers().plans, [&](const thread_plan& plan) {
    const auto first_core = std::span(plan.cpus).first(plan.cpus.size() - plan.spare_cpus);
    return std::ranges::count(first_core, hardware_thread(bind_id)) != 0;
  });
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

}  // namespace

void note_bindings(const session& fresh) {
  worker_bindings& all = bindings_of_workers();
  const core_plan& plan = fresh.runtime->plan();
  const std::lock_guard held(all.lock);
  all.plans.clear();
  for (const worker_entry& each : fresh.workers) {
    all.plans.push_back(each.node == 0 ? plan.workers[static_cast<std::size_t>(each.engine_worker.index)]
                                       : plan.devices[each.node - 1]);
  }
  all.main_cpus = cpus_of_caller();
  all.given_bind_ids.clear();
  all.by_bind_id.clear();
}

void call_on_cores_of(const worker_set& workers, const std::function<void()>& function) {
  cpu_list all;
  for (const int id : ids_in(workers))
    all.insert(all.end(), cpus_of_worker(id).begin(), cpus_of_worker(id).end());
  if (all.empty()) return function();
  const cpu_list own = cpus_of_caller();
  bind_caller(all);
  function();
  bind_caller(own);
}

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
  // Workers that are bound to the same hardware threads count as spread over them.
  const auto earlier = static_cast<std::size_t>(
      std::ranges::count(std::span(bindings_of_workers().plans).first(static_cast<std::size_t>(worker)), cpus,
                         &sidus::detail::thread_plan::cpus));
  hwloc_obj_t found =
      cpus.empty() ? nullptr : hwloc_get_pu_obj_by_os_index(machine_topology(), cpus[earlier % cpus.size()]);
  if (found != nullptr) return found;
  return hwloc_get_pu_obj_by_os_index(machine_topology(), hardware_thread(static_cast<unsigned>(worker)));
}

int starpu_worker_get_bindid(int worker) {
  if (worker < 0 || std::cmp_greater_equal(worker, known_workers().size())) return -1;
  return static_cast<int>(starpu_worker_get_hwloc_obj(worker)->logical_index);
}

int starpu_bindid_get_workerids(int bindid, int** workers) {
  worker_bindings& all = bindings_of_workers();
  const std::lock_guard held(all.lock);
  const bool is_filled = !all.by_bind_id.empty();
  for (int id = 0; !is_filled && std::cmp_less(id, all.plans.size()); ++id)
    all.by_bind_id[starpu_worker_get_bindid(id)].push_back(id);
  const auto found = all.by_bind_id.find(bindid);
  *workers = found != all.by_bind_id.end() ? found->second.data() : nullptr;
  return found != all.by_bind_id.end() ? static_cast<int>(found->second.size()) : 0;
}

void starpu_topology_print(FILE* output) {
  for (int id = 0; const worker_entry& each : known_workers()) {
    const sidus::detail::cpu_list& cpus = cpus_of_worker(id);
    fmt::print(output, "worker {}: {}, memory node {}, {}\n", id++, each.name, each.node,
               cpus.empty() ? "unbound" : fmt::format("on hardware threads {}", fmt::join(cpus, ",")));
  }
}

void starpu_display_bindings() { starpu_topology_print(stderr); }
hwloc_topology_t starpu_get_hwloc_topology() { return machine_topology(); }
int starpu_get_pu_os_index(unsigned bindid) { return static_cast<int>(hardware_thread(bindid)); }
int starpu_cpu_os_index(int bindid) { return starpu_get_pu_os_index(static_cast<unsigned>(bindid)); }

unsigned starpu_get_next_bindid(unsigned /*flags*/, unsigned* preferred, unsigned count) {
  std::vector<unsigned> candidates(preferred, preferred + count);
  for (unsigned id = 0; id != hardware_thread_count(); ++id) candidates.push_back(id);
  worker_bindings& all = bindings_of_workers();
  const std::lock_guard held(all.lock);
  return all.given_bind_ids.emplace_back(std::ranges::min(candidates, {}, [&](unsigned id) {
    return std::ranges::count(all.given_bind_ids, id) + (has_worker_on(id) ? 1 : 0);
  }));
}

int starpu_bind_thread_on(int bindid, unsigned /*flags*/, const char* /*name*/) {
  if (bindid < 0) return 0;
  const auto id = static_cast<unsigned>(bindid);
  return bind_caller({hardware_thread(id)}) && (running == nullptr || !has_worker_on(id)) ? 0 : -1;
}

void starpu_bind_thread_on_cpu(int bindid) { starpu_bind_thread_on(bindid, 0, nullptr); }
void starpu_bind_thread_on_main() { bind_caller(bindings_of_workers().main_cpus); }
void starpu_bind_thread_on_worker(unsigned worker) { bind_caller(cpus_of_worker(static_cast<int>(worker))); }
