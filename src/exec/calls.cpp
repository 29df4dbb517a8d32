#include "exec/calls.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "exec/subtasks.hpp"
#include "exec/task_gang.hpp"
#include "exec/task_submitter.hpp"
#include "graph/submitter.hpp"

namespace sidus::detail {
namespace {

/// The parts of `forks::returned`.
constexpr std::uint64_t parent_may_sleep = 1, one_returned = 2;

bool is_cancelled(const outcome& call) {
  return (call.flags.load(std::memory_order_relaxed) & outcome::cancelled) != 0;
}

bool is_cancellation(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const task_error& failure) {
    return failure.cancelled();
  } catch (...) {
    return false;
  }
}

/// Stands for a forked call in the graph. Whoever ends the call completes it.
struct follower_operation {
  static constexpr node_kind kind_of_node = node_kind::event;
  static bool start(node& /*self*/, const failure_ptr& /*failed_input*/) { return false; }
};

}  // namespace

/// The closure of a call's node.
struct calls::call_closure {
  call_closure(calls& all, outcome& computed) : owner(all), call(computed) {}
  call_closure(call_closure&&) = default;
  ~call_closure() {
    if (call && call->parent != nullptr) owner.end_stolen(*call);
  }

  static void run(void* closure, void* /*queue*/, const binding* const* /*bindings*/) {
    const auto& [owner, call] = *static_cast<call_closure*>(closure);
    owner.run(*call, running_task::current()->task, owner.with_.parts.threads.mine());
    // A forked call that its future has cancelled leaves no trace, as when it is not stolen.
    if (call->why && !(is_cancelled(*call) && call->why->is_cancellation())) failure_log::pass_on(call->why);
  }

  static constexpr task_type describe() {
    task_type made = describe_closure<call_closure>();  // NOLINT(*-slicing): it is no operation.
    made.origin = node_origin::cpp_program;
    made.has_future = true;
    made.bodies[0] = &run;
    return made;
  }
  static const task_type type;

  calls& owner;
  shared_result<outcome> call;
};

constinit const task_type calls::call_closure::type = describe();

running_task* calls::begin_forking() {
  running_task* const body = with_.waits.current_body();
  if (body == nullptr) return nullptr;
  body->forked.owner = this;
  body->forked.worker = &with_.parts.threads.mine();
  body->forked.floor = body->forked.worker->calls.end();
  return body;
}

void calls::submit(outcome& call) {
  call_closure closure(*this, call);
  call.producer =
      with_.submitter.submit({label(call.name, call.where), &call_closure::type, &closure, {}, 0});
}

void calls::run_alone(outcome& call) const {
  call.is_forked = true;
  try {
    call.compute();
  } catch (...) {
    call.why = with_.parts.failures.add_for_call(label(call.name, call.where), std::current_exception());
  }
  call.flags.store(outcome::ended, std::memory_order_relaxed);
}

// Each frame between a body and its call is a return that the processor has to predict, so there are few.
[[gnu::always_inline]] inline void calls::compute(outcome& call, node& host, thread_state& me) {
  running_task body(host, true);
  body.call = &call;
  body.forked.owner = this;
  body.forked.worker = &me;
  body.forked.floor = me.calls.end();
  std::exception_ptr thrown;
  try {
    call.compute();
  } catch (...) {
    thrown = std::current_exception();
  }
  if (body.forked.outstanding != 0 || body.forked.dropped) [[unlikely]]
    call.why = join_all(body, thrown);
  if (thrown && !call.why) [[unlikely]]
    call.why = with_.parts.failures.add_for_call(label(call.name, call.where), thrown);
  if (body.subtasks) [[unlikely]]
    keep_gravest(call.why, with_.nested.wait_for_all_children(body));
}

void calls::run(outcome& call, node& host, thread_state& me) noexcept try {
  if (is_cancelled(call)) {
    call.why = std::make_shared<failure>(
        located(call.where, fmt::format("task \"{}\" was cancelled", call.name)), cancelled_cause());
    return;
  }
  call.why = general_cancellation();
  if (call.why) return with_.parts.failures.add_for_future(call.why);
  if (!worker_stack::is_low()) return compute(call, host, me);
  // A gang belongs to its leader's thread, and a wait on the new one could not dismiss it.
  const task_gang::recess without_team;
  worker_stack::extend([&] { compute(call, host, me); });
} catch (const std::bad_alloc&) {
  out_of_memory();
}

[[gnu::always_inline]] inline void calls::run_in_place(running_task& body, outcome& call,
                                                       bool is_awaited) noexcept try {
  if (is_cancelled(call) || with_.parts.flow.cancellations().is_on() || worker_stack::is_low()) [[unlikely]] {
    run(call, body.task, *body.forked.worker);
  } else {
    compute(call, body.task, *body.forked.worker);
  }
  --body.forked.outstanding;
  // Only this thread gives the call a follower, and a cancellation that this overwrites has come too late.
  const std::uint32_t flags = call.flags.load(std::memory_order_relaxed);
  // While the body holds the future, and no task has been given it, nobody else changes the count.
  const bool is_private = is_awaited && (flags & outcome::given_to_task) == 0;
  if (is_private) call.owners.store(1, std::memory_order_relaxed);
  call.flags.store(flags | outcome::ended, std::memory_order_release);
  if (is_private) return;
  if ((flags & outcome::has_follower) != 0) with_.parts.flow.complete(*call.follower);
  disown(call);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void calls::fork(running_task& body, outcome& call) {
  worker_stack::require_room(call.name, call.where);
  call.is_forked = true;
  if (body.forked.number == 0) body.forked.number = ++body.forked.worker->forking_bodies;
  call.parent = &body;
  call.parents_number = body.forked.number;
  call.origin = origin_of(body);
  call.owners.store(2, std::memory_order_relaxed);
  ++body.forked.outstanding;
  if (body.forked.worker->calls.push(call)) [[likely]]
    return with_.parking_slots.notify();
  run_in_place(body, call, true);
}

node& calls::adopt(thread_state& me, outcome& call) {
  node& host = call.parent->task;
  const scoped_submitter on_behalf(host.submitter());
  call_closure closure(*this, call);
  disown(call);  // The node takes over from the queue.
  try {
    node& fresh =
        with_.parts.builder.build(me, {label(call.name, call.where), &call_closure::type, &closure, {}, 0},
                                  bit(processor::cpu), nullptr);
    call.producer = with_.parts.flow.launch_in_hand(me, fresh);
    return fresh;
  } catch (const std::bad_alloc&) {
    out_of_memory();  // Before the closure ends, which would tell the parent that the call has run.
  }
}

void calls::end_stolen(outcome& call) noexcept {
  // The node fails without running the call if everything has been cancelled.
  const task_ref runner = ref_of(call.producer);
  if (runner.block->failed && !call.why) call.why = with_.parts.failures.failure_of(runner);
  running_task& parent = *call.parent;
  if ((call.flags.fetch_or(outcome::ended) & outcome::has_follower) != 0)
    with_.parts.flow.complete(*call.follower);
  if ((parent.forked.returned.fetch_add(one_returned) & parent_may_sleep) != 0) with_.room.news.ring();
}

void calls::wait_for_thieves(running_task& body, const std::function<bool()>& holds, const task& cause) {
  std::atomic<std::uint64_t>& returned = body.forked.returned;
  with_.waits.until(
      body,
      {.holds = holds, .ask_for_ring = [&] { returned.fetch_or(parent_may_sleep); }, .is_under_way = true},
      cause);
  returned.fetch_and(~parent_may_sleep);
}

void calls::join(running_task& body, outcome& call) noexcept {
  const auto has_ended = [&] { return (call.flags.load() & outcome::ended) != 0; };
  while (!has_ended()) {
    outcome* const newest = body.forked.worker->calls.pop(body.forked.floor);
    if (newest == nullptr) return wait_for_thieves(body, has_ended, call.producer);
    run_in_place(body, *newest, newest == &call);
    if (newest == &call) return;
  }
}

void calls::run_until(running_task& body, const std::function<bool()>& holds) noexcept {
  while (outcome* newest = holds() ? nullptr : body.forked.worker->calls.pop(body.forked.floor))
    run_in_place(body, *newest, false);
}

void calls::wait_for_all(running_task& body) noexcept {
  running_task::forks& forked = body.forked;
  while (outcome* newest = forked.worker->calls.pop(forked.floor)) run_in_place(body, *newest, false);
  const auto are_back = [&] { return forked.returned.load() / one_returned == forked.outstanding; };
  if (!are_back()) wait_for_thieves(body, are_back, {});
}

failure_ptr calls::join_all(running_task& body, const std::exception_ptr& thrown) noexcept {
  wait_for_all(body);
  const running_task::forks& forked = body.forked;
  if (!forked.dropped) return nullptr;
  const auto& [unheard, during_unwinding] = *forked.dropped;
  if (!thrown) return unheard;
  // The body's own exception stands, unless it is a cancellation that would hide a real failure.
  failure_ptr real = unheard && !unheard->is_cancellation() ? unheard : during_unwinding;
  if (!real || !is_cancellation(thrown)) return nullptr;
  real->reported = false;
  with_.parts.failures.add_for_future(real);
  return real;
}

task calls::follow(outcome& call) {
  if (call.follower != nullptr) return with_.parts.flow.task_of({call.follower, call.follower_generation});
  const linked_node linked =
      with_.parts.builder.link_operation(follower_operation{}, label(call.name, call.where), {});
  call.follower = &linked.self;
  call.follower_generation = ref_to(linked.self).generation;
  const task follower = with_.nested.launch_as_child(linked);
  if ((call.flags.fetch_or(outcome::has_follower) & outcome::ended) != 0)
    with_.parts.flow.complete(linked.self);
  return follower;
}

}  // namespace sidus::detail
