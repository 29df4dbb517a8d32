#include "starpu/sched/central_queue.hpp"

#include <map>
#include <tuple>
#include <unordered_map>

#include "starpu/core/inherited.hpp"
#include "starpu/sched/context.hpp"

namespace sidus::detail::capi {
namespace {

struct central_queue {
  /// The least goes first: the negated priority, and then the arrival.
  using place = std::pair<std::int64_t, std::uint64_t>;

  std::mutex lock;
  std::uint64_t arrivals = 0;
  /// By the workers that may run them, so that a pop does not walk past the tasks of others.
  std::unordered_map<worker_set, std::map<place, starpu_task*>> tasks;
};

/// It is not the context's policy data, which a policy that calls these functions may want for itself.
central_queue& central_queue_of(unsigned id) {
  return process_state<std::array<central_queue, no_context>>()[context_at(id).id];
}

template <bool ByPriority>
int push_to_central_queue(starpu_task* task) {
  central_queue& queue = central_queue_of(task->sched_ctx);
  // The copies of a parallel task have no job.
  const worker_set workers =
      task->starpu_private != nullptr ? job_of(*task).workers : cpu_workers_of(current());
  const std::lock_guard held(queue.lock);
  queue.tasks[workers][{ByPriority ? -std::int64_t{task->priority} : 0, queue.arrivals++}] = task;
  return starpu_push_task_end(task);
}

starpu_task* pop_from_central_queue(unsigned id) {
  central_queue& queue = central_queue_of(id);
  const unsigned me = starpu_worker_get_id_check();
  const std::lock_guard held(queue.lock);
  auto best = queue.tasks.end();
  for (auto each = queue.tasks.begin(); each != queue.tasks.end(); ++each) {
    if (each->first[me] &&
        (best == queue.tasks.end() || each->second.begin()->first < best->second.begin()->first))
      best = each;
  }
  if (best == queue.tasks.end()) return nullptr;
  starpu_task* task = best->second.extract(best->second.begin()).mapped();
  if (best->second.empty()) queue.tasks.erase(best);
  return task;
}

void clear_central_queue(unsigned id) {
  central_queue& queue = central_queue_of(id);
  const std::lock_guard held(queue.lock);
  queue.tasks.clear();
}

/// The queue keeps nothing for each worker.
void ignore_workers(unsigned /*id*/, int* /*workers*/, unsigned /*count*/) {}

auto functions_of(const starpu_sched_policy& policy) {
  return std::tuple(policy.init_sched, policy.deinit_sched, policy.push_task, policy.push_task_notify,
                    policy.pop_task, policy.submit_hook, policy.pre_exec_hook, policy.post_exec_hook,
                    policy.do_schedule, policy.add_workers, policy.remove_workers);
}

}  // namespace

starpu_sched_policy central_queue_policy(bool by_priority) {
  starpu_sched_policy made{};
  made.init_sched = made.deinit_sched = clear_central_queue;
  made.add_workers = made.remove_workers = ignore_workers;
  made.push_task = by_priority ? push_to_central_queue<true> : push_to_central_queue<false>;
  made.pop_task = pop_from_central_queue;
  made.worker_type = STARPU_WORKER_LIST;
  return made;
}

bool is_central_queue(const starpu_sched_policy& policy) {
  return functions_of(policy) == functions_of(central_queue_policy(true)) ||
         functions_of(policy) == functions_of(central_queue_policy(false));
}

}  // namespace sidus::detail::capi
