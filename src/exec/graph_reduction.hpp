#pragma once

// An open reduction, as the graph's sink keeps it.
//
// A contribution that only one device can run needs no private copy if the handle has no value. The handle
// gets the identity on that device, and the contributions work *in place*. They are ordered as commuters are,
// and the device keeps them apart. Nothing is allocated, and nothing is folded.
//
// Every other contribution goes to a `reduction_group`, whose total is folded into what those leave.

#include <memory>
#include <optional>
#include <vector>

#include "exec/reduction_group.hpp"

namespace sidus::detail {

/// The nodes that its functions link are left in `linked`.
class graph_reduction final : public open_reduction {
 public:
  graph_reduction(const graph_parts& parts, data& target, const reduction_rule& rule)
      : parts_(parts), target_(target), rule_(rule.shared_from_this()) {}

  [[nodiscard]] const reduction_rule& rule() const override { return *rule_; }
  [[nodiscard]] node_access next_contribution() override;
  /// The same for one that may run in these places.
  [[nodiscard]] node_access next_contribution(place_set places, std::vector<linked_node>& linked);
  /// After that contribution is linked.
  void note_contribution(std::vector<linked_node>& linked) {
    if (copies_) copies_->fold_complete_pairs(linked);
  }
  void close(next_user wanted, std::vector<linked_node>& linked);

 private:
  [[nodiscard]] bool may_start_in_place(memory_id device) const;

  const graph_parts& parts_;
  data& target_;
  const std::shared_ptr<const reduction_rule> rule_;
  /// The device that works in place, and the node that has given the handle the identity there.
  std::optional<memory_id> in_place_on_;
  task_ref start_;
  std::unique_ptr<reduction_group> copies_;
};

}  // namespace sidus::detail
