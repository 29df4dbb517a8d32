#pragma once

// Puts the tasks that a C++ body submits on the body's own data before the body's successors, as calls would
// be.
//
// Such a task is a *subtask* of its parent. Its accesses to the parent's data are loose: they take no place
// in the handles' order, since the parent holds the turn. The parent's *scope* orders them among themselves,
// with the graph's usual rule. Subtasks start when the parent's work is over, and the parent finishes when
// they all have. A parent that is itself a subtask, and that nothing follows, hands its subtasks to its own
// parent and finishes at once, so an iteration that submits its next step needs no memory for its length.
//
// The planner's state of a handle is that of the latest submission, not that of the parent. So a subtask that
// names a part of the parent's data, or reduces into it, gets an *alias*: a private handle over the same host
// memory, which is opened and closed by subtasks of its own.
//
// A subtask's other accesses take their usual place, at the end of the order. If that is behind a task that
// waits for the parent, the two would wait for each other. The scope then *adopts* the handle as if the
// parent had named it, provided that nothing else can touch it before the parent ends. Failing that, the task
// is an ordinary one if that still puts it next on the parent's data, and is refused otherwise.
//
// A parent that commutes keeps the other commuters out until it ends, and no edge shows who waits for that.
// So any unfinished task but its own subtasks counts as one that waits for it, and so does any commuter.

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include <sidus/task.hpp>

#include "exec/admission.hpp"
#include "graph/failure.hpp"
#include "graph/operation.hpp"
#include "sched/running_task.hpp"

namespace sidus::detail {

/// Thread-safe.
class subtasks {
 public:
  explicit subtasks(engine& runtime) : runtime_(runtime) {}

  /// Submits a task for the body that this thread is in. Returns nothing, having left the closure alone, if
  /// it is to be an ordinary task.
  [[nodiscard]] std::optional<task> submit(running_task& body, const submission& wanted,
                                           std::uint8_t processors);
  /// Whether this thread is in a body whose subtasks would have the handle from their parent.
  [[nodiscard]] bool is_own_data(data& target);
  /// Null unless this thread is in a body that may have subtasks.
  [[nodiscard]] std::shared_ptr<admission_queue> queue_of_running_body();

  // For the holder of a node that is marked as `nests`.

  [[nodiscard]] bool is_parent(node& task);
  void note_failure(node& task, const failure_ptr& why);
  /// The node's work is over. Returns false if it now waits for its subtasks, and is no longer the caller's.
  [[nodiscard]] bool may_finish(node& task);
  /// The node has finished. Returns its parent if that was waiting for it alone, and is now the caller's.
  [[nodiscard]] node* finish(node& task);

 private:
  class linker;
  using scope_ptr = std::shared_ptr<subtask_scope>;

  /// Null if the body can have no subtasks.
  [[nodiscard]] subtask_scope* scope_of(running_task& body);
  /// Whether any of these may wait for the scope's parent, or is an ancestor of it.
  [[nodiscard]] bool depends_on_parent(subtask_scope& scope, std::span<const task_ref> earlier);
  /// Does nothing if the parent has to stay. The caller has the lock.
  void hand_to_grandparent(subtask_scope& scope);

  engine& runtime_;
  /// Held from the search for a cycle to the link of a subtask that may wait for tasks outside its scope. It
  /// comes before all other locks, and is recursive since linking runs the closure's constructor.
  std::recursive_mutex outside_lock_;
  /// Counts those links. Only they can make a task that exists wait for more than it did.
  std::atomic<std::uint64_t> outside_links_{0};
  /// No handle is locked under it.
  std::mutex lock_;
  std::unordered_map<const node*, scope_ptr> by_parent_;
  std::unordered_map<const node*, scope_ptr> by_subtask_;
};

}  // namespace sidus::detail
