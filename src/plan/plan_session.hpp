#pragma once

// One turn with the planner's lock: the state machines of views and groups.

#include <mutex>
#include <vector>

#include "plan/planner.hpp"

namespace sidus::detail {

class planner::session {
 public:
  explicit session(planner& plans) : plans_(plans), held_(plans.lock_) {}
  /// Drops the lock, and launches what was linked.
  ~session();
  session(const session&) = delete;
  session& operator=(const session&) = delete;

  /// Keeps plain submissions off the handle, at least until the end of the session.
  void mark(data& target);
  /// Marks a handle that `user` names, and throws if it is an orphan.
  void admit(data& target, std::string_view user, std::source_location where);

  /// Links what must come before an access, after which the handle's `has_value` is what that would find.
  /// Only for a pure write does it change any value.
  void clear_way(data& target, mode how, const reduction_rule* rule = nullptr);
  [[nodiscard]] static bool is_patchy(const data& target) {
    return !target.has_value && target.plan && !target.plan->holes.empty();
  }
  /// As `planner::is_busy`.
  [[nodiscard]] static bool is_busy(data& target, bool writes);
  /// Comes next, and returns what the node should name.
  [[nodiscard]] node_access enter(data& target, mode how, const reduction_rule* rule);
  void retire(partition_state& view);
  void dissolve(data& target);

  [[nodiscard]] static handle_plan& plan_of(data& target);
  [[nodiscard]] std::vector<linked_node>& linked() { return linked_; }

 private:
  /// Opens the views above the handle.
  void expose(data& target, bool writes);
  /// Ends what conflicts with a plain access to the handle itself, apart from one view.
  void make_way(data& target, mode how, const partition_state* spared = nullptr);
  void close_groups(data& target, bool writes);
  void open(partition_state& view, bool writes);
  /// Gives the parent the value. For a reader the view stays open, and for a pure writer nothing is fetched.
  void give_back(partition_state& view, mode how);
  /// Carry the knowledge of which elements have a value to the children, and back.
  static void hand_down_holes(const partition_state& view);
  static void hand_up_holes(const partition_state& view);
  /// A node that is ordered by these modes, and does nothing.
  void join(data& target, mode how, const partition_state* view = nullptr, mode for_children = mode::write);
  template <class Operation>
  void add(Operation operation, const std::vector<use>& uses);

  planner& plans_;
  std::unique_lock<std::mutex> held_;
  std::vector<linked_node> linked_;
};

}  // namespace sidus::detail
