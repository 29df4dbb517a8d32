#pragma once

// Consecutive contributions to one handle, and their private copies.
//
// In any order, each CPU worker and each device has a copy, which it makes when it first needs one. A
// contribution is ordered as a reader of the group's token, and is bound to a copy only where it runs. The
// node that closes the group writes the token; when its turn comes, it submits a tree of folds over the
// copies that exist, waits for them, and then folds the last into the handle. If there is only one copy, on a
// device, that node is issued behind the contributions instead.
//
// If the budget has no room for all those copies, there are fewer, and each has a token of its own. A
// contribution writes one of these tokens, and so takes turns on that copy with the others that do.
//
// Under a C program's rule, the contributions also wait for the handle's earlier users. C programs count on
// that, and the copies are made in the likeness of what those leave.
//
// In a fixed order, each contribution writes a copy of its own, and the tree grows as they are submitted.

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <sidus/reduction.hpp>
#include <sidus/task.hpp>

#include "data/pager.hpp"
#include "exec/step_placement.hpp"
#include "graph/operation.hpp"
#include "plan/handle_plan.hpp"

namespace sidus::detail {

class SIDUS_INTERNAL reduction_group final : public open_reduction {
 public:
  /// In any order, the contributions wait for the `earlier` nodes.
  reduction_group(const graph_parts& parts, data& target, const reduction_rule& rule,
                  std::span<const task_ref> earlier = {});
  ~reduction_group() override;
  reduction_group(const reduction_group&) = delete;
  reduction_group& operator=(const reduction_group&) = delete;

  [[nodiscard]] const reduction_rule& rule() const override { return *rule_; }
  [[nodiscard]] bool is_fixed() const { return rule_->order == fold_order::fixed; }

  // For the planner. The nodes that these link are left in `linked`.

  [[nodiscard]] node_access next_contribution() override;
  /// After that contribution is linked.
  void fold_complete_pairs(std::vector<linked_node>& linked);
  static void close(std::unique_ptr<reduction_group> group, data& target, next_user wanted,
                    std::vector<linked_node>& linked);

  // For whoever holds a contribution.

  /// Points the task's reductions at the copies of a worker, or of a device after the last of those. One more
  /// slot is for a task that runs without a worker. Throws if a copy cannot be given its first value.
  static void bind(node& task, std::size_t slot, processor kind, holder who);
  /// Bracket a wait by the contribution's body, during which others on its worker need another copy.
  static void vacate(node& task, std::size_t slot);
  static void reoccupy(node& task, std::size_t slot);
  /// Notes that a contribution is missing.
  void fail(data& copy, const failure_ptr& why);

  // For a caller that uses the handle out of its order, and keeps the nodes concerned blocked meanwhile.

  /// Null unless the node closes a group.
  [[nodiscard]] static reduction_group* closed_by(node& blocked);
  [[nodiscard]] bool can_fold_early() const { return rule_->starts_in_tasks; }
  /// Whether a finished contribution has yet to be folded.
  [[nodiscard]] bool has_subtotal() const;
  /// Folds the finished contributions into the handle now, and returns the task that ends that. `closing` is
  /// the handle's next user. It later adds the other contributions to what it finds, so the handle must have
  /// a value by then.
  [[nodiscard]] static task fold_early(node& closing);

 private:
  struct closing_gate;

  [[nodiscard]] data& make_token(const data& target);
  [[nodiscard]] data& make_copy(const data& like);
  /// The copy that a contribution is to use, on the worker that has this slot.
  [[nodiscard]] data& copy_for(data& named, std::size_t slot);
  /// Folds one copy into another, and ends it.
  void absorb(data& into, data& from, std::vector<linked_node>& linked);
  /// Folds all the copies into `total_`.
  void link_tree(std::vector<linked_node>& linked);
  /// Null unless one copy has every contribution. They are all issued or finished.
  [[nodiscard]] data* only_copy();
  /// Returns the copy that will hold the total, or the token if that has failed or is folded already.
  [[nodiscard]] data& fold_all();

  const graph_parts& parts_;
  const std::shared_ptr<const reduction_rule> rule_;
  data& token_;
  admission::copy_allowance allowed_{};
  /// The tokens of the copies, if those are fewer than the workers.
  std::vector<data*> turns_;
  std::size_t contributions_ = 0;
  /// One for each slot, or a stack of subtotals with the height of each.
  std::vector<data*> copies_;
  std::vector<unsigned> heights_;
  data* total_ = nullptr;
  /// The token's first writer, until it is given to the planner to launch.
  std::optional<linked_node> opening_;
  std::mutex lock_;
  /// Copies that have no slot, since they were made while a body waited.
  std::vector<data*> spare_copies_;
  failure_ptr failure_;
};

}  // namespace sidus::detail
