#include "starpu/sched/context_routing.hpp"

#include <algorithm>

#include "starpu/sched/combined_tasks.hpp"
#include "starpu/sched/nesting.hpp"
#include "starpu/sched/parallel_team.hpp"
#include "starpu/sched/policy_api.hpp"
#include "starpu/sched/polling.hpp"
#include "starpu/sched/program_drivers.hpp"
#include "starpu/sched/worker_order.hpp"
#include "starpu/tasks/kernels.hpp"

namespace sidus::detail::capi {
namespace {

context& context_of(const job& work) { return context_slots()[work.task.sched_ctx]; }

/// A task that names its worker may run outside its context, and does not pass through the policy.
bool names_its_worker(const job& work) { return work.task.execute_on_a_specific_worker != 0; }

void arrange_team(const context& owner, job& ready) {
  const starpu_codelet& codelet = *ready.task.cl;
  if (owner.recipe.policy != nullptr && (codelet.type == STARPU_SEQ || !owner.forms_teams)) return;
  team_plan team{ready.workers & cpu_workers_of(current()), 0,
                 codelet.type == STARPU_SPMD ? team_style::all_call : team_style::leader_calls};
  team.size = team.eligible.count();
  if (owner.recipe.policy != nullptr) {
    team.size = std::min(team.size, static_cast<std::size_t>(std::max(codelet.max_parallelism, 1)));
  } else if (team.size != 0) {
    if (codelet.type != STARPU_FORKJOIN) team.style = team_style::leader_alone;
    if (owner.recipe.awake_workers) team.style = team_style::all_call;
    const auto master = static_cast<std::size_t>(owner.master);
    ready.workers.reset().set(team.eligible[master] ? master : first_in(team.eligible));
  }
  if (team.size > 1) give_team(ready, team);
}

template <class Hook, class... Arguments>
void call_hook(context& owner, Hook starpu_sched_policy::*hook, Arguments... arguments) {
  if (!owner.has_own_policy() || owner.recipe.policy->*hook == nullptr) return;
  const policy_call calling_hook;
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

class context_router final : public task_observer {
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

  bool allows_run_ahead(const job& candidate, worker_set& workers) override {
    if (has_program_drivers() || has_nested_contexts()) return false;
    context& owner = context_of(candidate);
    const std::lock_guard held(owner.lock);
    if (!names_its_worker(candidate)) workers &= owner.workers;
    return owner.recipe.policy != nullptr && !owner.has_own_policy();
  }

  bool keeps(job& ready) override {
    if (!ready.has_kernel) return false;
    context& owner = context_of(ready);
    ready.call_instead = nullptr;
    if (!names_its_worker(ready)) {
      offer(owner, ready);
      return true;
    }
    const auto worker = static_cast<int>(ready.task.workerid);
    assign_to_combined(ready, worker);
    call_hook(owner, &starpu_sched_policy::push_task_notify, &ready.task,
              static_cast<int>(first_in(ready.workers)), worker, owner.id);
    if (!is_ordered(ready) || !keep_for_turn(ready)) send_to_workers(ready);
    return true;
  }

  void for_each_kept(const std::function<void(job&)>& visit) override {
    for (context& owner : context_slots()) {
      const std::lock_guard held(owner.lock);
      for (job* each : owner.stranded) visit(*each);
      for (starpu_task* each : owner.pushed) visit(job_of(*each));
    }
    for_each_early_task(visit);
  }

  void before_kernel(job& running) override {
    context& owner = context_slots()[parent_of_running_task().value_or(running.task.sched_ctx)];
    call_hook(owner, &starpu_sched_policy::pre_exec_hook, &running.task, owner.id);
  }

  void after_kernel(job& running) override {
    if (is_ordered(running)) end_turn(static_cast<int>(running.task.workerid));
    resume_asking(running);
  }

  void executed(job& over) override {
    if (!over.has_kernel) return;
    over.around_kernel = nullptr;
    if (over.ran_on < 0) resume_asking(over);
    context& owner = context_of(over);
    call_hook(owner, &starpu_sched_policy::post_exec_hook, &over.task, owner.id);
    ask_members(owner);
  }

  void finished(starpu_task& /*task*/, unsigned id) override {
    count_launched(context_slots()[id], -1);
    count_finished(context_slots()[id]);
  }

  void duplicated(const starpu_task& original, const starpu_task& copy) override {
    note_task_copy(original, copy);
  }
};

}  // namespace

task_observer& context_observer() {
  static context_router only;
  return only;
}

void requeue_tasks(context& changed, const worker_set& members_before) {
  session& now = current();
  const worker_set before = members_before & cpu_workers_of(now);
  const worker_set after = changed.members() & cpu_workers_of(now) & ~blocked_workers();
  // Tasks for all the CPUs are in the workers' own queues, and stay there.
  if (before.none() || before == cpu_workers_of(now) || before == after || changed.has_own_policy() ||
      changed.recipe.policy == nullptr)
    return;
  scheduler& queues = now.runtime->scheduling();
  for (node_list waiting = queues.withdraw(*worker_choice_of(now, before).members);
       node* each = waiting.pop();) {
    const bool has_job = each->gated && is_c_task(*each);
    job* queued = has_job ? &job_of(*operation_of<work>(*each).task) : nullptr;
    if (has_job && &context_of(*queued) == &changed && !names_its_worker(*queued) && !queued->call_instead) {
      if (const worker_set able = workers_able_to_run(queued->task) & after; able.any())
        each->set_workers(worker_choice_of(now, queued->workers = able).members);
    }
    queues.resume(now.runtime->threads().mine(), *each);
  }
}

void offer(context& owner, job& ready) {
  {
    const policy_call calling(owner);
    if ((ready.workers & owner.workers).none()) {
      note_kept();
      const std::lock_guard held(owner.lock);
      owner.stranded.push_back(&ready);
      return;
    }
    const worker_set outsiders = ready.workers & ~owner.workers;
    ready.workers &= owner.workers;
    if (owner.recipe.policy != nullptr) prepare_for_nested(owner, ready);
    arrange_team(owner, ready);
    if (!owner.has_own_policy()) return send_after_policy(ready);
    // They may join while the policy holds the task.
    if (!ready.call_instead) ready.workers |= outsiders;
    push_to_policy(owner, ready);
  }
  ask_members(owner);
}

}  // namespace sidus::detail::capi
