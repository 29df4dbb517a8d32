#pragma once

// A node's way from launched to done. graph/node.hpp lists the stages.

#include "data/coherence.hpp"
#include "data/exclusion.hpp"
#include "exec/cancellation.hpp"
#include "exec/worker_inventory.hpp"
#include "graph/operation.hpp"
#include "sched/scheduler.hpp"
#include "sched/task_flow.hpp"
#include "trace/recorder.hpp"

namespace sidus::detail {

class admission;
class calls;
class handle_factory;
class node_builder;
class subtask_registry;
class subtasks;

/// Starts ready nodes or gives them to the scheduler, runs tasks for the CPU workers, and finishes nodes. It
/// has no thread: all of that happens on the caller's, who holds the node.
class SIDUS_INTERNAL executor final : public task_flow {
 public:
  struct collaborators {
    thread_registry& threads;
    scheduler& scheduling;
    wait_room& room;
    /// Null unless the runtime is traced.
    recorder* trace;
    const worker_inventory& workers;
    coherence& values;
    failure_log& failures;
    admission& memory;
    handle_factory& handles;
    subtask_registry& scopes;
    subtasks& nested;
    node_builder& builder;
    calls& forks;
  };
  executor(const collaborators& with, const settings& wanted);

  /// Lets a linked node start as soon as its predecessors allow.
  task launch(linked_node linked) { return launch(with_.threads.mine(), linked); }
  task launch(thread_state& me, linked_node linked);
  /// Launches a node without predecessors that the caller will run itself.
  task launch_in_hand(thread_state& me, node& fresh);
  [[nodiscard]] task task_of(task_ref linked) const {
    return door::make<task>(with_.threads.serial(), linked.block, linked.generation);
  }

  /// Runs a CPU task that is built but neither linked nor launched, and whose data nothing else is using.
  /// Returns true if the caller still holds the node, and may run it again. Otherwise it took more than a
  /// call of its body, and the node ends as any other.
  [[nodiscard]] bool run_again(thread_state& me, node& task);

  /// Hands back a ready node that its gate, or admission, has kept.
  void readmit(node& task) override;
  /// Ends an operation whose `start` returned false, or a node that its gate has kept from finishing. It
  /// fails if there is a reason.
  void complete(node& operation, const failure_ptr& why = nullptr);
  /// The same two, for callers that a node's callback may reach again. Beyond some depth of such calls on one
  /// thread, the node waits for the outermost to return.
  void readmit_soon(node& task);
  void complete_soon(node& operation) {
    operation.executed = true;
    readmit_soon(operation);
  }

  /// A task whose body has waited, or has left subtasks, takes until they are over.
  void learn_time(node& task, clock::time_point began);

  /// Has a task fail where it would have started. It is behind an operation that the caller has yet to end.
  void skip(node& blocked, const failure_ptr& why);
  void fail(node& task, const failure_ptr& why) override;
  void resume(thread_state& me, node_list waiting) override;

  [[nodiscard]] cancellation& cancellations() { return cancellations_; }

 private:
  class completion;

  node* run_on_cpu(thread_state& me, node& task) override;
  node& adopt(thread_state& me, outcome& call) override;
  failure_ptr veto(node& task) override;
  failure_ptr bind_copies(node& task, memory_id device) override;
  void issued(thread_state& me, node& task) override;
  void executed(thread_state& me, node& task, nanoseconds took) override;
  void decline(thread_state& me, node& task) override;

  void count_launch(thread_state& me, node& fresh);
  /// Routes a node that has lost a blocker, and finishes all that this ends.
  void let_go(thread_state& me, node& task, readiness state);
  /// Runs a task whose data may not be ready. Returns false if it now waits for a write-back, or for memory.
  [[nodiscard]] bool run_with_care(thread_state& me, node& task, holder who);
  void call_on_cpu(thread_state& me, node& task, bool meters = false);
  void call_and_check(thread_state& me, node& task);
  void send_hint(thread_state& me, node& hint);

  const collaborators with_;
  const bool checks_;
  const bool shuffles_;
  /// Every task reads its flag, and only cancelling writes it.
  cancellation cancellations_;
  alignas(cache_line) exclusion commuters_;
};

}  // namespace sidus::detail
