#pragma once

// Consecutive contributions to one handle, and their private copies.
//
// In any order, each CPU worker and each device has a copy, which it makes when it first needs one. A
// contribution is ordered as a reader of the group's token, and is bound to a copy only where it runs. The
// node that closes the group writes the token; when its turn comes, it submits a tree of folds over the
// copies that exist, waits for them, and then folds the last into the handle.
//
// If the budget has no room for all those copies, there are fewer, and each has a token of its own. A
// contribution writes one of these tokens, and so takes turns on that copy with the others that do.
//
// Under a coded rule, the contributions also wait for the handle's earlier users. C programs count on that,
// and the copies are made in the likeness of what those leave.
//
// In a fixed order, each contribution writes a copy of its own, and the tree grows as they are submitted.

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <sidus/reduction.hpp>
#include <sidus/task.hpp>

#include "base/diagnostics.hpp"
#include "data/data.hpp"
#include "data/pager.hpp"
#include "exec/admission.hpp"
#include "graph/operation.hpp"

namespace sidus::detail {

/// A reduction whose functions are bodies, which may run on devices. A contribution whose copy is written but
/// not read starts that copy itself.
struct coded_rule : reduction_rule {
  coded_rule() : reduction_rule(fold_order::any) {}

  /// `line` is null on the host.
  virtual void start_on(stream* line, data& copy, const binding& at) const = 0;
  virtual void fold_on(stream* line, data& into, data& from, const binding* const* at) const = 0;
  /// Gives `into` the value of `from`. Returns false, having done nothing, if it has no way to there.
  [[nodiscard]] virtual bool copy_on(stream* line, data& into, data& from,
                                     const binding* const* at) const = 0;

  /// The kinds of processor that each has a body for, and the streams that they may use.
  std::uint8_t starts_on = 0;
  std::uint8_t folds_on = 0;
  node::device_notes streams;

 private:
  void start(void* /*elements*/, std::size_t /*count*/) const final { fatal("a coded rule has no elements"); }
  void fold(void* /*into*/, const void* /*from*/, std::size_t /*count*/) const final { start(nullptr, 0); }
};

class reduction_group {
 public:
  reduction_group(engine& runtime, data& target, const reduction_rule& rule);
  ~reduction_group();
  reduction_group(const reduction_group&) = delete;
  reduction_group& operator=(const reduction_group&) = delete;

  [[nodiscard]] const reduction_rule& rule() const { return *rule_; }
  [[nodiscard]] bool is_fixed() const { return rule_->order == fold_order::fixed; }

  // For the planner. The nodes that these link are left in `linked`.

  /// What the next contribution names in place of the handle.
  [[nodiscard]] node_access next_contribution();
  /// After that contribution is linked.
  void fold_complete_pairs(std::vector<linked_node>& linked);
  static void close(std::unique_ptr<reduction_group> group, data& target, std::vector<linked_node>& linked);

  // For whoever holds a contribution.

  /// Points the task's reductions at the copies of a worker, or of a device after the last of those. One more
  /// slot is for a task that runs without a worker. Throws if a copy cannot be given its first value.
  static void bind(node& task, std::size_t slot, processor kind, holder who);
  /// Notes that a contribution is missing.
  void fail(data& copy, const failure_ptr& why);

  // For a caller that uses the handle out of its order, and keeps the nodes concerned blocked meanwhile.

  /// Null unless the node closes a group.
  [[nodiscard]] static reduction_group* closed_by(node& blocked);
  [[nodiscard]] bool can_fold_early() const { return coded_ != nullptr; }
  /// Whether a finished contribution has yet to be folded.
  [[nodiscard]] bool has_subtotal() const;
  /// Folds the finished contributions into the handle now, and returns the task that ends that. `closing` is
  /// the handle's next user. It later adds the other contributions to what it finds, so the handle must have
  /// a value by then.
  [[nodiscard]] static task fold_early(node& closing);

 private:
  struct fold_job;
  friend task submit_fold(engine& runtime, data& into, data& from, const reduction_rule& rule,
                          std::source_location where);

  void follow_earlier_users(data& target);
  [[nodiscard]] data& make_token(const data& target);
  [[nodiscard]] data& make_copy(const data& like);
  /// The copy that a contribution is to use, on the worker that has this slot.
  [[nodiscard]] data& copy_for(data& named, std::size_t slot);
  void link_fold(data& into, data& from, std::vector<linked_node>& linked);
  /// Returns the copy that will hold the total, or the token if that has failed or is folded already.
  [[nodiscard]] data& fold_all();

  engine& runtime_;
  const std::shared_ptr<const reduction_rule> rule_;
  const coded_rule* const coded_;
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
  failure_ptr failure_;
};

/// Throws `error` if no private copy of the handle can be made.
void check_reducible(const data& target, std::source_location where);

/// Folds a packed handle into another, which need not have a value.
task submit_fold(engine& runtime, data& into, data& from, const reduction_rule& rule,
                 std::source_location where);

}  // namespace sidus::detail
