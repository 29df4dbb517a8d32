#pragma once

// A tile's *core* is the box of its points that read no other rank's cells, and the rest is its *rim*. A loop
// can work on the core while the halos travel. Plain arithmetic.

#include <vector>

#include "arrays/array_geometry.hpp"

namespace sidus::detail {

/// The points from `first` up to, but without, `last`, counted in the whole array.
struct point_box {
  point_box() = default;
  point_box(const tile_box& tile, std::size_t dimensions);
  explicit point_box(const loop_space& space);

  [[nodiscard]] std::size_t points() const;
  void intersect(const point_box& other);
  /// Makes it the box of a task on CPUs.
  void confine(loop_space& space) const;

  std::size_t rank = 0;
  signed_coordinates first{}, last{};
};

/// Takes from a tile's core the points that can reach a region of its ghosts.
void keep_away(point_box& core, const tile_box& tile, const region& ghosts, const coordinates& widths);

/// Cuts what lies in `whole` and outside its `core` into boxes, with rows as long as they can be.
[[nodiscard]] std::vector<point_box> rim_of(point_box whole, const point_box& core);

}  // namespace sidus::detail
