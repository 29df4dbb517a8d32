#include "plan/holes.hpp"

#include <algorithm>

namespace sidus::detail {
namespace {

box whole_of(const data& target) {
  box all;
  std::copy_n(target.shape.extents(), target.shape.rank(), all.last.begin());
  return all;
}

/// Holes that cover everything are the same as no value at all.
void set_holes(data& target, std::vector<box> holes) {
  std::size_t bytes = 0;
  for (const box& hole : holes) {
    std::size_t covered = target.shape.element_bytes();
    for (std::size_t d = 0; d != target.shape.rank(); ++d) covered *= hole.last[d] - hole.first[d];
    bytes += covered;
  }
  target.has_value = holes.empty();
  target.plan->holes = bytes != target.bytes() ? std::move(holes) : std::vector<box>();
}

}  // namespace

void hand_down_holes(const partition_state& view) {
  const data& parent = *view.parent;
  for (data* child : view.children) {
    child->has_value = parent.has_value || has_holes(parent);
    child->plan->holes.clear();
  }
  if (!has_holes(parent) || view.is_opaque()) return;
  for (const box& hole : parent.plan->holes) {
    view.for_each_overlap(
        hole, [&](std::size_t child, const box& part) { view.children[child]->plan->holes.push_back(part); });
  }
  for (data* child : view.children) set_holes(*child, std::exchange(child->plan->holes, {}));
}

void hand_up_holes(const partition_state& view) {
  if (view.is_opaque()) {
    view.parent->plan->holes.clear();
    view.parent->has_value = std::ranges::any_of(view.children, [](data* each) { return each->has_value; });
    return;
  }
  std::vector<box> holes;
  for (std::size_t index = 0; index != view.children.size(); ++index) {
    const data& child = *view.children[index];
    if (child.has_value || child.bytes() == 0) continue;
    if (!has_holes(child)) holes.push_back(view.in_parent(index, whole_of(child)));
    for (const box& hole : child.plan->holes) holes.push_back(view.in_parent(index, hole));
  }
  set_holes(*view.parent, std::move(holes));
}

}  // namespace sidus::detail
