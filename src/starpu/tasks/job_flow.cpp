#include "starpu/tasks/job_flow.hpp"

#include <algorithm>

#include "starpu/tasks/host_buffers.hpp"
#include "starpu/tasks/overtaking.hpp"
#include "starpu/tasks/tags.hpp"
#include "starpu/tasks/tasks.hpp"

namespace sidus::detail::capi {
namespace {

void call_back(starpu_task& task, void (*callback)(void*), void* argument) {
  if (callback == nullptr) return;
  const as_current scope(&task);
  callback(argument);
}

void drop(job& blocked) {
  // It has no turn for these, so it must leave their values alone.
  for (node_access& access : blocked.self->accesses()) {
    if (access.is_loose()) access = node_access(&access.target(), mode{});
  }
  const std::vector<use> uses = std::move(blocked.loose);
  running->runtime->flow().complete(*blocked.self, failure_ptr(blocked.abandoned));
  for (const use& each : uses) drop_claim(state_of(*each.target));
}

// Each of the next three takes a job to its next stage. If it returns false, the job is no longer the
// caller's, and the engine asks `admit_job` again.

bool take_turn(job& waiting) {
  waiting.is_ahead = false;
  if (!pass_start(waiting.start, *waiting.self)) return false;
  if (waiting.abandoned) {
    drop(waiting);
    return false;
  }
  waiting.reached = job::stage::has_turn;
  if (waiting.loose.empty()) return true;
  waiting.turn = std::make_unique<data_turn>(*waiting.self, &readmit_soon);
  ask_for_turn(*waiting.turn, std::exchange(waiting.loose, {}), &watch_for_overtaking);
  return false;
}

bool run_prologue(job& ready) {
  starpu_task& task = ready.task;
  task.status = STARPU_TASK_READY;
  running->runtime->threads().mine().count_ready(*ready.self);
  call_back(task, task.prologue_callback_func, task.prologue_callback_arg);
  if (!ready.has_kernel) call_back(task, task.prologue_callback_pop_func, task.prologue_callback_pop_arg);
  ready.reached = job::stage::prepared;
  if (!ready.delegates && ready.on_host.empty()) return true;
  ready.delegates ? end_delegation(ready) : hold_host_buffers(ready);
  return false;
}

bool offer_to_observers(job& ready) {
  ready.reached = job::stage::admitted;
  const std::span<task_observer* const> observers = observers_of(ready);
  for (task_observer* each : observers) each->became_ready(ready);
  return std::ranges::none_of(observers, [&](task_observer* each) { return each->keeps(ready); });
}

/// Nothing if the job or an observer needs to act between its predecessors' ends and its start, or between
/// its end and its successors' starts.
std::optional<worker_set> workers_for_run_ahead(const job& candidate) {
  worker_set workers = candidate.workers;
  const auto agrees = [&](task_observer* each) { return each->allows_run_ahead(candidate, workers); };
  if (!candidate.may_run_ahead || !std::ranges::all_of(observers_of(candidate), agrees) || workers.none())
    return std::nullopt;
  return workers;
}

void tell_successors(job& over) {
  freed_holds freed;
  const std::unique_lock held = over.lock();
  if (!over.owes_word.exchange(false)) return;
  over.self = nullptr;
  over.is_over = true;
  over.ended.fire(freed);
  if (over.has_tag) notify_tag(over.task.tag_id, over.ended.source, freed);
}

job::epilogue take_epilogue(job& over, const node& self) {
  const std::unique_lock held = over.lock();
  const auto found = std::ranges::find(over.epilogues, &self, &job::epilogue::self);
  // A task that became gated as it ended has left none.
  if (found == over.epilogues.end()) return {&self, nullptr, observers_of(over)};
  const job::epilogue taken = *found;
  over.epilogues.erase(found);
  return taken;
}

}  // namespace

void begin_submission(job& fresh) {
  // The program may have learned of its end from its data, which is let go first.
  if (fresh.owes_word) tell_successors(fresh);
  if (fresh.task.use_tag) {
    const std::lock_guard held(edges_lock());
    (void)job_with_edges(fresh.task);
  }
  const std::unique_lock held = fresh.lock();
  if (fresh.self != nullptr) refuse("starpu_task_submit", "the task is submitted again before it has ended");
  fresh.call_instead = nullptr;
  fresh.ran_on = -1;
  fresh.reached = job::stage::submitted;
  fresh.has_tag = fresh.task.use_tag;
  fresh.is_late = fresh.is_ahead = fresh.delegates = false;
  fresh.on_host.clear();
  fresh.loose.clear();
}

void enter_job(job& fresh, node& self, bool waits_at_gates) {
  const std::unique_lock held = fresh.lock();
  fresh.self = &self;
  fresh.start.traced = fresh.ended.source = running->runtime->trace() != nullptr ? ref_to(self) : task_ref{};
  fresh.is_over = false;
  ++fresh.in_flight;
  const bool waits_for_tag =
      waits_at_gates && fresh.has_tag && !pass_tag(fresh.start, fresh.was_submitted || fresh.task.regenerate);
  const bool waits_for_tasks = waits_at_gates && !fresh.predecessors.pass(fresh.start);
  fresh.was_submitted = true;
  fresh.start.missing = (waits_for_tag ? 1 : 0) + (waits_for_tasks ? 1 : 0);
  fresh.task.status = waits_for_tag     ? STARPU_TASK_BLOCKED_ON_TAG
                      : waits_for_tasks ? STARPU_TASK_BLOCKED_ON_TASK
                                        : STARPU_TASK_BLOCKED;
}

bool admit_job(job& ready) {
  return guarded(
      [&] {
        using enum job::stage;
        return (ready.reached != submitted || take_turn(ready)) &&
               (ready.reached != has_turn || run_prologue(ready)) &&
               (ready.reached != prepared || offer_to_observers(ready));
      },
      "starpu_task_submit");
}

bool admit_job_ahead(job& blocked, memory_id device) {
  const std::optional<worker_set> workers = workers_for_run_ahead(blocked);
  if (!workers) return false;
  const worker_choice chosen = worker_choice_of(*running, *workers);
  if ((chosen.members->places & only(device)) == 0 || !blocked.start.try_pass()) return false;
  blocked.is_ahead = true;
  blocked.self->set_workers(chosen.members);
  set_streams(*blocked.self, chosen.streams);
  running->runtime->threads().mine().count_ready(*blocked.self);
  return true;
}

bool may_follow_job(job& issued) { return issued.end.missing == 0 && workers_for_run_ahead(issued); }

void begin_delegation(job& ready) {
  ready.delegates = true;
  ready.delegation_holds = 2;
}

void end_delegation(job& waiting) {
  if (--waiting.delegation_holds != 0) return;
  waiting.has_kernel = false;
  complete_soon(*waiting.self);
}

bool may_finish_job(job& ending) {
  starpu_task& task = ending.task;
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a job that has run has its node.
  const bool has_failed = ending.self->failed;
  if (std::exchange(ending.reached, job::stage::executed) != job::stage::executed) {
    if (!has_failed) call_back(task, task.epilogue_callback_func, task.epilogue_callback_arg);
    ending.codelet_callback = task.cl != nullptr ? task.cl->callback_func : nullptr;
    let_go_of_host_buffers(ending);
  }
  // It ends on return, even if the job does not, since what its end waits for may need these handles.
  const std::unique_ptr<data_turn> turn = std::move(ending.turn);
  if (!has_failed && !pass_end(ending.end, *ending.self)) return false;
  for (task_observer* each : observers_of(ending)) each->executed(ending);
  task.status = STARPU_TASK_FINISHED;
  {
    const std::unique_lock held = ending.lock();
    ending.epilogues.push_back({ending.self, ending.codelet_callback, observers_of(ending)});
  }
  ending.owes_word = true;
  return true;
}

void finish_job(job& over, const node& self, bool calls_back) {
  starpu_task& task = over.task;
  const job::epilogue left = take_epilogue(over, self);
  // Once its successors have heard, the program may submit it again.
  const auto callback = task.callback_func != nullptr ? task.callback_func : left.codelet_callback;
  void* const argument = task.callback_arg;
  const unsigned context = task.sched_ctx;
  const bool ends_itself = task.detach && task.destroy && !task.synchronous;
  tell_successors(over);
  if (calls_back) call_back(task, callback, argument);
  if (calls_back && task.regenerate) {
    over.is_regenerating = true;
    if (starpu_task_submit_line(&task, task.file, task.line) != 0) fatal("a task could not be regenerated");
  }
  for (task_observer* each : left.observers) each->finished(task, context);

  std::unique_lock held = over.lock();
  const bool is_last = --over.in_flight == 0;
  const bool frees = is_last && (over.doomed || (ends_itself && task.destroy));
  const bool rings = is_last && std::exchange(over.is_awaited, false);
  held.unlock();
  if (frees) free_task(task);
  if (rings) running->runtime->room().news.ring();
}

void finish_plain(starpu_task& task, bool calls_back) {
  if (task.starpu_private != nullptr) {
    job_of(task).owes_word = true;
    tell_successors(job_of(task));
  }
  if (calls_back) {
    task.status = STARPU_TASK_FINISHED;
    call_back(task, task.callback_func, task.callback_arg);
  }
  // Its callback may have taken it over, to submit it again.
  if (task.destroy) free_task(task);
}

void abandon_gated_jobs(const failure_ptr& why) {
  freed_holds freed;
  const std::lock_guard held(edges_lock());
  for (barrier* each : empty_closed_gates()) {
    job_of(each->task).abandoned = why;
    each->release(freed);
  }
}

}  // namespace sidus::detail::capi
