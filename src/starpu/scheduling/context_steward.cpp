// A task's way through its context.

#include <algorithm>

#include "starpu/scheduling/parallel_team.hpp"
#include "starpu/scheduling/polling.hpp"
#include "starpu/scheduling/reminder.hpp"
#include "starpu/scheduling/worker_order.hpp"

namespace sidus::detail::capi {
namespace {

/// It keeps tasks from later stewards, so it comes after those that only watch.
constexpr int context_steward_rank = 100;

context& context_of(const job& work) { return context_slots()[work.task.sched_ctx]; }

/// A task that names its worker may run outside its context, and does not pass through the policy.
bool names_its_worker(const job& work) { return work.task.execute_on_a_specific_worker != 0; }

void arrange_team(const context& owner, job& ready) {
  const starpu_codelet& codelet = *ready.task.cl;
  if (owner.recipe.policy != nullptr && codelet.type == STARPU_SEQ) return;
  const worker_set cpus = ready.workers & current().of_kind[static_cast<std::size_t>(processor::cpu)];
  std::size_t size = cpus.count();
  bool all_call = codelet.type == STARPU_SPMD;
  if (owner.recipe.policy != nullptr) {
    size = std::min(size, static_cast<std::size_t>(std::max(codelet.max_parallelism, 1)));
  } else if (size != 0) {
    all_call = owner.recipe.awake_workers;
    std::size_t first = 0;
    while (!cpus[first]) ++first;
    ready.workers.reset().set(first);
  }
  if (size > 1) give_team(ready, cpus, size, all_call ? team_style::all_call : team_style::leader_calls);
}

template <class Hook, class... Arguments>
void call_hook(context& owner, Hook starpu_sched_policy::*hook, Arguments... arguments) {
  if (!owner.has_own_policy() || owner.recipe.policy->*hook == nullptr) return;
  const policy_call calling(owner);
  (owner.recipe.policy->*hook)(arguments...);
}

/// Context 0 itself, until it is deleted.
unsigned stand_in_for_first() {
  context& first = context_slots()[0];
  const std::lock_guard held(first.lock);
  if (!first.is_deleted) return 0;
  if (first.inheritor == no_context || first.inheritor == 0)
    refuse("starpu_task_submit", "the task is for context 0, which was deleted and has no inheritor");
  return first.inheritor;
}

class context_steward final : public steward {
 public:
  void choose_workers(job& fresh) override {
    starpu_task& task = fresh.task;
    if (task.sched_ctx == no_context) task.sched_ctx = default_context();
    if (task.sched_ctx == 0) task.sched_ctx = stand_in_for_first();
    context& owner = context_at(task.sched_ctx, "starpu_task_submit");
    if (task.workerorder != 0 && !names_its_worker(fresh))
      refuse("starpu_task_submit", "a task with a workerorder must set execute_on_a_specific_worker");
    if (!fresh.has_kernel || names_its_worker(fresh)) return;
    // The context's workers may change, so the task is narrowed to them only when it is ready.
    const worker_set members = owner.members();
    if (members.any() && (members & fresh.workers).none()) fresh.workers.reset();
  }

  void submitted(job& fresh) override {
    count_submitted(context_of(fresh));
    if (fresh.has_kernel) call_hook(context_of(fresh), &starpu_sched_policy::submit_hook, &fresh.task);
  }

  void launched(unsigned id) override { count_launched(context_slots()[id], 1); }

  bool keeps(job& ready) override {
    if (!ready.has_kernel) return false;
    context& owner = context_of(ready);
    ready.call_instead = nullptr;
    if (!names_its_worker(ready)) {
      offer(owner, ready);
      return true;
    }
    const auto worker = static_cast<int>(ready.task.workerid);
    call_hook(owner, &starpu_sched_policy::push_task_notify, &ready.task, worker, worker, owner.id);
    return is_ordered(ready) && keep_for_turn(ready);
  }

  void before_kernel(job& running) override {
    note_kernel_began();
    call_hook(context_of(running), &starpu_sched_policy::pre_exec_hook, &running.task,
              running.task.sched_ctx);
  }

  void after_kernel(job& running) override {
    note_kernel_ended();
    if (is_ordered(running)) end_turn(running.ran_on);
    resume_asking(running);
  }

  void executed(job& over) override {
    if (!over.has_kernel) return;
    context& owner = context_of(over);
    call_hook(owner, &starpu_sched_policy::post_exec_hook, &over.task, owner.id);
    ask_members(owner);
  }

  void finished(starpu_task& /*task*/, unsigned id) override {
    count_launched(context_slots()[id], -1);
    count_finished(context_slots()[id]);
  }
};

void start_contexts(session& now) {
  static context_steward only;
  start_reminder();
  restart_worker_orders();
  add_steward(only, context_steward_rank);
  open_first_context(now);
}

void stop_contexts(session& now) {
  stop_reminder();
  now.runtime->wait_for_tasks();
  close_all_contexts();
}

const part contexts_part{start_contexts, stop_contexts};

}  // namespace

void offer(context& owner, job& ready) {
  {
    const policy_call calling(owner);
    if ((ready.workers & owner.workers).none()) {
      note_kept();
      const std::lock_guard held(owner.lock);
      owner.stranded.push_back(&ready);
      return;
    }
    ready.workers &= owner.workers;
    arrange_team(owner, ready);
    if (!owner.has_own_policy()) return policy_call::dispatch_afterwards(ready);
    push_to_policy(owner, ready);
  }
  ask_members(owner);
}

}  // namespace sidus::detail::capi
