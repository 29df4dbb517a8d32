#pragma once

// Runs *calls*: spawned tasks that have nothing but a function.
//
// A call that a CPU body spawns is *forked*. It gets no node, and only goes into its worker's `call_queue`
// (lazy task creation: Mohr, Kranz and Halstead, 1991). Usually the body takes it back when it wants the
// result, and runs it in place. A worker that steals it makes a node for it, so that it is traced and counted
// as any task is. Either way it runs as a body of its own, which has none of its parent's data.
//
// The queue is an owner of the call until that has ended. The parent outlasts its calls, since it joins them
// before it returns. A thief marks the call as ended, and then counts it in the parent's `forks::returned`,
// which is its last look at the parent. That count also tells it whether to wake the parent.

#include <sidus/loops.hpp>

#include "exec/body_waits.hpp"
#include "exec/graph_parts.hpp"
#include "exec/program_waits.hpp"
#include "sched/parking.hpp"
#include "sched/worker_stack.hpp"

namespace sidus::detail {

class subtasks;
class task_submitter;

/// Thread-safe.
class calls {
 public:
  struct collaborators {
    const graph_parts& parts;
    task_submitter& submitter;
    subtasks& nested;
    body_waits& waits;
    parking& parking_slots;
    wait_room& room;
  };
  explicit calls(const collaborators& with) : with_(with) {}

  /// The body that this thread is in, ready to fork, or null if it cannot.
  [[nodiscard]] running_task* forking_body() {
    running_task* const body = running_task::current();
    return body != nullptr && body->forked.owner == this ? body : begin_forking();
  }
  /// Submits a task for a call that cannot be forked.
  void submit(outcome& call);
  /// Runs it now instead, for a callback or a device's body, where its future could not wait for it.
  void run_alone(outcome& call) const;

  // For the thread of a body that `forking_body` has returned.

  void fork(running_task& body, outcome& call);
  /// Runs a call that nobody else knows of, and leaves any failure in it.
  void run_at_once(running_task& body, outcome& call) noexcept {
    call.origin = origin_of(body);
    run(call, body.task, *body.forked.worker);
  }
  /// Waits for one of the body's forked calls.
  void join(running_task& body, outcome& call) noexcept;
  /// Waits for all of them.
  void wait_for_all(running_task& body) noexcept;
  /// Runs those that nobody has stolen, the newest first, until the condition holds.
  void run_until(running_task& body, const std::function<bool()>& holds) noexcept;
  /// Returns a child of the body that ends when one of its forked calls does.
  [[nodiscard]] task follow(outcome& call);
  /// Comes when the body has returned, or has thrown something. Waits for its calls, and returns the failure
  /// of one of them if the body is to fail for that reason instead.
  [[nodiscard]] failure_ptr join_all(running_task& body, const std::exception_ptr& thrown) noexcept;

  /// Returns a launched and ready node for a call that this worker has stolen.
  [[nodiscard]] node& adopt(thread_state& me, outcome& call);

  /// Why no call may start, if the program has cancelled everything.
  [[nodiscard]] failure_ptr general_cancellation() const {
    cancellation& cancellations = with_.parts.flow.cancellations();
    return cancellations.is_on() ? cancellations.of_all() : nullptr;
  }
  [[nodiscard]] std::size_t worker_count() const {
    return static_cast<std::size_t>(with_.parts.workers.count(processor::cpu));
  }

 private:
  struct call_closure;

  [[nodiscard]] static node* origin_of(running_task& body) {
    return body.call != nullptr ? body.call->origin : &body.task;
  }
  [[nodiscard]] running_task* begin_forking();
  /// Runs a call unless it is cancelled, on a new stack if need be. `compute` checks neither.
  void run(outcome& call, node& host, thread_state& me) noexcept;
  void compute(outcome& call, node& host, thread_state& me);
  /// Runs a call that the body has taken back. `is_awaited` says that the body has its future in hand.
  void run_in_place(running_task& body, outcome& call, bool is_awaited) noexcept;
  void end_stolen(outcome& call) noexcept;
  void wait_for_thieves(running_task& body, const std::function<bool()>& holds, const task& cause);

  const collaborators with_;
};

}  // namespace sidus::detail
