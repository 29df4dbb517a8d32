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

#include <cstdint>
#include <optional>

#include "exec/subtask_registry.hpp"

namespace sidus::detail {

struct graph_parts;
class graph_planner;
class task_submitter;

/// Thread-safe.
class subtasks {
 public:
  subtasks(subtask_registry& scopes, const graph_parts& parts, graph_planner& plans, task_submitter& ordinary)
      : scopes_(scopes), parts_(parts), plans_(plans), submitter_(ordinary) {}

  /// Submits a task for the body that this thread is in. Returns nothing, having left the closure alone, if
  /// it is to be an ordinary task.
  [[nodiscard]] std::optional<task> submit(const submission& wanted, std::uint8_t processors);
  /// Whether this thread is in a body whose subtasks would have the handle from their parent.
  [[nodiscard]] bool is_own_data(data& target);
  /// For the holder of a node that is marked as `nests`, once its work is over. Returns false if it now waits
  /// for its subtasks, and is no longer the caller's.
  [[nodiscard]] bool may_finish(node& task);

 private:
  class linker;

  subtask_registry& scopes_;
  const graph_parts& parts_;
  graph_planner& plans_;
  task_submitter& submitter_;
};

}  // namespace sidus::detail
