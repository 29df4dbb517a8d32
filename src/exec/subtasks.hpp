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
// A task that a body spawns is a *child*: a subtask that has no other accesses but to handles that the body
// has made, and so never waits for a task outside. One that names none of the parent's data starts at once.
// When the body waits, its subtasks start as if it had returned, and it gets its data back once they are
// over.
//
// A parent that commutes keeps the other commuters out until it ends, and no edge shows who waits for that.
// So any unfinished task but its own subtasks counts as one that waits for it, and so does any commuter.

#include <cstdint>
#include <optional>

#include "exec/subtask_registry.hpp"

namespace sidus::detail {

struct graph_parts;
class graph_planner;
class program_waits;
class task_submitter;

/// Thread-safe.
class subtasks {
 public:
  subtasks(subtask_registry& scopes, const graph_parts& parts, graph_planner& plans, task_submitter& ordinary,
           program_waits& waits)
      : scopes_(scopes), parts_(parts), plans_(plans), submitter_(ordinary), waits_(waits) {}

  /// Submits a task for the body that this thread is in. Returns nothing, having left the closure alone, if
  /// it is to be an ordinary task.
  [[nodiscard]] std::optional<task> submit(const submission& wanted, std::uint8_t processors);
  /// Whether this thread is in a body whose subtasks would have the handle from their parent.
  [[nodiscard]] bool is_own_data(data& target);
  /// For the holder of a node that is marked as `nests`, once its work is over. Returns false if it now waits
  /// for its subtasks, and is no longer the caller's.
  [[nodiscard]] bool may_finish(node& task);

  // For the thread of a body that may wait.

  /// Whether the body has made the handle or its root, and no ordinary task has named any part of that.
  [[nodiscard]] static bool has_made(running_task& body, data& target);
  task launch_as_child(linked_node linked);
  /// Runs the subtasks that were to start when the body returned. Throws `error` if the body may not wait for
  /// them, and `task_error` if they leave its data failed.
  void run_pending(running_task& body, std::source_location where);
  /// The same, before a wait for a task. Returns false unless that is the body's subtask, or has ended.
  [[nodiscard]] bool prepare_wait(running_task& body, task_ref awaited, std::source_location where);
  /// The same, before the end of a handle. Returns false unless the body may wait for that.
  [[nodiscard]] bool prepare_end(running_task& body, data& target) noexcept;
  /// Comes when a call has returned.
  /// Returns a failure of theirs that the program has not heard of, or null.
  [[nodiscard]] failure_ptr wait_for_all_children(running_task& call);

 private:
  class linker;

  subtask_registry& scopes_;
  const graph_parts& parts_;
  graph_planner& plans_;
  task_submitter& submitter_;
  program_waits& waits_;
};

}  // namespace sidus::detail
