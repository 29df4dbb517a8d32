#pragma once

// Which elements of a handle have a value, when only some of its children were written. The caller has the
// planner's lock.

#include "plan/handle_plan.hpp"

namespace sidus::detail {

/// Whether some of the handle's elements have a value, but not all.
[[nodiscard]] inline bool has_holes(const data& target) {
  return !target.has_value && target.plan && !target.plan->holes.empty();
}

/// Tells the children of a view that is being opened which of their elements have a value.
void hand_down_holes(const partition_state& view);
/// Tells the parent the same, when the view gives the value back.
void hand_up_holes(const partition_state& view);

}  // namespace sidus::detail
