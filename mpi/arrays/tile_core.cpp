#include "arrays/tile_core.hpp"

#include <algorithm>

namespace sidus::detail {

point_box::point_box(const tile_box& tile, std::size_t dimensions) : rank(dimensions) {
  for (std::size_t d = 0; d != rank; ++d) {
    first[d] = static_cast<table_word>(tile.first[d]);
    last[d] = first[d] + static_cast<table_word>(tile.extents[d]);
  }
}

point_box::point_box(const loop_space& space) : rank(space.rank) {
  std::copy_n(space.first, rank, first.begin());
  std::copy_n(space.last, rank, last.begin());
}

std::size_t point_box::points() const {
  std::size_t count = 1;
  for (std::size_t d = 0; d != rank; ++d)
    count *= static_cast<std::size_t>(std::max<table_word>(0, last[d] - first[d]));
  return count;
}

void point_box::intersect(const point_box& other) {
  for (std::size_t d = 0; d != rank; ++d) {
    first[d] = std::max(first[d], other.first[d]);
    last[d] = std::min(last[d], other.last[d]);
  }
}

void point_box::confine(loop_space& space) const {
  for (std::size_t d = 0; d != rank; ++d) {
    space.first[d] = first[d];
    space.last[d] = last[d];
    space.tile[d] = last[d] - first[d];
  }
}

void keep_away(point_box& core, const tile_box& tile, const region& ghosts, const coordinates& widths) {
  const point_box whole(tile, core.rank);
  // A corner is out of reach if any one of its dimensions is, and the last leaves the rows whole.
  for (std::size_t d = core.rank; d-- != 0;) {
    const table_word start = whole.first[d] + ghosts.along[d].first,
                     width = static_cast<table_word>(widths[d]);
    if (start == whole.first[d]) continue;
    if (start < whole.first[d]) {
      core.first[d] = whole.first[d] + width;
    } else {
      core.last[d] = whole.last[d] - width;
    }
    return;
  }
}

std::vector<point_box> rim_of(point_box whole, const point_box& core) {
  std::vector<point_box> parts;
  for (std::size_t d = whole.rank; d-- != 0;) {
    if (whole.first[d] != core.first[d]) parts.emplace_back(whole).last[d] = core.first[d];
    if (whole.last[d] != core.last[d]) parts.emplace_back(whole).first[d] = core.last[d];
    whole.first[d] = core.first[d];
    whole.last[d] = core.last[d];
  }
  return parts;
}

}  // namespace sidus::detail
