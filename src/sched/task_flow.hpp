#pragma once

#include "graph/failure.hpp"
#include "graph/node.hpp"
#include "sched/thread_registry.hpp"

namespace sidus::detail {

/// The hook through which workers and devices hand nodes back to the runtime. The caller holds the node.
class task_flow {
 public:
  /// Runs a task and finishes it. Returns a successor that the worker should run next, if any.
  [[nodiscard]] virtual node* run_on_cpu(thread_state& me, node& task) = 0;

  /// Makes a node, ready and in the caller's hands, for a call that this worker has stolen.
  [[nodiscard]] virtual node& adopt(thread_state& me, outcome& call) = 0;

  /// The task is about to start. Returns why it must not, if so.
  [[nodiscard]] virtual failure_ptr veto(node& task) = 0;
  /// Gives a slow-path task the device's private copy for each of its reductions. Returns why it could not.
  [[nodiscard]] virtual failure_ptr bind_copies(node& task, memory_id device) = 0;
  /// The task's work is in a stream of its place, so its successors may follow it there.
  virtual void issued(thread_state& me, node& task) = 0;
  /// The task's work on a device is over. `took` is how long it ran, or negative if that is not known.
  virtual void executed(thread_state& me, node& task, nanoseconds took) = 0;
  /// The device cannot run a task that another place can.
  virtual void decline(thread_state& me, node& task) = 0;
  /// Routes a ready node again, after it was kept back.
  virtual void readmit(node& task) = 0;
  /// The write-back that these nodes waited for has landed.
  virtual void resume(thread_state& me, node_list waiting) = 0;
  /// Fails the task and the values that it writes.
  virtual void fail(node& task, const failure_ptr& why) = 0;

 protected:
  ~task_flow() = default;
};

inline constexpr nanoseconds not_timed{-1};

}  // namespace sidus::detail
