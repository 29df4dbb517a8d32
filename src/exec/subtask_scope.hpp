#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <set>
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

  explicit subtask_scope(node& running) : parent(running), parent_ref(ref_to(running)) {}

  node& parent;
  const task_ref parent_ref;

  // These belong to the body's thread, and then to the parent's holder.
  std::unordered_map<data*, own_data> own;
  /// Those of them that are aliases, which the body knows by the parts that they stand for.
  std::vector<data*> own_aliases;
  /// Whether the parent or an ancestor commutes.
  bool commutes = false;
  /// Tasks that did not wait for the parent's end when the body met them. Their subtasks may since.
  std::set<task_ref> independent;
  /// Whether the body has submitted a task that may not be one of them.
  bool has_dependent_task = false;
  /// Tasks that do not wait for the parent's end, for as long as `subtask_registry::outside_links` equals
  /// `checked_at`.
  std::set<task_ref> checked;
  std::uint64_t checked_at = 0;
  std::vector<linked_node> unlaunched;
  bool has_launched = false;
  std::shared_ptr<admission_queue> queue;

  // Under the lock of `subtask_registry`.
  /// The unfinished subtasks, and one more until they have all been launched.
  std::size_t pending = 1;
  failure_ptr failure;
};

}  // namespace sidus::detail
