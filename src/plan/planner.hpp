#pragma once

// Links the nodes that the graph's one rule, writers against readers, does not cover, by putting others
// before them.
//
// Commuters are ordered as readers, with a node that orders as a writer on either side of them. Reducers are
// closed by a fold (reduction_group.hpp). A partition is closed, open for reading, or open for writing, in
// which case the value is its children's and the parent's other views are closed. Children lie in the
// parent's host buffer, so a change of view only has to bring the value home and tell the other side that it
// is there.
//
// All of this is decided at submission, under one lock. A handle is marked as planned meanwhile, and for as
// long as it has any of these, so that plain submissions come here too. Nodes are launched after the lock is
// dropped, since that may run the user's code.

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "graph/operation.hpp"
#include "plan/partition_state.hpp"
#include "plan/reduction_group.hpp"

namespace sidus::detail {

/// Views in no order. Each keeps its index in the member `Index`, so that removing it needs no search.
template <std::size_t partition_state::*Index>
class view_set {
 public:
  void insert(partition_state& view) {
    view.*Index = views_.size();
    views_.push_back(&view);
  }
  void erase(partition_state& view) {
    views_.back()->*Index = view.*Index;
    views_[view.*Index] = views_.back();
    views_.pop_back();
  }

  [[nodiscard]] bool empty() const { return views_.empty(); }
  [[nodiscard]] std::size_t size() const { return views_.size(); }
  [[nodiscard]] partition_state& operator[](std::size_t index) const { return *views_[index]; }
  [[nodiscard]] partition_state& back() const { return *views_.back(); }
  [[nodiscard]] auto begin() const { return views_.begin(); }
  [[nodiscard]] auto end() const { return views_.end(); }

 private:
  std::vector<partition_state*> views_;
};

struct handle_plan {
  partition_state* member_of = nullptr;
  /// It was a child, and its view is retired.
  bool orphaned = false;
  bool commuting = false;
  std::unique_ptr<reduction_group> reducing;
  view_set<&partition_state::index_in_views> views;
  /// Those that are not closed: one that is open for writing, or any number that are open for reading.
  view_set<&partition_state::index_in_open_views> open_views;
  /// If the handle lacks a value only in part, the disjoint parts that do. The rest is on the host, or has
  /// failed.
  std::vector<box> holes;
};

class planner {
 public:
  explicit planner(engine& runtime) : runtime_(runtime) {}

  /// Links a node that was built from `uses`, and returns its hold. Throws `error` for a misuse, having at
  /// most switched views.
  [[nodiscard]] std::uint64_t link(node& fresh, std::span<const use> uses, std::span<const task_ref> after);
  /// Throws what that would.
  void check(std::span<const use> uses, const label& user);
  /// Links a node that only reads, unless there is no value.
  [[nodiscard]] std::optional<linked_node> link_hint(const submission& wanted, std::uint8_t processors);
  /// With `frees`, the buffers go too, unless they are borrowed or partitioned.
  void discard(data& target, std::source_location where, bool frees = false);
  /// Whether a node that is submitted now may read the handle.
  [[nodiscard]] bool has_value(data& target);
  /// Whether only some of its elements have one.
  [[nodiscard]] bool is_patchy(data& target);
  /// Whether an access would wait for an unfinished one, to the handle or to its family. It links nothing, so
  /// it does not see an open reduction.
  [[nodiscard]] bool is_busy(data& target, bool writes);
  /// The accesses that it would wait for, some of which may have finished.
  [[nodiscard]] std::vector<task_ref> pending_accesses(data& target, mode how);
  /// Links what a reader would have to wait for.
  void settle(data& target, std::source_location where);

  /// Unless the children alias the parent, the planner has nothing more to do with them.
  [[nodiscard]] partition_parts partition(data& parent, std::span<const cut> cuts, bool aliases,
                                          std::source_location where);
  /// Makes a view, whose children lie in the parent's host buffer, one of the parent's.
  void attach(partition_state& view, data& parent, std::source_location where);
  /// Gives the value back to the parent for good.
  void retire(partition_state& view);
  /// Ends the handles' views and groups, so that they can be released.
  void dissolve(std::span<data* const> targets);

  class session;

 private:
  struct entry {
    data* target;
    mode how;
    const reduction_rule* rule;
    /// What the node names in its place.
    node_access stand_in;
  };

  void check(session& turn, std::span<const use> uses, const label& user, bool is_task);
  void merge(std::span<const use> uses, const label& user);
  void check_overlaps(const label& user) const;
  [[nodiscard]] entry& entry_for(const use& named);

  engine& runtime_;
  std::mutex lock_;
  /// The distinct handles of the node that is being linked, by address.
  std::vector<entry> entries_;
  std::vector<data*> marked_;
};

}  // namespace sidus::detail
