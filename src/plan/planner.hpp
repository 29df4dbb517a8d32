#pragma once

// Decides what must come before an access that the graph's one rule, writers against readers, does not cover.
// It gives those steps to a sink, and links and runs nothing itself.
//
// Commuters are ordered as readers, with a fence that orders as a writer on either side of them. Reducers are
// closed by a fold. A partition is closed, open for reading, or open for writing, in which case the value is
// its children's and the parent's other views are closed. Children lie in the parent's host buffer, so on the
// host a change of view only has to tell the other side that the value is there.
//
// On a device each member has a buffer of its own. If the children tile their parent, a change of view is two
// steps. One gives the other side the value, wherever that is cheapest, after which both sides have it.
// Before either is written, a fence takes it from the other. Between two views that are written in turn, the
// value goes straight from children to children. Any other view, and a value with holes, goes through the
// host.
//
// All of this is decided at submission, under one lock. A handle is marked as planned meanwhile, and for as
// long as it has a view or an open group, so that plain submissions come here too.

#include <mutex>
#include <span>
#include <vector>

#include "plan/merged_uses.hpp"
#include "plan/plan_sink.hpp"

namespace sidus::detail {

/// What the planners of one runtime share: their lock, and lists that keep their capacity between turns.
struct planner_state {
  std::mutex lock;
  merged_uses uses;
  std::vector<data*> marked;
};

/// One turn with the lock. A function that is given a `label` or a site throws `error` for a misuse, having
/// at most switched views.
class SIDUS_INTERNAL planner {
 public:
  planner(planner_state& shared, plan_sink& sink) : shared_(shared), held_(shared.lock), sink_(sink) {}
  ~planner();
  planner(const planner&) = delete;
  planner& operator=(const planner&) = delete;

  /// Plans what comes before a node with these uses, and stores what the node is to name in `accesses`. The
  /// caller links the node within the turn. `is_task` only changes the wording of errors.
  void plan(std::span<const use> uses, const label& user, bool is_task, std::span<node_access> accesses);
  /// Throws the errors that `plan` would.
  void check(std::span<const use> uses, const label& user, bool is_task);

  /// Plans what comes before a reader, after which `has_value` and `has_holes` are what that would find.
  void make_readable(data& target);
  /// The same for a handle that the program names.
  void make_readable(data& target, const label& user);
  /// Whether a node that is submitted now may read the handle.
  [[nodiscard]] bool has_value(data& target);
  /// With `frees`, the buffers go too, unless they are borrowed or partitioned.
  void discard(data& target, std::source_location where, bool frees);

  /// Makes a view, whose children lie in the parent's host buffer, one of the parent's.
  void attach(partition_state& view, data& parent, std::source_location where);
  /// Gives the value back to the parent for good.
  void retire(partition_state& view);
  /// Ends the handle's views and groups, so that it can be released.
  void dissolve(data& target);

 private:
  /// Keeps plain submissions off the handle, at least until the end of the turn.
  void mark(data& target);
  /// Marks a handle that `user` names, and throws if it is an orphan.
  void mark_named(data& target, const label& user);
  /// Plans what must come before an access. Only for a pure write does that change any value.
  void clear_way(data& target, mode how, const reduction_rule* rule = nullptr);
  /// Follows `clear_way`, and returns what the node should name.
  [[nodiscard]] node_access enter(data& target, mode how, const reduction_rule* rule);
  /// Opens the views above the handle.
  void expose(data& target, bool writes);
  /// Ends what conflicts with a plain access to the handle itself, apart from one view.
  void make_way(data& target, mode how, const partition_state* spared = nullptr);
  void close_groups(data& target, bool writes);
  [[nodiscard]] bool copies_regions(const partition_state& view) const;
  /// Opens a view for writing in place of another that is, if the parent can be left out.
  [[nodiscard]] bool change_directly(partition_state& view);
  void open(partition_state& view, bool writes);
  /// Gives the parent the value. For a reader the view stays open, and for a pure writer nothing is fetched.
  void give_back(partition_state& view, mode how);
  /// The part of that for a view that is open for writing. It leaves the view open for reading, or closed.
  void gather_children(partition_state& view, mode how);
  void fence_as_writer(data& target);

  planner_state& shared_;
  const std::lock_guard<std::mutex> held_;
  plan_sink& sink_;
};

/// Throws `error` for a node that reads a handle before anything has written it.
[[noreturn]] void refuse_empty_value(const label& reader, bool is_task, const data& target);
/// Throws `error` if no private copy of the handle can be made.
SIDUS_INTERNAL void check_reducible(const data& target, std::source_location where);

}  // namespace sidus::detail
