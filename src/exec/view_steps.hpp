#pragma once

// The nodes that change the standing of a view. Each names two sides: a parent and then its children, or the
// children of a view that the value leaves and then those of one that it enters.

#include <optional>

#include "exec/step_placement.hpp"
#include "plan/plan_sink.hpp"

namespace sidus::detail {

/// For a step that has `before`.
[[nodiscard]] linked_node link_view_step(const graph_parts& parts, const plan_step& step, next_user wanted);

/// How a node that changes views finds one of its handles.
struct view_membership {
  /// Stands for the view: its last child.
  const data* view;
  partition_state::standing state;
  bool is_parent;
};
/// Nothing unless the blocked node changes the standing of a view. `index` is that of one of its accesses.
[[nodiscard]] SIDUS_INTERNAL std::optional<view_membership> membership_before(node& blocked,
                                                                              std::size_t index);

}  // namespace sidus::detail
