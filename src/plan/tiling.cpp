#include "plan/tiling.hpp"

#include <algorithm>
#include <optional>

#include "plan/partition_state.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t no_child = ~std::size_t{0};

/// The elements of the parent that a child is. It may lack dimensions along which it is one element long.
std::optional<box> box_in_parent(const data& parent, const data& child) {
  const layout& outer = parent.shape;
  const layout& inner = child.shape;
  if (!child.is_array || inner.element_bytes() != outer.element_bytes() || child.offset < parent.offset ||
      (child.offset - parent.offset) % outer.element_bytes() != 0)
    return std::nullopt;
  box found;
  std::size_t rest = (child.offset - parent.offset) / outer.element_bytes();
  std::size_t unmatched = inner.rank();
  const auto skip_flat_dimensions = [&] {
    while (unmatched != 0 && inner.extents()[unmatched - 1] == 1) --unmatched;
  };
  for (std::size_t d = outer.rank(); d-- != 0;) {
    found.last[d] = 1;
    if (outer.extents()[d] == 1) continue;
    skip_flat_dimensions();
    const bool matches = unmatched != 0 && inner.strides()[unmatched - 1] == outer.strides()[d];
    found.first[d] = rest / outer.strides()[d];
    found.last[d] = found.first[d] + (matches ? inner.extents()[--unmatched] : 1);
    rest %= outer.strides()[d];
    if (found.last[d] > outer.extents()[d]) return std::nullopt;
  }
  skip_flat_dimensions();
  return unmatched == 0 && rest == 0 ? std::optional(found) : std::nullopt;
}

/// One dimension of a copy: so many steps, each of so many bytes in the source and in the target.
struct axis {
  std::size_t count;
  std::array<std::size_t, 2> pitch;
};

/// The first axis counts bytes. Those beyond the third need a copy for each step.
void add_copies(std::vector<box_copy>& copies, std::span<const axis> axes, buffer_copy::side from,
                buffer_copy::side to) {
  if (axes.size() > 3) {
    for (std::size_t step = 0; step != axes.back().count; ++step) {
      add_copies(copies, axes.first(axes.size() - 1), from, to);
      from.offset += axes.back().pitch[0];
      to.offset += axes.back().pitch[1];
    }
    return;
  }
  const auto at = [&](std::size_t index) { return index < axes.size() ? axes[index] : axis{1, {}}; };
  from.pitch = at(1).pitch[0];
  to.pitch = at(1).pitch[1];
  copies.push_back({{to, from, axes[0].count, at(1).count}, at(2).count, at(2).pitch[1], at(2).pitch[0]});
}

}  // namespace

std::shared_ptr<const tiling> tiling::of(const data& parent, std::span<data* const> children) {
  if (!parent.is_array || parent.bytes() == 0) return nullptr;
  auto made = std::make_shared<tiling>();
  const std::size_t rank = made->rank_ = parent.shape.rank();
  made->element_bytes_ = parent.shape.element_bytes();
  made->child_count_ = children.size();
  const auto for_each_box = [&](auto visit) {
    for (std::size_t index = 0; index != children.size(); ++index) {
      if (children[index]->is_array && children[index]->bytes() == 0) continue;
      const std::optional<box> part = box_in_parent(parent, *children[index]);
      if (!part || !visit(index, *part)) return false;
    }
    return true;
  };

  std::size_t box_count = 0;
  const auto note_bounds = [&](std::size_t /*index*/, const box& part) {
    for (std::size_t d = 0; d != rank; ++d) made->bounds_[d].push_back(part.first[d]);
    return ++box_count != 0;
  };
  if (!for_each_box(note_bounds)) return nullptr;
  std::size_t cells = 1;
  for (std::size_t d = 0; d != rank; ++d) {
    std::vector<std::size_t>& bounds = made->bounds_[d];
    bounds.insert(bounds.end(), {0, parent.shape.extents()[d]});
    std::ranges::sort(bounds);
    bounds.erase(std::unique(bounds.begin(), bounds.end()), bounds.end());
    bounds.shrink_to_fit();
    cells *= bounds.size() - 1;
  }
  if (cells != box_count) return nullptr;

  made->children_.assign(cells, no_child);
  const auto take_cell = [&](std::size_t index, const box& part) {
    std::size_t cell = 0;
    for (std::size_t d = rank; d-- != 0;) {
      const std::vector<std::size_t>& bounds = made->bounds_[d];
      const auto first = std::ranges::lower_bound(bounds, part.first[d]);
      if (first[1] != part.last[d]) return false;
      cell = cell * (bounds.size() - 1) + static_cast<std::size_t>(first - bounds.begin());
    }
    return std::exchange(made->children_[cell], index) == no_child;
  };
  return for_each_box(take_cell) ? made : nullptr;
}

tiling tiling::whole() const {
  tiling made;
  made.rank_ = rank_;
  made.element_bytes_ = element_bytes_;
  made.child_count_ = 1;
  for (std::size_t d = 0; d != rank_; ++d) made.bounds_[d] = {0, bounds_[d].back()};
  made.children_ = {0};
  return made;
}

std::vector<tiling::stretch> tiling::stretches(const tiling& other, std::size_t dimension) const {
  const std::vector<std::size_t>& mine = bounds_[dimension];
  const std::vector<std::size_t>& theirs = other.bounds_[dimension];
  std::vector<stretch> found;
  std::array<std::size_t, 2> cell{};
  for (std::size_t first = 0; first != mine.back();) {
    const std::size_t last = std::min(mine[cell[0] + 1], theirs[cell[1] + 1]);
    found.push_back({first, last - first, cell});
    if (last == mine[cell[0] + 1]) ++cell[0];
    if (last == theirs[cell[1] + 1]) ++cell[1];
    first = last;
  }
  return found;
}

std::size_t tiling::overlap_count(const tiling& other) const {
  std::size_t count = 1;
  for (std::size_t d = 0; d != rank_; ++d) count *= stretches(other, d).size();
  return count;
}

std::vector<box_copy> tiling::copies_to(const tiling& to, const binding* const* sources,
                                        const binding* const* targets) const {
  const std::array sides{this, &to};
  std::array<std::vector<stretch>, max_rank> along;
  std::size_t count = 1;
  for (std::size_t d = 0; d != rank_; ++d) count *= (along[d] = stretches(to, d)).size();

  std::vector<box_copy> copies;
  std::vector<axis> axes;
  for (std::size_t overlap = 0; overlap != count; ++overlap) {
    axes.assign(1, {element_bytes_, {1, 1}});
    std::array<std::size_t, 2> pitch{element_bytes_, element_bytes_};
    std::array<std::size_t, 2> offset{};
    std::array<std::size_t, 2> cell{};
    std::array<std::size_t, 2> cell_stride{1, 1};
    for (std::size_t d = 0, rest = overlap; d != rank_; rest /= along[d++].size()) {
      const stretch& part = along[d][rest % along[d].size()];
      // Where both sides go on without a gap, the last axis only gets longer.
      axis& last = axes.back();
      if (last.count * last.pitch[0] == pitch[0] && last.count * last.pitch[1] == pitch[1]) {
        last.count *= part.length;
      } else if (part.length != 1) {
        axes.push_back({part.length, pitch});
      }
      for (std::size_t side = 0; side != sides.size(); ++side) {
        const std::vector<std::size_t>& bounds = sides[side]->bounds_[d];
        const std::size_t index = part.cell[side];
        offset[side] += (part.first - bounds[index]) * pitch[side];
        pitch[side] *= bounds[index + 1] - bounds[index];
        cell[side] += index * cell_stride[side];
        cell_stride[side] *= bounds.size() - 1;
      }
    }
    add_copies(copies, axes, {sources[children_[cell[0]]]->address, offset[0]},
               {targets[to.children_[cell[1]]]->address, offset[1]});
  }
  return copies;
}

}  // namespace sidus::detail
