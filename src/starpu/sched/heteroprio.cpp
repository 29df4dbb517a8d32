// The "heteroprio" policy, written against the same interface as an application's.
//
// A task that is in no bucket that a worker able to run it visits is not lost: it waits with the rest, which
// go by priority once a worker has found nothing in its buckets. Without a callback, that is every task.

#include <fmt/core.h>
#include <schedulers/starpu_heteroprio.h>

#include <algorithm>
#include <deque>
#include <map>

#include "starpu/sched/heteroprio.hpp"

namespace sidus::detail::capi {
namespace {

/// How far into a bucket a worker looks for a task whose data it has.
constexpr std::ptrdiff_t locality_window = 16;

struct heteroprio {
  struct bucket {
    std::deque<job*> tasks;
    std::optional<std::size_t> fastest;
    std::array<float, STARPU_NARCH> slow_factors{};
  };

  [[nodiscard]] bool visits(std::size_t type, int number) const {
    return std::ranges::count(routes[type], std::optional(number)) != 0;
  }

  void push(job& ready) {
    const int number = ready.task.priority;
    for (std::size_t type = 0; type != STARPU_NARCH; ++type) {
      if ((ready.workers & workers[type]).none() || !visits(type, number)) continue;
      return buckets[static_cast<std::size_t>(number)].tasks.push_back(&ready);
    }
    rest.emplace(number, &ready);
  }

  /// Those for whom a slower type leaves the bucket's tasks just now.
  [[nodiscard]] worker_set preferred(int number, std::size_t type) const {
    const bucket& visited = buckets[static_cast<std::size_t>(number)];
    if (!visited.fastest || *visited.fastest == type || !visits(*visited.fastest, number)) return {};
    const worker_set& faster = workers[*visited.fastest];
    const float enough = visited.slow_factors[type] * static_cast<float>(faster.count());
    return static_cast<float>(visited.tasks.size()) < enough ? faster : worker_set{};
  }

  [[nodiscard]] job* pop(std::size_t worker, std::size_t type) {
    for (const std::optional<int> number : routes[type]) {
      if (!number) continue;
      std::deque<job*>& tasks = buckets[static_cast<std::size_t>(*number)].tasks;
      if (tasks.empty()) continue;
      const worker_set others = preferred(*number, type);
      const auto may_take = [&](const job* each) {
        return each->workers[worker] && (each->workers & others).none();
      };
      auto found = std::ranges::find_if(tasks, may_take);
      if (found == tasks.end()) continue;
      if (uses_locality) {
        const auto memory = static_cast<memory_id>(worker_at(static_cast<int>(worker)).node);
        found = std::ranges::min_element(
            found, found + std::min(locality_window, tasks.end() - found), {},
            [&](const job* each) { return may_take(each) ? missing_bytes(*each->self, memory) : SIZE_MAX; });
      }
      job* taken = *found;
      tasks.erase(found);
      return taken;
    }
    const auto found =
        std::ranges::find_if(rest, [&](const auto& each) { return each.second->workers[worker]; });
    return found != rest.end() ? rest.extract(found).mapped() : nullptr;
  }

  std::mutex lock;
  bool uses_locality = false;
  std::array<bucket, STARPU_HETEROPRIO_MAX_PRIO> buckets;
  std::multimap<int, job*, std::greater<>> rest;
  // For each type of worker.
  std::array<std::vector<std::optional<int>>, STARPU_NARCH> routes;
  std::array<worker_set, STARPU_NARCH> workers;
};

heteroprio& heteroprio_in(unsigned id) {
  return *static_cast<heteroprio*>(context_at(id).policy_data.load());
}

template <bool Present>
void note_heteroprio_workers(unsigned id, int* workers, unsigned count) {
  heteroprio& policy = heteroprio_in(id);
  const std::lock_guard held(policy.lock);
  for (const int worker : std::span(workers, count))
    policy.workers[worker_at(worker).type][static_cast<std::size_t>(worker)] = Present;
}

starpu_sched_policy describe_heteroprio() {
  starpu_sched_policy made{};
  made.init_sched = [](unsigned id) {
    context& owner = context_at(id);
    owner.policy_data = new heteroprio;
    if (owner.recipe.policy_callback != nullptr) owner.recipe.policy_callback(id);
  };
  made.deinit_sched = [](unsigned id) { delete &heteroprio_in(id); };
  made.add_workers = note_heteroprio_workers<true>;
  made.remove_workers = note_heteroprio_workers<false>;
  made.push_task = [](starpu_task* task) {
    heteroprio& policy = heteroprio_in(task->sched_ctx);
    const std::lock_guard held(policy.lock);
    policy.push(job_of(*task));
    return starpu_push_task_end(task);
  };
  made.pop_task = [](unsigned id) {
    heteroprio& policy = heteroprio_in(id);
    const int worker = starpu_worker_get_id();
    const std::lock_guard held(policy.lock);
    job* taken = policy.pop(static_cast<std::size_t>(worker), worker_at(worker).type);
    return taken != nullptr ? &taken->task : nullptr;
  };
  made.policy_name = "heteroprio";
  made.policy_description = "buckets, which each type of worker visits in its own order";
  made.worker_type = STARPU_WORKER_LIST;
  return made;
}

/// Checks a setter's arguments, and calls it under the lock.
template <class Change>
void change_heteroprio(unsigned id, starpu_worker_archtype type, unsigned bucket, Change change,
                       const char* function = __builtin_FUNCTION()) {
  if (context_at(id, function).recipe.policy == nullptr ||
      context_at(id).recipe.policy->init_sched != heteroprio_policy().init_sched)
    refuse(function, fmt::format("the policy of context {} is not \"heteroprio\"", id));
  const auto index = static_cast<std::size_t>(type);
  if (index >= STARPU_NARCH) refuse(function, fmt::format("{} is not a type of worker", index));
  if (bucket >= STARPU_HETEROPRIO_MAX_PRIO)
    refuse(function,
           fmt::format("there are {} buckets, so {} is too large", STARPU_HETEROPRIO_MAX_PRIO, bucket));
  heteroprio& policy = heteroprio_in(id);
  const std::lock_guard held(policy.lock);
  change(policy);
}

}  // namespace

starpu_sched_policy& heteroprio_policy() {
  static starpu_sched_policy only = describe_heteroprio();
  return only;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_heteroprio_set_use_locality(unsigned sched_ctx_id, unsigned use_locality) {
  change_heteroprio(sched_ctx_id, STARPU_CPU_WORKER, 0,
                    [&](heteroprio& policy) { policy.uses_locality = use_locality != 0; });
}

void starpu_heteroprio_set_nb_prios(unsigned sched_ctx_id, starpu_worker_archtype type, unsigned count) {
  change_heteroprio(sched_ctx_id, type, std::max(count, 1U) - 1,
                    [&](heteroprio& policy) { policy.routes[type].resize(count); });
}

void starpu_heteroprio_set_mapping(unsigned sched_ctx_id, starpu_worker_archtype type, unsigned place,
                                   unsigned bucket) {
  change_heteroprio(sched_ctx_id, type, std::max(place, bucket), [&](heteroprio& policy) {
    // The count may be set afterwards.
    if (place >= policy.routes[type].size()) policy.routes[type].resize(place + 1);
    policy.routes[type][place] = static_cast<int>(bucket);
  });
}

void starpu_heteroprio_set_faster_arch(unsigned sched_ctx_id, starpu_worker_archtype type, unsigned bucket) {
  change_heteroprio(sched_ctx_id, type, bucket,
                    [&](heteroprio& policy) { policy.buckets[bucket].fastest = type; });
}

void starpu_heteroprio_set_arch_slow_factor(unsigned sched_ctx_id, starpu_worker_archtype type,
                                            unsigned bucket, float factor) {
  change_heteroprio(sched_ctx_id, type, bucket,
                    [&](heteroprio& policy) { policy.buckets[bucket].slow_factors[type] = factor; });
}
