// The functions of starpu_parallel_worker.h and starpu_clusters.h.

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdarg>
#include <deque>

#include "machine/openmp.hpp"
#include "starpu/core/topology.hpp"
#include "starpu/sched/context_changes.hpp"
#include "starpu/sched/policy_api.hpp"

struct starpu_parallel_worker_config {
  /// The context that was made for a policy, and the one that the thread had chosen before.
  unsigned own_parent;
  unsigned chosen_before;
  std::vector<unsigned> contexts{};
};

namespace sidus::detail::capi {
namespace {

constexpr const char* making_parallel_workers = "starpu_parallel_worker_init";

/// What the keywords say of one parallel worker.
struct parallel_worker_wish {
  void (*create)(void*) = starpu_parallel_worker_openmp_prologue;
  void* argument = nullptr;
  bool awake_workers = false;
  /// 0 asks for an equal share.
  std::size_t size = 0;
};

/// What they say of the parallel workers in one hwloc object. A count of 0 was not given.
struct partition_wish {
  std::size_t count = 0;
  std::size_t least = 0;
  std::size_t most = 0;
  bool prefers_least = false;
  bool prefers_equal_sizes = false;
  parallel_worker_wish usual;
  std::deque<parallel_worker_wish> first_ones;
};

struct machine_wish {
  starpu_sched_policy* policy = nullptr;
  partition_wish usual;
  std::deque<partition_wish> first_ones;
};

// NOLINTBEGIN(clang-analyzer-valist.Uninitialized): the caller has started the list.
machine_wish read_parallel_worker_keywords(va_list arguments) {
  machine_wish machine;
  partition_wish* partition = &machine.usual;
  parallel_worker_wish* one = &partition->usual;
  const auto count = [](int given) {
    if (given < 0) refuse(making_parallel_workers, fmt::format("a count is {}", given));
    return static_cast<std::size_t>(given);
  };
  while (const int keyword = va_arg(arguments, int)) {
    switch (keyword) {
      case STARPU_PARALLEL_WORKER_MIN_NB: partition->least = count(va_arg(arguments, int)); break;
      case STARPU_PARALLEL_WORKER_MAX_NB: partition->most = count(va_arg(arguments, int)); break;
      case STARPU_PARALLEL_WORKER_NB: partition->count = count(va_arg(arguments, int)); break;
      case STARPU_PARALLEL_WORKER_PREFERE_MIN: partition->prefers_least = va_arg(arguments, int) != 0; break;
      case STARPU_PARALLEL_WORKER_KEEP_HOMOGENEOUS:
        partition->prefers_equal_sizes = va_arg(arguments, int) != 0;
        break;
      case STARPU_PARALLEL_WORKER_POLICY_NAME:
        if (const char* name = va_arg(arguments, const char*)) machine.policy = &policy_or_default(name);
        break;
      case STARPU_PARALLEL_WORKER_POLICY_STRUCT:
        if (auto* policy = va_arg(arguments, starpu_sched_policy*)) machine.policy = policy;
        break;
      case STARPU_PARALLEL_WORKER_CREATE_FUNC: one->create = va_arg(arguments, void (*)(void*)); break;
      case STARPU_PARALLEL_WORKER_CREATE_FUNC_ARG: one->argument = va_arg(arguments, void*); break;
      case STARPU_PARALLEL_WORKER_TYPE: {
        const bool has_mkl = va_arg(arguments, int) == STARPU_PARALLEL_WORKER_GNU_OPENMP_MKL;
        // A function that the program has given counts for more.
        if (one->create == starpu_parallel_worker_openmp_prologue && has_mkl)
          one->create = starpu_parallel_worker_gnu_openmp_mkl_prologue;
        break;
      }
      case STARPU_PARALLEL_WORKER_AWAKE_WORKERS: one->awake_workers = va_arg(arguments, unsigned) != 0; break;
      case STARPU_PARALLEL_WORKER_PARTITION_ONE:
        partition = &machine.first_ones.emplace_back(machine.usual);
        one = &partition->usual;
        break;
      case STARPU_PARALLEL_WORKER_NEW: one = &partition->first_ones.emplace_back(partition->usual); break;
      case STARPU_PARALLEL_WORKER_NCORES: one->size = count(va_arg(arguments, int)); break;
      default:
        refuse(making_parallel_workers,
               fmt::format("{} is not a keyword; the list must end with 0", keyword));
    }
  }
  return machine;
}
// NOLINTEND(clang-analyzer-valist.Uninitialized)

std::size_t count_of_parallel_workers(const partition_wish& wish, std::size_t workers) {
  if (wish.count != 0) return wish.count;
  const std::size_t least = std::clamp<std::size_t>(wish.least, 1, workers);
  const std::size_t most = std::clamp(wish.most, least, workers);
  for (std::size_t step = 0; wish.prefers_equal_sizes && step <= most - least; ++step) {
    const std::size_t count = wish.prefers_least ? least + step : most - step;
    if (workers % count == 0) return count;
  }
  return wish.prefers_least ? least : most;
}

struct planned_parallel_worker {
  parallel_worker_wish wish;
  std::vector<int> workers;
};

/// Those that were given a size get it while workers last, and the others share the rest.
void divide_workers(const partition_wish& wish, std::span<const int> workers,
                    std::vector<planned_parallel_worker>& plan) {
  std::vector<parallel_worker_wish> wishes(wish.first_ones.begin(), wish.first_ones.end());
  wishes.resize(
      std::min(std::max(count_of_parallel_workers(wish, workers.size()), wishes.size()), workers.size()),
      wish.usual);
  std::size_t shared = workers.size();
  std::size_t sharers = 0;
  for (parallel_worker_wish& each : wishes) {
    sharers += each.size == 0 ? 1 : 0;
    shared -= std::min(each.size, shared);
  }
  for (const parallel_worker_wish& each : wishes) {
    std::size_t size = each.size;
    if (size == 0 && sharers != 0) {
      size = (shared + sharers - 1) / sharers;
      shared -= size;
      --sharers;
    }
    const std::span<const int> taken = workers.first(std::min(size, workers.size()));
    if (!taken.empty()) plan.push_back({each, {taken.begin(), taken.end()}});
    workers = workers.subspan(taken.size());
  }
}

std::vector<planned_parallel_worker> plan_parallel_workers(const machine_wish& wish, hwloc_obj_type_t level,
                                                           worker_set left) {
  std::vector<planned_parallel_worker> plan;
  std::size_t used_objects = 0;
  for (hwloc_obj_t object = nullptr;
       (object = hwloc_get_next_obj_by_type(machine_topology(), level, object)) != nullptr;) {
    std::vector<int> inside = ids_in(left);
    std::erase_if(inside, [&](int id) {
      return object->cpuset == nullptr ||
             hwloc_bitmap_isincluded(starpu_worker_get_hwloc_obj(id)->cpuset, object->cpuset) == 0;
    });
    if (inside.empty()) continue;
    for (const int id : inside) left.reset(static_cast<std::size_t>(id));
    std::ranges::stable_sort(inside, {}, starpu_worker_get_bindid);
    divide_workers(used_objects < wish.first_ones.size() ? wish.first_ones[used_objects] : wish.usual, inside,
                   plan);
    ++used_objects;
  }
  return plan;
}

void call_on_master(unsigned id, const parallel_worker_wish& wish) {
  static constinit starpu_codelet does_nothing = [] {
    starpu_codelet codelet{};
    codelet.cpu_funcs[0] = [](void**, void*) {};
    codelet.name = "prepare a parallel worker";
    return codelet;
  }();
  starpu_task* task = starpu_task_create();
  task->cl = &does_nothing;
  task->prologue_callback_pop_func = wish.create;
  task->prologue_callback_pop_arg = wish.argument;
  task->synchronous = 1;
  (void)starpu_task_submit_to_ctx(task, id);
}

starpu_parallel_worker_config* make_parallel_workers(hwloc_obj_type_t level, const machine_wish& wish) {
  require_may_block(making_parallel_workers);
  session& now = current(making_parallel_workers);
  const worker_set members = wish.policy != nullptr ? now.everyone : context_at(default_context()).members();
  const std::vector<planned_parallel_worker> plan =
      plan_parallel_workers(wish, level, members & cpu_workers_of(now));
  if (plan.empty()) {
    warn(fmt::format("{}: no object of the hwloc type {} has a CPU worker", making_parallel_workers,
                     hwloc_obj_type_string(level)));
    return nullptr;
  }
  const std::size_t needed = plan.size() + (wish.policy != nullptr ? 1 : 0);
  const auto left = std::ranges::count_if(context_slots(), [](const context& each) { return !each.live; });
  if (std::cmp_greater(needed, left)) {
    warn(fmt::format("{}: {} contexts are needed, and {} are left; ask for fewer parallel workers",
                     making_parallel_workers, needed, left));
    return nullptr;
  }

  auto* config = new starpu_parallel_worker_config{no_context, chosen_context()};
  if (wish.policy != nullptr) {
    config->own_parent = create_context({.name = "parallel workers", .policy = wish.policy}, ids_in(members));
    choose_context(config->own_parent);
  }
  for (const planned_parallel_worker& each : plan) {
    config->contexts.push_back(create_context(
        {.name = "parallel worker", .awake_workers = each.wish.awake_workers, .parent = default_context()},
        each.workers));
    call_on_master(config->contexts.back(), each.wish);
  }
  return config;
}

/// The CPU workers of the running task's context, the master first.
std::vector<int> cpus_of_running_context(const char* function = __builtin_FUNCTION()) {
  const starpu_task* task = starpu_task_get_current();
  if (task == nullptr) refuse(function, "call this from a task's prologue_callback_pop_func or its kernel");
  context& owner = context_at(task->sched_ctx, function);
  std::vector<int> workers = ids_in(owner.members() & cpu_workers_of(current()));
  std::ranges::stable_partition(workers, [](int id) { return id == starpu_worker_get_id(); });
  return workers;
}

}  // namespace
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

starpu_parallel_worker_config* starpu_parallel_worker_init(hwloc_obj_type_t level, ...) {
  va_list arguments;
  va_start(arguments, level);  // NOLINT(clang-diagnostic-varargs): the signature is StarPU's.
  const machine_wish wish = read_parallel_worker_keywords(arguments);
  va_end(arguments);
  return make_parallel_workers(level, wish);
}

int starpu_parallel_worker_shutdown(starpu_parallel_worker_config* config) {
  if (config == nullptr) return -1;
  const std::unique_ptr<starpu_parallel_worker_config> ending(config);
  if (running == nullptr) return 0;
  if (config->own_parent != no_context) {
    starpu_sched_ctx_delete(config->own_parent);
    if (chosen_context() == config->own_parent) choose_context(config->chosen_before);
  }
  for (const unsigned id : config->contexts) starpu_sched_ctx_delete(id);
  return 0;
}

int starpu_parallel_worker_print(starpu_parallel_worker_config* config) {
  if (config == nullptr) return -1;
  fmt::print("{} parallel worker{}\n", config->contexts.size(), config->contexts.size() == 1 ? "" : "s");
  for (int index = 0; const unsigned id : config->contexts) {
    const std::vector<int> workers = ids_in(context_at(id).members());
    std::vector<int> bind_ids(workers.size());
    std::ranges::transform(workers, bind_ids.begin(), starpu_worker_get_bindid);
    fmt::print("parallel worker {}: workers {}, on the logical hardware threads {}\n", index++,
               fmt::join(workers, " "), fmt::join(bind_ids, " "));
  }
  return 0;
}

void starpu_parallel_worker_openmp_prologue(void* /*unused*/) {
  const std::vector<int> workers = cpus_of_running_context();
  if (workers.empty()) return;
  sidus::detail::exchange_openmp_threads(static_cast<int>(workers.size()));
  sidus::detail::on_openmp_threads(static_cast<int>(workers.size()), [&](int thread) {
    if (thread != 0)
      starpu_bind_thread_on_worker(static_cast<unsigned>(workers[static_cast<std::size_t>(thread)]));
  });
}

void starpu_parallel_worker_gnu_openmp_mkl_prologue(void* unused) {
  starpu_parallel_worker_openmp_prologue(unused);
  if (auto* const set_dynamic = reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "MKL_Set_Dynamic")))
    set_dynamic(0);
  sidus::detail::exchange_mkl_threads(static_cast<int>(cpus_of_running_context().size()));
}

// The older type is never defined: its pointers are those of the newer one.
struct starpu_cluster_machine* starpu_cluster_machine(hwloc_obj_type_t level, ...) {
  va_list arguments;
  va_start(arguments, level);  // NOLINT(clang-diagnostic-varargs): the signature is StarPU's.
  const machine_wish wish = read_parallel_worker_keywords(arguments);
  va_end(arguments);
  return reinterpret_cast<struct starpu_cluster_machine*>(make_parallel_workers(level, wish));
}

int starpu_uncluster_machine(struct starpu_cluster_machine* clusters) {
  return starpu_parallel_worker_shutdown(reinterpret_cast<starpu_parallel_worker_config*>(clusters));
}

int starpu_cluster_print(struct starpu_cluster_machine* clusters) {
  return starpu_parallel_worker_print(reinterpret_cast<starpu_parallel_worker_config*>(clusters));
}
