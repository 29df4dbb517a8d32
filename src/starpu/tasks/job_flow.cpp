#include "starpu/tasks/job_flow.hpp"

#include <algorithm>

#include "starpu/core/inherited.hpp"
#include "starpu/data/access.hpp"
#include "starpu/tasks/host_buffers.hpp"
#include "starpu/tasks/loans.hpp"
#include "starpu/tasks/overtaking.hpp"
#include "starpu/tasks/subsystems.hpp"
#include "starpu/tasks/tasks.hpp"

namespace sidus::detail::capi {
namespace {

/// What a device task names in place of a buffer that stays on the host.
struct placeholder {
  std::mutex lock;
  starpu_data_handle_t handle = nullptr;
};

void offer(job& ready) {
  for (task_observer* each : observers_of(ready)) each->became_ready(ready);
  for (task_observer* each : observers_of(ready)) {
    if (each->keeps(ready)) return;
  }
  readmit_soon(*ready.self);
}

/// Brings the buffers that a device kernel gets on the host there, and keeps them.
struct host_buffers_operation {
  bool start(node& self, const failure_ptr& failed_input) const {
    engine& runtime = *running->runtime;
    if (failed_input) fatal(failed_input->message);
    guarded([&] { runtime.values().begin_on_host(self.accesses(), holder::lasting); }, "starpu_task_submit");
    owner->host_hold = &self;
    offer(*owner);
    return false;
  }

  job* owner;
};

void hold_host_buffers(job& ready) {
  auto& nothing = process_state<placeholder>();
  if (const std::lock_guard held(nothing.lock); nothing.handle == nullptr)
    starpu_void_data_register(&nothing.handle);
  const std::vector<use> uses = set_host_buffers_aside(ready, *nothing.handle->target);
  engine& runtime = *running->runtime;
  const linked_node linked =
      runtime.link_operation(host_buffers_operation{&ready}, label("buffers on the host", nowhere), uses);
  linked.self.uncounted = true;
  runtime.launch(linked);
}

void let_go_of_host_buffers(job& ending) {
  if (ending.host_hold == nullptr) return;
  node& held = *std::exchange(ending.host_hold, nullptr);
  take_host_buffers_back(ending, held);
  running->runtime->complete(held);
}

void call_back(starpu_task& task, void (*callback)(void*), void* argument) {
  if (callback == nullptr) return;
  const as_current scope(&task);
  callback(argument);
}

void become_ready(job& ready) {
  if (ready.stands_in) return void(running->runtime->launch({*ready.self, 0}));
  starpu_task& task = ready.task;
  task.status = STARPU_TASK_READY;
  running->runtime->mine().count_ready(*ready.self);
  {
    const scoped_flag no_waits(this_thread.inside_runtime);
    call_back(task, task.prologue_callback_func, task.prologue_callback_arg);
    if (!ready.has_kernel) call_back(task, task.prologue_callback_pop_func, task.prologue_callback_pop_arg);
  }
  if (ready.delegates) return end_delegation(ready);
  ready.on_host.empty() ? offer(ready) : hold_host_buffers(ready);
}

/// Holds the turn of a job's loose handles, which thereby go to tasks in the order in which those get ready.
struct turn_operation {
  static constexpr node_kind kind_of_node = node_kind::event;

  bool start(node& self, const failure_ptr& /*failed_input*/) const {
    if (request) {
      const std::lock_guard held(edges_lock());
      if (withdraw(*request) == nullptr) return true;
    }
    owner->turn = &self;
    become_ready(*owner);
    return false;
  }
  [[nodiscard]] std::string describe() const {
    const std::lock_guard held(edges_lock());
    return !request || request->asker != nullptr ? describe_node(*owner->self)
                                                 : "the turn of a task that has run";
  }

  /// It may be gone once its request is served.
  job* owner;
  std::unique_ptr<loan_request> request;
};

/// How a job's turn is ordered. The job may pass what is pending on the handle, and so find a value that a
/// pending invalidation drops, or leave one that the pending tasks on the handle's children go on from.
use order_of_turn(const use& wanted) {
  handle_state& state = state_of(*wanted.target);
  if (!state.sequential || plainly_has_value(*wanted.target)) return wanted;
  if (wanted.how == mode::write) return {wanted.target, has_value(state) ? mode::read_write : mode::write};
  return has_value(state) || is_unused(state) ? wanted : use{wanted.target, mode::write};
}

void take_turn(job& ready) {
  engine& runtime = *running->runtime;
  const std::vector<use> uses = std::move(ready.loose);
  for (const use& each : uses) (void)prepare(&state_of(*each.target), each.how, "starpu_task_submit");
  turn_operation operation{&ready, nullptr};
  if (std::ranges::any_of(uses, [](const use& each) { return state_of(*each.target).sequential; }))
    operation.request = std::make_unique<loan_request>(loan_request{&ready, uses});
  loan_request* const request = operation.request.get();
  std::vector<use> ordered(uses.size());
  std::ranges::transform(uses, ordered.begin(), order_of_turn);
  const linked_node linked =
      runtime.link_operation(std::move(operation), label(ready.self->name(), ready.self->where), ordered);
  for (std::size_t index = 0; index != uses.size(); ++index) {
    // A job that reads what is about to be invalidated leaves no value behind that.
    if (ordered[index].how == mode::write && uses[index].how != mode::write)
      (void)plainly_forget_value(*uses[index].target);
  }
  linked.self.uncounted = true;
  for (const use& each : uses) {
    if (each.how != mode::read) write_through(state_of(*each.target));
    drop_claim(state_of(*each.target));
  }
  job* served = nullptr;
  if (request != nullptr) {
    const std::lock_guard held(edges_lock());
    served = seek_loan(*request);
  }
  if (request != nullptr && served == nullptr && linked.hold != 0) watch_for_overtaking();
  runtime.launch(linked);
  start_borrower(served);
}

void drop(job& blocked) {
  // It has no turn for these, so it must leave their values alone.
  for (node_access& access : blocked.self->accesses()) {
    if (access.is_loose()) access = node_access(&access.target(), mode{});
  }
  const std::vector<use> uses = std::move(blocked.loose);
  running->runtime->complete(*blocked.self, failure_ptr(blocked.abandoned));
  for (const use& each : uses) drop_claim(state_of(*each.target));
}

/// The job has nothing more to wait for, but the turn of its loose handles.
void set_off(job& waiting) {
  if (waiting.lends) {
    const std::lock_guard held(edges_lock());
    end_lending(waiting);
  }
  guarded(
      [&] {
        if (waiting.abandoned) return drop(waiting);
        waiting.loose.empty() ? become_ready(waiting) : take_turn(waiting);
      },
      "starpu_task_submit");
}

/// What keeps other tasks off a job's loose handles, taken out of the job.
struct loose_handles {
  explicit loose_handles(job& holder)
      : turn(std::exchange(holder.turn, nullptr)),
        lenders(std::exchange(holder.lenders, {})),
        overtaken(std::exchange(holder.overtaken, {})) {}

  void give_back() {
    if (turn != nullptr) complete_soon(*turn);
    for (job* each : lenders) repay(*each);
    overtaken.clear();
  }

  node* turn;
  std::vector<job*> lenders;
  std::vector<node_hold> overtaken;
};

struct stand_in {
  stand_in() = default;
  ~stand_in() { loose_handles(asker).give_back(); }
  stand_in(const stand_in&) = delete;
  stand_in& operator=(const stand_in&) = delete;

  starpu_task task = blank_task;
  job asker{task};
};

/// Launches the acquire once it has its handle, as a task without sequential consistency would.
void launch_in_turn(const unordered_acquire& acquire) {
  const auto& [linked, what, turn] = acquire;
  auto fresh = std::make_shared<stand_in>();
  job& asker = fresh->asker;
  turn = std::move(fresh);
  asker.stands_in = true;
  asker.self = &linked.self;
  asker.loose.push_back(what);
  ++state_of(*what.target).claims;
  take_turn(asker);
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

auto callback_of(const starpu_task& task) {
  return task.callback_func != nullptr || task.cl == nullptr ? task.callback_func : task.cl->callback_func;
}

void tell_successors(job& over) {
  freed jobs;
  {
    const std::lock_guard held(edges_lock());
    if (!over.owes_word.exchange(false)) return;
    over.self = nullptr;
    over.is_over = true;
    over.end.fire(jobs);
    if (over.task.use_tag) finish_tag(over, jobs);
  }
  resume(jobs);
}

}  // namespace

void stop_jobs(session& /*now*/) {
  if (starpu_data_handle_t nothing = std::exchange(process_state<placeholder>().handle, nullptr))
    starpu_data_unregister(nothing);
  forget_tags();
}

std::span<task_observer* const> observers_of(const job& observed) {
  return observed.is_late ? std::span<task_observer* const>() : running->observers;
}

loan_request* request_in(node& blocked) {
  return blocked.type == &type_of_operation<turn_operation>
             ? operation_of<turn_operation>(blocked).request.get()
             : nullptr;
}

void start_borrower(job* served) {
  if (served != nullptr) guarded([&] { become_ready(*served); }, "starpu_task_submit");
}

void repay(job& lender) {
  std::unique_lock held(edges_lock());
  lender.has_lent = false;
  const bool is_at_end = lender.is_ending;
  if ((is_at_end ? --lender.end_holds : --lender.missing) != 0) {
    job* const served = lend(lender);
    held.unlock();
    return start_borrower(served);
  }
  lender.is_ending = false;
  held.unlock();
  is_at_end ? complete_soon(*lender.self) : set_off(lender);
}

void begin_delegation(job& ready) {
  ready.delegates = true;
  ready.delegation_holds = 2;
}

void end_delegation(job& waiting) {
  if (--waiting.delegation_holds != 0) return;
  waiting.has_kernel = false;
  complete_soon(*waiting.self);
}

job& job_of(starpu_task& task) {
  if (task.starpu_private == nullptr) task.starpu_private = new job(task);
  return *static_cast<job*>(task.starpu_private);
}

void job::begin_submission() {
  // The program may have learned of its end from its data, which is let go first.
  if (owes_word) tell_successors(*this);
  const std::lock_guard held(edges_lock());
  if (self != nullptr) refuse("starpu_task_submit", "the task is submitted again before it has ended");
  call_instead = nullptr;
  ran_on = -1;
  admitted = has_run_epilogue = is_late = is_ahead = delegates = false;
  on_host.clear();
  loose.clear();
}

bool job::add_missing() {
  int count = missing.load();
  while (count != 0 && !missing.compare_exchange_weak(count, count + 1)) {
  }
  return count != 0;
}

void enter_job(job& fresh, node& self, bool waits_at_gates) {
  const std::lock_guard held(edges_lock());
  fresh.self = &self;
  fresh.end.source = running->runtime->trace() != nullptr ? ref_to(self) : task_ref{};
  fresh.is_over = false;
  ++fresh.in_flight;
  const bool has_tag = !waits_at_gates || !fresh.task.use_tag || pass_tag(fresh);
  const bool has_predecessors = !waits_at_gates || pass_predecessors(fresh);
  fresh.was_submitted = true;
  fresh.missing = 1 + (has_tag ? 0 : 1) + (has_predecessors ? 0 : 1);
  fresh.task.status = !has_tag            ? STARPU_TASK_BLOCKED_ON_TAG
                      : !has_predecessors ? STARPU_TASK_BLOCKED_ON_TASK
                                          : STARPU_TASK_BLOCKED;
}

bool admit_job(job& ready) {
  if (ready.admitted.exchange(true)) return true;
  if (std::exchange(ready.is_ahead, false)) ready.missing = 1;
  job* served = nullptr;
  if (ready.missing > 1 && ready.self->access_count != 0) {
    const std::lock_guard held(edges_lock());
    served = begin_lending(ready);
  }
  unblock_job(ready);
  start_borrower(served);
  return false;
}

bool admit_job_ahead(job& blocked, memory_id device) {
  const std::optional<worker_set> workers = workers_for_run_ahead(blocked);
  if (!workers) return false;
  const worker_choice chosen = worker_choice_of(*running, *workers);
  // Anything more that it misses is a tag or a declared predecessor.
  int only_the_graph = 1;
  if ((chosen.members->places & only(device)) == 0 ||
      !blocked.missing.compare_exchange_strong(only_the_graph, 0))
    return false;
  blocked.is_ahead = true;
  blocked.self->set_workers(chosen.members);
  set_streams(*blocked.self, chosen.streams);
  running->runtime->mine().count_ready(*blocked.self);
  return true;
}

bool may_follow_job(job& issued) {
  if (!workers_for_run_ahead(issued)) return false;
  const std::lock_guard held(edges_lock());
  return issued.end_holds == 0;
}

void unblock_job(job& waiting) {
  if (--waiting.missing == 0) set_off(waiting);
}

void dispatch(job& ready) {
  node& self = *ready.self;
  if (ready.has_kernel) {
    if (ready.workers.none()) fatal("a task was sent to no worker");
    const worker_choice chosen = worker_choice_of(*running, ready.workers);
    self.set_workers(chosen.members);
    self.processors &= chosen.members->kinds;
    if (self.processors == 0) fatal("a task was sent to a worker that cannot run it");
    set_streams(self, chosen.streams);
  }
  readmit_soon(self);
}

bool may_finish_job(job& ending) {
  starpu_task& task = ending.task;
  if (!std::exchange(ending.has_run_epilogue, true)) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a job that has run has its node.
    if (!ending.self->failed) call_back(task, task.epilogue_callback_func, task.epilogue_callback_arg);
    let_go_of_host_buffers(ending);
  }
  loose_handles held_handles(ending);
  std::unique_lock held(edges_lock());
  const bool is_held = ending.is_ending = ending.end_holds > 0 && !ending.self->failed;
  end_lending(ending);
  job* const served = is_held ? begin_lending(ending) : nullptr;
  held.unlock();
  if (!is_held) {
    for (task_observer* each : observers_of(ending)) each->executed(ending);
    task.status = STARPU_TASK_FINISHED;
    ending.owes_word = true;
  }
  // What its end waits for may need these handles.
  held_handles.give_back();
  start_borrower(served);
  return !is_held;
}

void finish_job(job& over, bool calls_back) {
  starpu_task& task = over.task;
  // Once its successors have heard, the program may submit it again.
  const auto callback = calls_back ? callback_of(task) : nullptr;
  void* const argument = task.callback_arg;
  const std::span<task_observer* const> watching = observers_of(over);
  const unsigned context = task.sched_ctx;
  const bool ends_itself = task.detach && task.destroy && !task.synchronous;
  tell_successors(over);
  call_back(task, callback, argument);
  if (calls_back && task.regenerate && submit_task(task, task_order::regenerated) != 0)
    fatal("a task could not be regenerated");
  for (task_observer* each : watching) each->finished(task, context);

  std::unique_lock held(edges_lock());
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
    call_back(task, callback_of(task), task.callback_arg);
  }
  // Its callback may have taken it over, to submit it again.
  if (task.destroy) free_task(task);
}

void wait_for_job(job& awaited, const char* function) {
  engine& runtime = *current(function).runtime;
  std::unique_lock looking(edges_lock());
  const task_ref submitted = awaited.self != nullptr ? ref_to(*awaited.self) : task_ref{};
  if (!awaited.was_submitted) list_job(awaited);
  looking.unlock();
  const watched_wait watched(runtime.stalls(), function, nowhere, submitted);
  runtime.wait_until([&] {
    const std::lock_guard held(edges_lock());
    awaited.is_awaited = !awaited.is_over || awaited.in_flight != 0;
    return !awaited.is_awaited;
  });
}

void forget_job(job& over) {
  const std::lock_guard held(edges_lock());
  if (over.task.use_tag) forget_task_of_tag(over.task);
  for (const auto& group : over.end_groups) group->ends = nullptr;
  unlist_job(over);
  over.task.starpu_private = nullptr;
  delete &over;
}

void abandon_gated_jobs(const failure_ptr& why) {
  std::unique_lock held(edges_lock());
  const freed jobs{gated_jobs(true), {}};
  for (job* each : jobs.started) each->abandoned = why;
  held.unlock();
  resume(jobs);
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_data_acquire_cb_sequential_consistency(starpu_data_handle_t handle, starpu_data_access_mode mode,
                                                  void (*callback)(void*), void* argument,
                                                  int sequential_consistency) {
  return starpu_data_acquire_on_node_cb_sequential_consistency(handle, default_node(handle), mode, callback,
                                                               argument, sequential_consistency);
}

int starpu_data_acquire_on_node_cb_sequential_consistency(starpu_data_handle_t handle, int node,
                                                          starpu_data_access_mode mode,
                                                          void (*callback)(void*), void* argument,
                                                          int sequential_consistency) {
  if (sequential_consistency != 0)
    return starpu_data_acquire_on_node_cb(handle, node, mode, callback, argument);
  guarded([&] { launch_in_turn(link_unordered_acquire(handle, node, mode, callback, argument)); },
          "starpu_data_acquire_cb");
  return 0;
}
