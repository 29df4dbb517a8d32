// A node's way from ready to done.

#include <array>
#include <vector>

#include "base/diagnostics.hpp"
#include "data/input_check.hpp"
#include "data/output_check.hpp"
#include "graph/submitter.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {

/// Finishes nodes and routes their successors. Successors that end at once join a list, so a long chain of
/// them needs no stack.
class engine::completion {
 public:
  /// A CPU worker `keeps` one successor to run itself.
  completion(engine& runtime, thread_state& me, bool keeps) : runtime_(runtime), me_(me), keeps_(keeps) {}

  void add_finished(node& task) { finished_.push(task); }

  void route(node& task, readiness state) {
    if (state == readiness::blocked) return;
    // The owner of a gated node says when that is ready.
    if (task.is_plain() || !task.type->gated) me_.count_ready(task);
    if (task.is_plain()) return route_to_cpu(task);
    if (state == readiness::issuable && !run_ahead(task)) return;
    if (task.executed) return finished_.push(task);
    if (task.type->gated && !passes(task, &operation_type::admit)) return;
    if (task.needs_admission && !runtime_.admission_.admit(task)) return;
    if (task.processors == 0) return start_operation(task);
    if (task.type->hint) return runtime_.send_hint(me_, task);
    if (!task.slow_path || runtime_.commuters_.enter(task)) runtime_.scheduler_.push(me_, task);
  }

  void start_operation(node& operation) {
    const auto& type = *static_cast<const operation_type*>(operation.type);
    if (type.unfold != nullptr) {
      const std::uint64_t hold = type.unfold(runtime_, operation);
      const bool was_ready = operation.clear_counted_ready();
      route(operation, hold == 0 ? readiness::ready : unblock(operation, hold));
      if (was_ready) thread_state::raise(me_.left_ready);
      return;
    }
    bool over = false;
    if (type.start == nullptr) {
      const scoped_flag no_waits(this_thread.inside_runtime);
      over = runtime_.run_with_care(me_, operation, holder::brief);
    } else {
      const bool as_it_is = type.only_orders || (type.streams != nullptr && type.streams(operation));
      const auto [waiting, failed_input] =
          as_it_is ? coherence::gathered{} : runtime_.values_.gather(operation, memory_id::host);
      if (waiting || (type.transfer && !runtime_.has_buffers(operation))) return;
      // Unless it is over at once, it may end on another thread before `start` has returned.
      const bool was_ready = operation.clear_counted_ready();
      over = type.start(runtime_, operation, failed_input);
      if (over) operation.counted_ready = was_ready;
      if (!over && was_ready) thread_state::raise(me_.left_ready);
    }
    if (over) finished_.push(operation);
  }

  /// For a node that had to wait after it was routed.
  void resume(node& task) {
    if (task.processors == 0) {
      start_operation(task);
    } else if (task.type->hint) {
      runtime_.send_hint(me_, task);
    } else {
      runtime_.scheduler_.resume(me_, task);
    }
  }

  /// Returns the successor that was kept.
  node* run() {
    while (!finished_.empty() || !admitted_.empty()) {
      finished_.empty() ? route(*admitted_.pop(), readiness::ready) : finish(*finished_.pop());
    }
    if (kept_ != nullptr && !runtime_.scheduler_.cpus().may_run_at_once(*kept_)) publish_kept();
    return kept_;
  }

 private:
  static bool passes(node& task, bool (*operation_type::*hook)(node&)) {
    const auto check = static_cast<const operation_type*>(task.type)->*hook;
    const scoped_flag no_waits(this_thread.inside_runtime);
    return check == nullptr || check(task);
  }

  /// Issues the task behind its predecessors, or drops the token. Returns true if that made it ready.
  bool run_ahead(node& task) {
    const memory_id device = task.predecessors_on.load(std::memory_order_relaxed);
    if (device != several_devices &&
        (!task.type->gated || static_cast<const operation_type*>(task.type)->admit_ahead(task, device)) &&
        (!task.needs_admission || runtime_.admission_.try_admit(task)) &&
        runtime_.scheduler_.push_ahead(me_, task, device))
      return false;
    return unblock(task, one_unfinished) == readiness::ready;
  }

  void route_to_cpu(node& task) {
    node* queued = &task;
    if (keeps_ && (kept_ == nullptr || task.priority > kept_->priority)) std::swap(queued, kept_);
    if (queued != nullptr) runtime_.scheduler_.cpus().push(me_, *queued);
  }

  void publish_kept() {
    if (kept_ != nullptr) runtime_.scheduler_.cpus().push(me_, *std::exchange(kept_, nullptr));
  }

  /// Comes before the task's successors may end its handles.
  void let_go_of_data(node& task) {
    for (node_list entered = runtime_.commuters_.leave(task); node* next = entered.pop();)
      runtime_.scheduler_.push(me_, *next);
    for (const node_access access : task.accesses()) {
      if (access.is_scratch()) runtime_.destroy_private(data_of(access));
    }
  }

  /// The task's memory is free by now, and its callback is over.
  void tell_admission_and_parent(node& task) {
    if (task.needs_admission) {
      node_list starved;
      runtime_.admission_.finish(task, admitted_, starved);
      while (node* retried = starved.pop()) resume(*retried);
    }
    if (node* parent = task.nests ? runtime_.subtasks_.finish(task) : nullptr) finished_.push(*parent);
    task.needs_admission = task.nests = false;
  }

  void finish(node& task) {
    if (task.nests) [[unlikely]] {
      if (!runtime_.subtasks_.may_finish(task)) return;
    }
    if (runtime_.trace_) [[unlikely]]
      runtime_.trace_->finished(task);
    if (task.slow_path) {
      if (task.type->gated && !passes(task, &operation_type::may_finish)) return;
      let_go_of_data(task);
    }
    if (is_programs(task)) me_.tasks.count_finished(task);
    const bool has_epilogue = task.type->callback != nullptr || task.type->destroy != nullptr;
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
    if ((state & node_state::watched) != 0) runtime_.room_.news.ring();
    if (task.needs_admission || task.nests) [[unlikely]]
      tell_admission_and_parent(task);
    if (task.has_team) runtime_.scheduler_.left(*task.workers(), self);
    const bool counted = !task.uncounted;
    const bool transfer = task.type->transfer;
    if (task.clear_counted_ready()) thread_state::raise(me_.left_ready);
    recycle(task, me_.cache);
    if (counted) me_.count_finished(transfer);
  }

  /// The callback and the closure's destructor: the user's code, which may submit.
  void run_epilogue(node& task, task_ref self) {
    const scoped_flag no_waits(this_thread.inside_runtime);
    const scoped_submitter on_behalf(task.submitter());
    if (task.type->callback != nullptr) {
      publish_kept();
      const running_task running(task, false);
      // A long callback is no stall, on whichever thread it runs.
      const bool was_working = me_.working.load(std::memory_order_relaxed);
      me_.working.store(true, std::memory_order_relaxed);
      const failure_ptr why = task.failed ? runtime_.failures_.failure_of(self) : nullptr;
      try {
        task.type->callback(task.closure(),
                            why ? std::make_exception_ptr(task_error(why->message, why->cause)) : nullptr);
      } catch (...) {
        const failure_ptr thrown = runtime_.failures_.add_for(task, std::current_exception());
        if (task.type->is_programs) fatal(thrown->message);
        runtime_.failures_.blame(self, thrown);
      }
      me_.working.store(was_working, std::memory_order_relaxed);
    }
    if (task.type->destroy != nullptr) task.type->destroy(task.closure());
  }

  engine& runtime_;
  thread_state& me_;
  const bool keeps_;
  node* kept_ = nullptr;
  node_list finished_;
  /// They were waiting for memory.
  node_list admitted_;
};

void engine::let_go(thread_state& me, node& task, readiness state) try {
  completion routing(*this, me, false);
  routing.route(task, state);
  routing.run();
  if (!me.polls) room_.notice_idle(me);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void engine::complete(node& operation, const failure_ptr& why) try {
  if (why) fail(operation, why);
  operation.executed = true;
  let_go(threads_.mine(), operation, readiness::ready);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void engine::readmit(node& task) { let_go(threads_.mine(), task, readiness::ready); }

void engine::call_on_cpu(thread_state& me, node& task) {
  constexpr std::size_t usual = 16;
  std::array<const binding*, usual> few;
  std::vector<const binding*> many;
  if (task.access_count > usual) many.resize(task.access_count);
  const binding** bindings = many.empty() ? few.data() : many.data();
  for (const binding** next = bindings; const node_access access : task.accesses())
    *next++ = &data_of(access).host;
  if (trace_) [[unlikely]]
    trace_->began(task, me.worker);
  const scoped_submitter on_behalf(task.submitter());
  const running_task running(task, true);
  if (task.model == nullptr) return task.type->bodies[0](task.closure(), nullptr, bindings);
  const clock::time_point began = clock::now();
  task.type->bodies[0](task.closure(), nullptr, bindings);
  scheduler_.finished(me, task, clock::now() - began);
}

void engine::call_and_check(thread_state& me, node& task) {
  if (!checker_ || !task.is_users()) return call_on_cpu(me, task);
  const input_check inputs(task, &input_check::digest_on_host);
  const output_check outputs(task, &output_check::store_on_host);
  call_on_cpu(me, task);
  inputs.verify();
  outputs.verify(&output_check::load_on_host);
}

failure_ptr engine::veto(node& task) {
  if (task.failed) return failures_.failure_of(ref_to(task));
  if (probes_tasks_ && shuffler_.is_on() && task.is_users()) shuffler::delay(task.priority);
  return cancellations_.veto(task);
}

bool engine::run_with_care(thread_state& me, node& task, holder who) {
  try {
    if (task.slow_path)
      reduction_group::bind(
          task, who == holder::task ? me.worker : static_cast<std::size_t>(workers_[0]) + devices_.size(),
          processor::cpu, who);
    const auto [waiting, failed_input] = values_.gather(task, memory_id::host);
    if (waiting) return false;
    if (failed_input) {
      const auto adapt =
          task.type->internal ? static_cast<const operation_type*>(task.type)->does_without : nullptr;
      if (adapt != nullptr && adapt(task, *failed_input)) return run_with_care(me, task, who);
      fail(task, failed_input);
    } else if (const failure_ptr vetoed = veto(task)) {
      fail(task, vetoed);
    } else if (!has_buffers(task)) {
      return false;
    } else {
      values_.use_on_host(task.accesses(), who, [&] { call_and_check(me, task); });
    }
  } catch (...) {
    if (!task.type->hint) fail(task, failures_.add_for(task, std::current_exception()));
  }
  return true;
}

node* engine::run_on_cpu(thread_state& me, node& task) {
  bool usable = !task.slow_path && !cancellations_.is_on();
  for (const node_access access : task.accesses()) usable = usable && coherence::usable_on_host(access);
  if (usable) {
    try {
      call_on_cpu(me, task);
    } catch (...) {
      fail(task, failures_.add_for(task, std::current_exception()));
    }
  } else if (!run_with_care(me, task, holder::task)) {
    return nullptr;
  }
  if (task.model != nullptr) scheduler_.finished(me, task, not_timed);
  completion finishing(*this, me, true);
  finishing.add_finished(task);
  return finishing.run();
}

failure_ptr engine::bind_copies(node& task, memory_id device) {
  try {
    reduction_group::bind(task, static_cast<std::size_t>(workers_[0]) + static_cast<std::size_t>(device) - 1,
                          device_at(device).kind(), holder::brief);
  } catch (...) {
    return failures_.add_for(task, std::current_exception());
  }
  return nullptr;
}

void engine::send_hint(thread_state& me, node& hint) {
  if (hint.place == memory_id::host) {
    scheduler_.cpus().push(me, hint);
  } else {
    devices_[static_cast<std::size_t>(hint.place) - 1]->push(me, hint);
  }
}

void engine::issued(thread_state& me, node& task) {
  // Its subtasks come before its successors.
  if (task.nests && subtasks_.is_parent(task)) return;
  if (task.type->gated) {
    const auto may_be_followed = static_cast<const operation_type*>(task.type)->may_be_followed;
    if (may_be_followed == nullptr || !may_be_followed(task)) return;
  }
  const memory_id device = task.place;
  mark_issued(task, device).for_each([&](edge out) {
    if (!out.runs_ahead()) return;
    node& successor = out.successor();
    note_issued_predecessor(successor, device);
    let_go(me, successor, unblock(successor, one_unissued));
  });
}

void engine::executed(thread_state& me, node& task, nanoseconds took) {
  scheduler_.finished(me, task, took);
  task.executed = true;
  let_go(me, task, task.ahead ? unblock(task, one_unfinished) : readiness::ready);
}

void engine::decline(thread_state& me, node& task) {
  scheduler_.finished(me, task, not_timed);
  task.place = memory_id::host;
  const bool holds_token = task.ahead;
  task.ahead = false;
  let_go(me, task, holds_token ? unblock(task, one_unfinished) : readiness::ready);
}

void engine::resume(thread_state& me, node_list waiting) {
  completion routing(*this, me, false);
  while (node* task = waiting.pop()) routing.resume(*task);
  routing.run();
}

void engine::fail(node& task, const failure_ptr& why) {
  if (task.type->hint) return;
  if (task.type->is_programs && !why->abandons) fatal(why->message);
  task.failed = true;
  if (task.nests) subtasks_.note_failure(task, why);
  if (!task.type->quiet) failures_.blame(ref_to(task), why);
  for (const node_access access : task.accesses()) {
    data& target = data_of(access);
    if (access.reduces()) {
      target.contributes_to->fail(target, why);
    } else if (access.writes()) {
      coherence::mark_failed(target, why);
    }
  }
}

}  // namespace sidus::detail
