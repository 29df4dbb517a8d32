#include "starpu/sched/polling.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "starpu/core/inherited.hpp"
#include "starpu/sched/combined_tasks.hpp"
#include "starpu/sched/nesting.hpp"
#include "starpu/sched/program_drivers.hpp"

namespace sidus::detail::capi {
namespace {

/// All are idle whenever the runtime has no task, so they need no start.
struct alignas(cache_line) poller {
  std::atomic<job*> taken{nullptr};
  /// The worker's own: contexts take turns.
  unsigned first_context = 0;
};

poller& poller_of(int worker) {
  return process_state<std::array<poller, STARPU_NMAXWORKERS>>()[static_cast<std::size_t>(worker)];
}

/// Returns whether the worker has a task now.
bool pop_from(context& owner, int worker) {
  const auto index = static_cast<std::size_t>(worker);
  const policy_call calling(owner);
  if (!owner.live || !owner.workers[index] || !owner.has_own_policy()) return false;
  const auto pop_task = owner.recipe.policy->pop_task;
  if (pop_task == nullptr) return false;
  if (const worker_set blocked = blocked_workers(); blocked[index] && (owner.workers & ~blocked).any())
    return false;
  for (;;) {
    starpu_task* task = nullptr;
    {
      const pop_lock locked(worker);
      task = pop_task(owner.id);
    }
    if (task == nullptr) return false;
    if (join_parallel_task(*task, worker)) continue;
    job& popped = job_of(*task);
    const bool is_mine = popped.workers[index];
    if (is_mine) poller_of(worker).taken.store(&popped);
    take_from_policy(*task, worker, "pop_task");
    if (is_mine) return true;
  }
}

void end_wait_for(job& over, int worker) {
  poller& its = poller_of(worker);
  if (its.taken.load() != &over) return;
  its.taken.store(nullptr);
  for (context& owner : context_slots()) {
    if (owner.held.load() != 0) return (void)ask_worker(worker);
  }
}

}  // namespace

void poll_policies(int worker) {
  poller& me = poller_of(worker);
  if (me.taken.load() != nullptr) return;
  // The contexts that hold tasks: by priority, and then in turn.
  std::array<std::pair<unsigned, unsigned>, no_context> order;
  std::size_t count = 0;
  for (unsigned step = 0; step != no_context; ++step) {
    const context& owner = context_slots()[(me.first_context + step) % no_context];
    if (owner.held.load() != 0) order[count++] = {~owner.priority_on[static_cast<std::size_t>(worker)], step};
  }
  for (std::span left(order.data(), count); !left.empty(); left = left.subspan(1)) {
    std::swap(left.front(), *std::ranges::min_element(left));
    context& owner = context_slots()[(me.first_context + left.front().second) % no_context];
    if (!pop_from(owner, worker)) continue;
    me.first_context = owner.id + 1;
    return;
  }
}

void push_to_policy(context& owner, job& ready) {
  note_kept();
  {
    const std::lock_guard held(owner.lock);
    owner.pushed.insert(&ready.task);
  }
  owner.held.fetch_add(1);
  const int status = owner.recipe.policy->push_task(&ready.task);
  if (status < 0)
    refuse("push_task", fmt::format("the policy returned {}, but must accept every task", status));
  owner.has_news.store(true);
}

void take_from_policy(starpu_task& task, int worker, const char* function) {
  job& popped = release_from_policy(task, function);
  const auto index = static_cast<std::size_t>(worker);
  if (index >= current().workers.size()) {
    assign_to_combined(popped, worker);
  } else if (popped.workers[index]) {
    popped.workers.reset().set(index);
  } else if (const worker_set members = popped.workers & context_slots()[task.sched_ctx].members();
             members.any()) {
    popped.workers = members;
  }
  send_after_policy(popped);
}

void resume_asking(job& over) {
  if (over.ran_on >= 0) return end_wait_for(over, over.ran_on);
  for (int worker = 0; worker != STARPU_NMAXWORKERS; ++worker) end_wait_for(over, worker);
}

bool ask_worker(int worker) {
  if (wake_program_driver(worker)) return true;
  return poller_of(worker).taken.load() == nullptr &&
         running->runtime->scheduling().policies().ask(engine_index_of(worker));
}

void ask_members(context& owner) {
  if (owner.held.load() == 0) return;
  const worker_set members = owner.members();
  const std::size_t count = current().workers.size();
  for (std::size_t worker = 0; worker != count && owner.held.load() != 0; ++worker) {
    if (members[worker]) ask_worker(static_cast<int>(worker));
  }
}

void schedule_now(context& owner) {
  {
    const policy_call calling(owner);
    owner.has_news.store(false);
    if (!owner.live || !owner.has_own_policy() || owner.recipe.policy->do_schedule == nullptr) return;
    owner.recipe.policy->do_schedule(owner.id);
  }
  ask_members(owner);
}

}  // namespace sidus::detail::capi
