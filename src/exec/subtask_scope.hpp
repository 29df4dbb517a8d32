#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "data/data.hpp"
#include "graph/operation.hpp"

namespace sidus::detail {

struct admission_queue;

/// Besides the serials of partitions: no view at all, and the whole handle as the target of a reduction.
inline constexpr std::uint64_t no_view = 0, whole_view = ~std::uint64_t{0};

/// Which elements an alias stands for. The part itself may end before the alias does.
struct aliased_part final : attachment {
  explicit aliased_part(const data& part) : root(part.root), offset(part.offset) {}
  void before_release(data& /*target*/) noexcept override {}

  const data* root;
  std::size_t offset;
};

/// What is known of one body and its subtasks. subtasks.hpp has the overview.
struct subtask_scope : std::enable_shared_from_this<subtask_scope> {
  struct alias {
    data* handle;
    bool is_written;
  };
  /// One of the parent's handles.
  struct own_data {
    bool is_writable = false;
    /// Whether the parent has it from a parent of its own.
    bool is_inherited = false;
    bool is_adopted = false;
    /// Whether a subtask has taken a place in the handle's own order, as later ones then must.
    bool is_left = false;
    task_ref writer;
    std::vector<task_ref> readers;
    /// By the part that each stands for, or by the handle itself for a reduction.
    std::map<const data*, alias> aliases;
    /// The view that they all belong to.
    std::uint64_t view = no_view;
  };

  subtask_scope(node& running, bool in_call)
      : parent(running), parent_ref(ref_to(running)), is_calls(in_call) {}

  void note_independent(task_ref task) {
    // A body that submits a long loop forgets the tasks that have ended.
    if (independent.size() >= forget_at) {
      std::erase_if(independent, is_done);
      forget_at = std::max(forget_at, 2 * independent.size());
    }
    independent.insert(task);
  }

  node& parent;
  const task_ref parent_ref;
  /// The body is a call on `parent`'s stack, and waits for its children before it returns.
  const bool is_calls;

  // These belong to the body's thread, and then to the parent's holder.
  std::unordered_map<data*, own_data> own;
  /// Those of them that are aliases, which the body knows by the parts that they stand for.
  std::vector<data*> own_aliases;
  /// Whether the parent or an ancestor commutes.
  bool commutes = false;
  /// Tasks that did not wait for the parent's end when the body met them. Their subtasks may since.
  std::set<task_ref> independent;
  std::size_t forget_at = 1024;
  /// Whether the body has submitted a task that may not be one of them.
  bool has_dependent_task = false;
  /// Tasks that do not wait for the parent's end, for as long as `subtask_registry::outside_links` equals
  /// `checked_at`.
  std::set<task_ref> checked;
  std::uint64_t checked_at = 0;
  /// Whether an ancestor may wait for the parent, so that no subtask may wait for a task outside.
  bool is_awaited = false;
  /// A subtask that may do so, and thereby keeps the body from waiting; or empty.
  std::optional<std::string> outward_subtask;
  std::vector<linked_node> unlaunched;
  /// A failure of the parent's data that a destructor came upon.
  std::exception_ptr unheard;
  /// When the body began, if placement is to learn how long it and its subtasks take.
  std::optional<clock::time_point> timed_since;
  /// For a call: its children, but for some that have ended.
  std::vector<task_ref> children;
  std::shared_ptr<admission_queue> queue;

  // Under the lock of `subtask_registry`.
  /// The unfinished subtasks, and one more until they have all been launched.
  std::size_t pending = 1;
  /// Whether the parent's work is over. The holder of the parent may read it without the lock.
  bool has_launched = false;
  /// Whether the body has spawned a child or has waited.
  bool may_wait = false;
  failure_ptr failure;
  /// Those of its subtasks, but for cancellations and for some that the program has heard of.
  std::vector<failure_ptr> subtask_failures;
};

}  // namespace sidus::detail
