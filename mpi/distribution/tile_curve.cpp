// The curve halves a box along all its long dimensions at once, and visits the parts in the order of the Gray
// code, each turned so that it ends next to where the following one begins. The turns are those of Hamilton,
// "Compact Hilbert Indices" (2006). Since the halves need not be equal, any grid will do.

#include "distribution/tile_curve.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

#include <sidus/view.hpp>

namespace sidus::detail {
namespace {

using tile_coordinates = std::array<std::size_t, max_rank>;

/// A box of tiles, and the way of the curve through it.
struct curve_box {
  tile_coordinates first{};
  tile_coordinates extents{};
  /// The corner where the curve enters: a bit for each dimension in which that is the upper end.
  unsigned entry = 0;
  /// It leaves at the corner that differs in this dimension.
  std::size_t axis = 0;
  std::size_t size = 1;
  /// That of its first tile.
  std::size_t position = 0;
};

unsigned gray_code(unsigned number) { return number ^ (number >> 1); }

/// The first part of the box, in the order of the curve, that is `wanted`.
template <class Predicate>
curve_box find_part(const curve_box& whole, std::size_t dimensions, Predicate wanted) {
  const auto longest =
      static_cast<std::size_t>(std::ranges::max_element(whole.extents) - whole.extents.begin());
  const std::size_t axis = whole.extents[whole.axis] > 1 ? whole.axis : longest;
  // Bit i of a code stands for dimension `halved[i]`, and the last of those is the axis.
  tile_coordinates halved{};
  unsigned count = 0;
  for (std::size_t step = 1; step <= dimensions; ++step) {
    const std::size_t d = (axis + step) % dimensions;
    if (d == axis || 2 * whole.extents[d] > whole.extents[longest]) halved[count++] = d;
  }
  for (std::size_t position = whole.position, index = 0;; ++index) {
    const auto number = static_cast<unsigned>(index);
    const unsigned half = gray_code(number);
    const unsigned entry = number == 0 ? 0 : gray_code((number - 1) & ~1U);
    const auto turn = static_cast<unsigned>(number == 0 ? 0 : std::countr_one((number - 1) | 1U));
    curve_box part = whole;
    for (unsigned bit = 0; bit != count; ++bit) {
      const std::size_t d = halved[bit];
      const std::size_t lower = whole.extents[d] / 2;
      const bool is_upper = (((half >> bit) ^ (whole.entry >> d)) & 1U) != 0;
      part.first[d] += is_upper ? lower : 0;
      part.extents[d] = is_upper ? whole.extents[d] - lower : lower;
      part.size = part.size / whole.extents[d] * part.extents[d];
      part.entry ^= ((entry >> bit) & 1U) << d;
    }
    part.axis = halved[turn < count ? turn : 0];
    part.position = position;
    if (wanted(part)) return part;
    position += part.size;
  }
}

/// Goes down through the parts that are `wanted`, to a single tile.
template <class Predicate>
curve_box find_tile(std::span<const std::size_t> counts, std::size_t size, Predicate wanted) {
  curve_box box{.axis = static_cast<std::size_t>(std::ranges::max_element(counts) - counts.begin()),
                .size = size};
  std::ranges::copy(counts, box.extents.begin());
  while (box.size > 1) box = find_part(box, counts.size(), wanted);
  return box;
}

}  // namespace

tile_curve::tile_curve(std::vector<std::size_t> counts) : counts_(std::move(counts)) {
  for (const std::size_t count : counts_) size_ *= count;
}

std::size_t tile_curve::position_of(std::size_t tile) const {
  if (counts_.size() == 1) return tile;
  tile_coordinates at{};
  for (std::size_t d = 0; d != counts_.size(); tile /= counts_[d++]) at[d] = tile % counts_[d];
  const auto has_tile = [&](const curve_box& part) {
    for (std::size_t d = 0; d != counts_.size(); ++d) {
      if (at[d] < part.first[d] || at[d] >= part.first[d] + part.extents[d]) return false;
    }
    return true;
  };
  return find_tile(counts_, size_, has_tile).position;
}

std::size_t tile_curve::tile_at(std::size_t position) const {
  if (counts_.size() == 1) return position;
  const curve_box found =
      find_tile(counts_, size_, [&](const curve_box& part) { return position < part.position + part.size; });
  std::size_t tile = 0;
  for (std::size_t d = counts_.size(); d-- != 0;) tile = tile * counts_[d] + found.first[d];
  return tile;
}

curve_distribution::curve_distribution(tile_curve curve, std::vector<std::size_t> starts)
    : curve_(std::move(curve)), starts_(std::move(starts)) {}

int curve_distribution::owner(std::size_t tile) const {
  return static_cast<int>(std::ranges::upper_bound(starts_, curve_.position_of(tile)) - starts_.begin()) - 1;
}

std::vector<std::size_t> curve_distribution::tiles_of(int rank) const {
  const auto index = static_cast<std::size_t>(rank);
  const std::size_t end = index + 1 < starts_.size() ? starts_[index + 1] : curve_.size();
  std::vector<std::size_t> tiles;
  for (std::size_t position = starts_[index]; position != end; ++position)
    tiles.push_back(curve_.tile_at(position));
  std::ranges::sort(tiles);
  return tiles;
}

}  // namespace sidus::detail
