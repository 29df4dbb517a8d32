#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "exec/subtask_scope.hpp"
#include "sched/running_task.hpp"
#include "sched/thread_registry.hpp"

namespace sidus::detail {

/// Which nodes have subtasks, and whose subtask each is. Thread-safe.
class subtask_registry {
 public:
  using scope_ptr = std::shared_ptr<subtask_scope>;

  subtask_registry(const engine* owner, thread_registry& threads) : owner_(owner), threads_(threads) {}

  /// Null unless this thread is in a body that may have subtasks. One without data has only children.
  [[nodiscard]] subtask_scope* scope_of_running_body(bool for_child = false);
  [[nodiscard]] std::shared_ptr<admission_queue> queue_of_running_body();

  // For the thread of a scope's body.

  /// Makes a node that is linked, and not yet launched, a subtask.
  void add(subtask_scope& scope, node& linked);
  void note_may_wait(subtask_scope& scope);
  /// Whether each of these is a subtask of the scope, or has ended.
  [[nodiscard]] bool are_inside(const subtask_scope& scope, std::span<const task_ref> tasks);
  /// Whether any of these may wait for the scope's parent, or is an ancestor of it.
  [[nodiscard]] bool depends_on_parent(subtask_scope& scope, std::span<const task_ref> earlier);
  /// The parent and all that waits for it, each with the number of its edges from the others. Nothing if
  /// other scopes take part.
  [[nodiscard]] std::unordered_map<node*, std::uint64_t> count_descendants(const subtask_scope& scope);

  /// A failure among the scope's subtasks, or theirs, that the program has not heard of; or null.
  [[nodiscard]] failure_ptr unheard_failure(subtask_scope& scope);

  // For the holder of a node that is marked as `nests`.

  /// Null if it has no subtasks.
  [[nodiscard]] scope_ptr scope_of_parent(node& task);
  void note_failure(node& task, const failure_ptr& why);
  /// The parent's work is over. Gives the unlaunched subtasks to its own parent, unless the parent has to
  /// stay.
  void hand_to_grandparent(subtask_scope& scope);
  /// They have all been launched. Returns true if they have all finished too.
  [[nodiscard]] bool note_launched(subtask_scope& scope);
  void forget_parent(node& task);
  /// The node has finished. Returns its parent if that was waiting for it alone, and is now the caller's.
  [[nodiscard]] node* finish(node& task);

  /// Held from the search for a cycle to the link of a subtask that may wait for tasks outside its scope. It
  /// comes before all other locks, and is recursive since linking runs the closure's constructor.
  std::recursive_mutex outside_lock;
  /// Counts those links. Only they can make a task that exists wait for more than it did.
  std::atomic<std::uint64_t> outside_links{0};

 private:
  const engine* const owner_;
  thread_registry& threads_;
  /// No handle is locked under it.
  std::mutex lock_;
  std::unordered_map<const node*, scope_ptr> by_parent_;
  std::unordered_map<const node*, scope_ptr> by_subtask_;
};

}  // namespace sidus::detail
