#include "exec/executor.hpp"

#include <algorithm>
#include <vector>

#include "base/diagnostics.hpp"
#include "base/small_vector.hpp"
#include "data/input_check.hpp"
#include "data/output_check.hpp"
#include "exec/admission.hpp"
#include "exec/calls.hpp"
#include "exec/handle_factory.hpp"
#include "exec/reduction_group.hpp"
#include "exec/subtasks.hpp"
#include "exec/task_gang.hpp"
#include "exec/task_meter.hpp"
#include "graph/submitter.hpp"
#include "sched/shuffler.hpp"

namespace sidus::detail {

/// Finishes nodes and routes their successors. Successors that end at once join a list, so a long chain of
/// them needs no stack.
class executor::completion {
 public:
  /// A CPU worker `keeps` one successor to run itself.
  completion(executor& owner, thread_state& me, bool keeps)
      : owner_(owner), with_(owner.with_), me_(me), keeps_(keeps) {}

  void add_finished(node& task) { finished_.push(task); }

  void route(node& task, readiness state) {
    if (state == readiness::blocked) return;
    // The owner of a gated node says when that is ready.
    if (task.is_plain() || !task.gated) me_.count_ready(task);
    if (task.is_plain()) return route_to_cpu(task);
    if (state == readiness::issuable && !run_ahead(task)) return;
    if (task.executed) return finished_.push(task);
    if (task.gated && !passes(task, &node_gate::admit)) return;
    if (task.needs_admission && !with_.memory.admit(task)) return;
    if (task.processors == 0) return start_operation(task);
    if (task.is(node_kind::hint)) return owner_.send_hint(me_, task);
    if (!exclusion::concerns(task)) return with_.scheduling.push(me_, task);
    if (owner_.commuters_.enter(task)) entered_.push(task);
  }

  void add_commuters(node_list entered) {
    while (node* task = entered.pop()) entered_.push(*task);
  }

  void start_operation(node& operation) {
    const operation_type& type = operation_type_of(operation);
    bool over = false;
    if (type.start == nullptr) {
      const scoped_flag no_waits(this_thread.inside_runtime);
      over = owner_.run_with_care(me_, operation, holder::brief);
    } else {
      const bool as_it_is =
          operation.is(node_kind::event) || (type.streams != nullptr && type.streams(operation));
      const auto [waiting, failed_input] =
          as_it_is ? coherence::gathered{} : with_.values.gather(operation, memory_id::host);
      if (waiting || (operation.is(node_kind::transfer) && !with_.memory.allocate(operation))) return;
      // Unless it is over at once, it may end on another thread before `start` has returned.
      const bool was_ready = operation.clear_counted_ready();
      over = type.start(operation, failed_input);
      if (over) operation.counted_ready = was_ready;
      if (!over && was_ready) thread_state::raise(me_.left_ready);
    }
    if (over) finished_.push(operation);
  }

  /// For a node that had to wait after it was routed.
  void resume(node& task) {
    if (task.processors == 0) {
      start_operation(task);
    } else if (task.is(node_kind::hint)) {
      owner_.send_hint(me_, task);
    } else {
      with_.scheduling.resume(me_, task);
    }
  }

  /// Returns the successor that was kept.
  node* run() {
    while (!finished_.empty() || !admitted_.empty() || !entered_.empty()) {
      if (node* commuter = entered_.pop()) {
        send_commuter(*commuter);
      } else {
        finished_.empty() ? route(*admitted_.pop(), readiness::ready) : finish(*finished_.pop());
      }
    }
    if (kept_ != nullptr && !with_.scheduling.cpus().may_run_at_once(*kept_)) publish_kept();
    return kept_;
  }

 private:
  static bool passes(node& task, bool (node_gate::*check)(node&) const) {
    const scoped_flag no_waits(this_thread.inside_runtime);
    return (operation_type_of(task).gate->*check)(task);
  }

  /// Issues the task behind its predecessors, or drops the token. Returns true if that made it ready.
  bool run_ahead(node& task) {
    if (!exclusion::concerns(task))
      return !push_behind_predecessors(task) && unblock(task, one_unfinished) == readiness::ready;
    task.ahead = true;  // It keeps the token while it waits for the other commuters.
    if (owner_.commuters_.enter(task)) entered_.push(task);
    return false;
  }

  bool push_behind_predecessors(node& task) {
    const memory_id device = task.predecessors_on.load(std::memory_order_relaxed);
    return device != several_devices &&
           (!task.gated || operation_type_of(task).gate->admit_ahead(task, device)) &&
           (!task.needs_admission || with_.memory.try_admit(task)) &&
           with_.scheduling.push_ahead(me_, task, device);
  }

  /// For a task that has entered the exclusion.
  void send_commuter(node& task) {
    exclusion& commuters = owner_.commuters_;
    const memory_id busy = commuters.device_to_follow(task);
    if (task.ahead) {
      task.ahead = false;
      const bool may_follow = busy == memory_id::host || busy == task.predecessors_on.load();
      if (may_follow && push_behind_predecessors(task)) return;
      add_commuters(commuters.leave(task));
      return route(task, unblock(task, one_unfinished));
    }
    if (busy == memory_id::host) return with_.scheduling.push(me_, task);
    if (task.runs_ahead() && busy != several_devices) {
      task.blockers.store(one_unfinished);  // The token, which every task that is issued ahead has.
      if (with_.scheduling.push_ahead(me_, task, busy)) return;
    }
    add_commuters(commuters.wait_for_issued(task));
  }

  void route_to_cpu(node& task) {
    node* queued = &task;
    if (keeps_ && (kept_ == nullptr || task.priority > kept_->priority)) std::swap(queued, kept_);
    if (queued != nullptr) with_.scheduling.cpus().push(me_, *queued);
  }

  void publish_kept() {
    if (kept_ != nullptr) with_.scheduling.cpus().push(me_, *std::exchange(kept_, nullptr));
  }

  /// Comes before the task's successors may end its handles.
  void let_go_of_data(node& task) {
    if (exclusion::concerns(task)) add_commuters(owner_.commuters_.leave(task));
    for (const node_access access : task.accesses()) {
      if (access.is_scratch()) with_.handles.destroy(data_of(access));
    }
  }

  /// The task's memory is free by now, and its callback is over.
  void tell_admission_and_parent(node& task, task_ref self) {
    if (task.needs_admission) {
      node_list starved;
      with_.memory.finish(task, admitted_, starved);
      while (node* retried = starved.pop()) resume(*retried);
    }
    if (node* parent = task.nests ? with_.scopes.finish(task) : nullptr) {
      if (with_.trace != nullptr) with_.trace->ordered(self, ref_to(*parent));
      finished_.push(*parent);
    }
    task.needs_admission = task.nests = false;
  }

  void finish(node& task) {
    if (with_.trace != nullptr) [[unlikely]]
      with_.trace->finished(task);
    if (task.nests) [[unlikely]] {
      if (!with_.nested.may_finish(task)) return;
    }
    if (task.slow_path) {
      if (task.gated && !passes(task, &node_gate::may_finish)) return;
      let_go_of_data(task);
    }
    if (is_programs_task(task)) me_.tasks.count_finished(task);
    const bool has_epilogue = task.has_epilogue;
    const task_ref self = ref_to(task);
    std::uint64_t state = has_epilogue ? mark_released(task) : mark_done(task);
    const bool was_issued = (state & node_state::issued) != 0;
    edge_range(task).for_each([&](edge out) {
      node& successor = out.successor();
      __builtin_prefetch(&successor.type);
      route(successor,
            unblock(successor, one_unfinished + (out.runs_ahead() && !was_issued ? one_unissued : 0)));
    });
    if (has_epilogue) {
      run_epilogue(task, self);
      state = mark_done(task);
    }
    if ((state & node_state::watched) != 0) with_.room.news.ring();
    if (task.needs_admission || task.nests) [[unlikely]]
      tell_admission_and_parent(task, self);
    if (task.has_team) with_.scheduling.left(*task.workers(), self);
    const bool counted = !task.uncounted;
    const bool transfer = task.is(node_kind::transfer);
    if (task.clear_counted_ready()) thread_state::raise(me_.left_ready);
    recycle(task, me_.cache);
    if (counted) me_.count_finished(transfer);
  }

  /// The callback and the closure's destructor: the user's code, which may submit.
  void run_epilogue(node& task, task_ref self) {
    const scoped_flag no_waits(this_thread.inside_runtime);
    const scoped_submitter on_behalf(task.submitter());
    if (!task.calls_back()) return destroy_closure(task);
    publish_kept();
    const running_task running(task, false);
    // A long callback is no stall, on whichever thread it runs.
    const bool was_working = me_.working.load(std::memory_order_relaxed);
    me_.working.store(true, std::memory_order_relaxed);
    if (task.type->callback != nullptr) call_back(task, self);
    destroy_closure(task);
    me_.working.store(was_working, std::memory_order_relaxed);
  }

  void call_back(node& task, task_ref self) {
    const failure_ptr why = task.failed ? with_.failures.failure_of(self) : nullptr;
    const std::exception_ptr told =
        why ? std::make_exception_ptr(task_error(why->message, why->cause)) : nullptr;
    try {
      task.type->callback(task.closure(), told);
    } catch (...) {
      const failure_ptr thrown = with_.failures.add_for(task, std::current_exception());
      if (task.type->origin == node_origin::c_program) fatal(thrown->message);
      with_.failures.blame(self, thrown);
    }
  }

  static void destroy_closure(node& task) {
    if (task.type->destroy != nullptr) task.type->destroy(task.closure());
  }

  executor& owner_;
  const collaborators& with_;
  thread_state& me_;
  const bool keeps_;
  node* kept_ = nullptr;
  node_list finished_;
  /// They were waiting for memory.
  node_list admitted_;
  /// Commuters whose turn has come.
  node_list entered_;
};

executor::executor(const collaborators& with, const settings& wanted)
    : with_(with), checks_(wanted.check.value_or(false)), shuffles_(wanted.shuffle.value_or(0) != 0) {}

[[gnu::always_inline]] inline void executor::count_launch(thread_state& me, node& fresh) {
  if (!fresh.uncounted) me.count_submitted(fresh.is(node_kind::transfer));
  if (is_programs_task(fresh)) me.tasks.submitted.add();
  if (with_.trace != nullptr) [[unlikely]]
    with_.trace->submitted(fresh);
}

task executor::launch_in_hand(thread_state& me, node& fresh) {
  count_launch(me, fresh);
  me.count_ready(fresh);
  return task_of(ref_to(fresh));
}

node& executor::adopt(thread_state& me, outcome& call) { return with_.forks.adopt(me, call); }

task executor::launch(thread_state& me, linked_node linked) try {
  node& fresh = linked.self;
  const task_ref self = ref_to(fresh);
  count_launch(me, fresh);
  if (fresh.has_team) with_.scheduling.joined(*fresh.workers());
  const bool plain = fresh.is_plain();
  const readiness state = linked.hold == 0 ? readiness::ready : unblock(fresh, linked.hold);
  if (state == readiness::ready && plain) {
    me.count_ready(fresh);
    with_.scheduling.cpus().push(me, fresh);
  } else if (state != readiness::blocked) {
    let_go(me, fresh, state);
  }
  return task_of(self);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void executor::let_go(thread_state& me, node& task, readiness state) try {
  completion routing(*this, me, false);
  routing.route(task, state);
  routing.run();
  if (!me.polls) with_.room.notice_idle(me);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void executor::complete(node& operation, const failure_ptr& why) try {
  if (why) fail(operation, why);
  operation.executed = true;
  let_go(with_.threads.mine(), operation, readiness::ready);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void executor::readmit(node& task) { let_go(with_.threads.mine(), task, readiness::ready); }

void executor::readmit_soon(node& task) {
  constexpr int depth_limit = 16;
  using waiting_nodes = std::vector<std::pair<executor*, node*>>;
  // The list is the outermost call's. One of the thread's would end before the program's exit handlers.
  static constinit thread_local waiting_nodes* deferred = nullptr;
  static constinit thread_local int depth = 0;
  if (depth == depth_limit) return void(deferred->emplace_back(this, &task));
  waiting_nodes mine;
  if (depth++ == 0) deferred = &mine;
  readmit(task);
  while (!mine.empty()) {
    for (const auto& [flow, next] : std::exchange(mine, {})) flow->readmit(*next);
  }
  if (--depth == 0) deferred = nullptr;
}

void executor::skip(node& blocked, const failure_ptr& why) {
  blocked.slow_path = blocked.failed = true;
  with_.failures.blame(ref_to(blocked), why);
}

void executor::call_on_cpu(thread_state& me, node& task, bool meters) {
  small_vector<const binding*, 16> room(task.access_count);
  const binding** const bindings = room.data();
  for (const binding** next = bindings; const node_access access : task.accesses())
    *next++ = &data_of(access).host;
  if (with_.trace != nullptr) [[unlikely]]
    with_.trace->began(task, me.worker);
  const scoped_submitter on_behalf(task.submitter());
  running_task running(task, true);
  const bool has_model = task.model != nullptr;
  const bool is_timed = has_model || meters;
  const clock::time_point began = is_timed ? clock::now() : clock::time_point{};
  try {
    task.type->bodies[0](task.closure(), nullptr, bindings);
  } catch (...) {
    const failure_ptr instead =
        running.forked.owner != nullptr ? with_.forks.join_all(running, std::current_exception()) : nullptr;
    if (instead) failure_log::pass_on(instead);
    throw;
  }
  if (running.forked.owner != nullptr) [[unlikely]] {
    if (const failure_ptr unheard = with_.forks.join_all(running, nullptr)) failure_log::pass_on(unheard);
  }
  if (running.subtasks && running.subtasks->unheard) [[unlikely]]
    std::rethrow_exception(running.subtasks->unheard);
  if (!is_timed) return;
  if (running.subtasks && task.nests && with_.scopes.scope_of_parent(task)) {
    running.subtasks->timed_since = began;
    return;
  }
  const nanoseconds took = clock::now() - began;
  if (meters) add_to_meters(task, &time_meter::cpu_ns, took);
  if (task.model != nullptr) {
    with_.scheduling.finished(me, task, took);
  } else if (has_model) {
    with_.scheduling.places().record_time(task, took);  // It has waited, and so has left its place.
  }
}

void executor::learn_time(node& task, clock::time_point began) {
  const nanoseconds took = clock::now() - began;
  add_to_meters(task, &time_meter::cpu_ns, took);
  with_.scheduling.places().record_time(task, took);
}

void executor::call_and_check(thread_state& me, node& task) {
  const bool meters = !task.nests && is_metered(task);  // A subtask's time is part of its parent's.
  if (!checks_ || !task.is_users()) return call_on_cpu(me, task, meters);
  const input_check inputs(task, &input_check::digest_on_host);
  const output_check outputs(task, &output_check::store_on_host);
  call_on_cpu(me, task, meters);
  inputs.verify();
  // Its subtasks may be the ones to set them.
  if (!task.nests || !with_.scopes.scope_of_parent(task)) outputs.verify(&output_check::load_on_host);
}

failure_ptr executor::veto(node& task) {
  if (task.failed) return with_.failures.failure_of(ref_to(task));
  if (shuffles_ && task.is_users()) shuffler::delay(task.priority);
  return cancellations_.veto(task);
}

bool executor::run_with_care(thread_state& me, node& task, holder who) {
  try {
    if (task.slow_path)
      reduction_group::bind(task, who == holder::task ? me.worker : with_.workers.size(), processor::cpu,
                            who);
    const auto [waiting, failed_input] = with_.values.gather(task, memory_id::host);
    if (waiting) return false;
    if (failed_input) {
      const auto adapt = task.type->is_internal() ? operation_type_of(task).does_without : nullptr;
      if (adapt != nullptr && adapt(task, *failed_input)) return run_with_care(me, task, who);
      fail(task, failed_input);
    } else if (const failure_ptr vetoed = veto(task)) {
      fail(task, vetoed);
    } else if (!with_.memory.allocate(task)) {
      return false;
    } else {
      // It assembles before the data is held, since a helper's present task may be waiting for that room.
      std::optional<task_gang> gang;
      if (task_gang::is_wanted_by(task)) [[unlikely]]
        gang.emplace(task_gang::collaborators{with_.threads, with_.scheduling, with_.builder, *this}, me,
                     task);
      with_.values.use_on_host(task.accesses(), who, [&] { call_and_check(me, task); });
    }
  } catch (...) {
    if (!task.is(node_kind::hint)) fail(task, with_.failures.add_for(task, std::current_exception()));
  }
  return true;
}

node* executor::run_on_cpu(thread_state& me, node& task) {
  bool usable = !task.slow_path && !cancellations_.is_on();
  for (const node_access access : task.accesses()) usable = usable && coherence::usable_on_host(access);
  if (usable) {
    try {
      call_on_cpu(me, task);
    } catch (...) {
      fail(task, with_.failures.add_for(task, std::current_exception()));
    }
  } else if (!run_with_care(me, task, holder::task)) {
    return nullptr;
  }
  if (task.model != nullptr) with_.scheduling.finished(me, task, not_timed);
  completion finishing(*this, me, true);
  finishing.add_finished(task);
  return finishing.run();
}

bool executor::run_again(thread_state& me, node& task) {
  if (cancellations_.is_on() || !std::ranges::all_of(task.accesses(), &coherence::usable_on_host))
      [[unlikely]] {
    launch_in_hand(me, task);
    (void)run_on_cpu(me, task);  // It has no successor to return.
    return false;
  }
  try {
    call_on_cpu(me, task, false);
  } catch (...) {
    fail(task, with_.failures.add_for(task, std::current_exception()));
  }
  if (task.failed || task.nests) [[unlikely]] {
    launch_in_hand(me, task);
    complete(task);
    return false;
  }
  if (is_programs_task(task)) {
    me.tasks.submitted.add();
    me.tasks.finished.add();
  }
  return true;
}

failure_ptr executor::bind_copies(node& task, memory_id device) {
  if (is_metered(task)) task.timed = true;
  try {
    reduction_group::bind(task, with_.workers.number_of(device), with_.workers.device_at(device).kind(),
                          holder::brief);
  } catch (...) {
    return with_.failures.add_for(task, std::current_exception());
  }
  return nullptr;
}

void executor::send_hint(thread_state& me, node& hint) {
  if (hint.place == memory_id::host) {
    with_.scheduling.cpus().push(me, hint);
  } else {
    with_.workers.device_at(hint.place).push(me, hint);
  }
}

void executor::issued(thread_state& me, node& task) {
  // Its subtasks come before its successors.
  if (task.nests && with_.scopes.scope_of_parent(task)) return;
  if (task.gated && !operation_type_of(task).gate->may_be_followed(task)) return;
  const memory_id device = task.place;
  if (exclusion::concerns(task)) {
    completion routing(*this, me, false);
    routing.add_commuters(commuters_.hand_on(task, device));
    routing.run();
  }
  mark_issued(task, device).for_each([&](edge out) {
    if (!out.runs_ahead()) return;
    node& successor = out.successor();
    note_issued_predecessor(successor, device);
    let_go(me, successor, unblock(successor, one_unissued));
  });
}

void executor::executed(thread_state& me, node& task, nanoseconds took) {
  if (took != not_timed) add_to_meters(task, &time_meter::device_ns, took);
  with_.scheduling.finished(me, task, took);
  task.executed = true;
  let_go(me, task, task.ahead ? unblock(task, one_unfinished) : readiness::ready);
}

void executor::decline(thread_state& me, node& task) {
  with_.scheduling.finished(me, task, not_timed);
  task.place = memory_id::host;
  const bool holds_token = task.ahead;
  task.ahead = false;
  let_go(me, task, holds_token ? unblock(task, one_unfinished) : readiness::ready);
}

void executor::resume(thread_state& me, node_list waiting) {
  completion routing(*this, me, false);
  while (node* task = waiting.pop()) routing.resume(*task);
  routing.run();
}

void executor::fail(node& task, const failure_ptr& why) {
  if (task.is(node_kind::hint)) return;
  if (task.type->origin == node_origin::c_program && !why->abandons) fatal(why->message);
  task.failed = true;
  if (task.nests) with_.scopes.note_failure(task, why);
  if (!task.is(node_kind::fold)) with_.failures.blame(ref_to(task), why);
  for (const node_access access : task.accesses()) {
    data& target = data_of(access);
    if (access.reduces() && !access.commutes()) {
      target.contributes_to->fail(target, why);
    } else if (access.reduces() && !has_started(ref_to(task))) {
      coherence::defer_failure(target, why);
    } else if (access.writes()) {
      coherence::mark_failed(target, why);
    }
  }
}

}  // namespace sidus::detail
