#include "arrays/array_geometry.hpp"

#include <algorithm>
#include <stdexcept>

namespace sidus::detail {
namespace {

/// Each tile has an id, whether it is ever named or not.
constexpr std::size_t most_array_tiles = std::size_t{1} << 44;
constexpr std::size_t most_array_bytes = std::size_t{1} << 60;
/// A tile's table has a word for each layer, and a few for each region.
constexpr std::size_t most_ghost_layers = std::size_t{1} << 20;
constexpr std::size_t most_ghost_regions = std::size_t{1} << 16;

void multiply_within(std::size_t& product, std::size_t factor, std::size_t limit, const char* problem) {
  if (__builtin_mul_overflow(product, factor, &product) || product > limit)
    throw std::invalid_argument(problem);
}

}  // namespace

signed_coordinates packed_strides(const coordinates& extents, std::size_t rank) {
  signed_coordinates strides{1};
  for (std::size_t d = 1; d < rank; ++d)
    strides[d] = strides[d - 1] * static_cast<table_word>(extents[d - 1]);
  return strides;
}

array_geometry::array_geometry(const array_description& wanted) : array_(wanted) {
  if (rank() == 0 || rank() > max_rank) throw std::invalid_argument("an array has 1 to 8 dimensions");
  if (wanted.element_bytes == 0) throw std::invalid_argument("its elements have no size");
  array_.ghosts.value.resize(wanted.element_bytes);
  std::size_t bytes = wanted.element_bytes, regions = 1;
  for (std::size_t d = 0; d != rank(); ++d) {
    const std::size_t extent = wanted.extents[d], width = wanted.ghosts.widths[d];
    if (wanted.tile[d] == 0)
      throw std::invalid_argument("a tile needs at least one cell along each dimension");
    if (width > most_ghost_layers) throw std::invalid_argument("its ghosts are more than 2^20 cells wide");
    multiply_within(bytes, std::max<std::size_t>(extent, 1), most_array_bytes, "it has more than 2^60 bytes");
    const std::size_t tile = array_.tile[d] = std::clamp<std::size_t>(extent, 1, wanted.tile[d]);
    counts_[d] = (extent + tile - 1) / tile;
    multiply_within(tile_count_, counts_[d], most_array_tiles, "it has more than 2^44 tiles");
    const std::size_t sides = 2 * ((width + tile - 1) / tile);
    if (!wanted.ghosts.corners) regions += sides;
    if (wanted.ghosts.corners || regions > most_ghost_regions) {
      multiply_within(regions, wanted.ghosts.corners ? sides + 1 : 1, most_ghost_regions,
                      "a tile's ghosts reach more than 2^16 other tiles");
    }
  }
}

bool array_geometry::has_tiles_of(const array_geometry& other) const {
  const auto same = [this](const coordinates& mine, const coordinates& theirs) {
    return std::equal(mine.begin(), mine.begin() + static_cast<std::ptrdiff_t>(rank()), theirs.begin());
  };
  return rank() == other.rank() && same(array_.extents, other.array_.extents) &&
         same(array_.tile, other.array_.tile);
}

coordinates array_geometry::position_of(std::size_t tile) const {
  coordinates position{};
  for (std::size_t d = 0; d != rank(); tile /= counts_[d++]) position[d] = tile % counts_[d];
  return position;
}

std::size_t array_geometry::number_of(const coordinates& position) const {
  std::size_t number = 0;
  for (std::size_t d = rank(); d-- != 0;) number = number * counts_[d] + position[d];
  return number;
}

tile_box array_geometry::box_of(std::size_t tile) const {
  tile_box box{position_of(tile)};
  for (std::size_t d = 0; d != rank(); ++d) {
    box.first[d] *= array_.tile[d];
    box.extents[d] = std::min(array_.tile[d], array_.extents[d] - box.first[d]);
  }
  return box;
}

std::optional<table_word> array_geometry::cell_at(std::size_t dimension, table_word coordinate) const {
  const auto extent = static_cast<table_word>(array_.extents[dimension]);
  const auto wrapped = [coordinate](table_word period) { return (coordinate % period + period) % period; };
  if (coordinate >= 0 && coordinate < extent) return coordinate;
  switch (array_.ghosts.boundaries[dimension]) {
    case mpi::boundary::periodic: return wrapped(extent);
    case mpi::boundary::nearest: return coordinate < 0 ? 0 : extent - 1;
    case mpi::boundary::mirror: return std::min(wrapped(2 * extent), 2 * extent - 1 - wrapped(2 * extent));
    case mpi::boundary::constant: break;
  }
  return std::nullopt;
}

std::vector<segment> array_geometry::segments_of(std::size_t dimension, std::size_t position,
                                                 table_word width) const {
  const auto tile = static_cast<table_word>(array_.tile[dimension]);
  const table_word origin = static_cast<table_word>(position) * tile;
  const table_word extent = std::min(tile, static_cast<table_word>(array_.extents[dimension]) - origin);
  std::vector<segment> found{{0, extent, position}};
  for (const table_word start : {-width, extent}) {
    for (table_word at = start; at != start + width; ++at) {
      const std::optional<table_word> cell = cell_at(dimension, origin + at);
      const segment next{at, 1, cell ? std::optional(static_cast<std::size_t>(*cell / tile)) : std::nullopt,
                         cell.value_or(0) % tile};
      segment& last = found.back();
      const table_word step = next.source - (last.source + last.step * (last.count - 1));
      if (at != start && next.tile == last.tile &&
          (last.count == 1 ? std::abs(step) <= 1 : step == last.step)) {
        last.step = step;
        ++last.count;
      } else {
        found.push_back(next);
      }
    }
  }
  return found;
}

surroundings array_geometry::surroundings_of(std::size_t tile, bool with_ghosts) const {
  const coordinates position = position_of(tile);
  surroundings around{std::vector<region>(1), {}};
  for (std::size_t d = 0; d != rank(); ++d) {
    const auto width = static_cast<table_word>(with_ghosts ? array_.ghosts.widths[d] : 0);
    const std::vector<segment> segments = segments_of(d, position[d], width);
    for (region& each : around.regions) each.along[d] = segments.front();
    // With corners, each segment extends all the regions so far, and otherwise only the tile.
    const std::size_t extended = array_.ghosts.corners ? around.regions.size() : 1;
    for (const segment& each : std::span(segments).subspan(1)) {
      if (each.first == segments.front().count) around.layers[d].push_back(0);
      around.layers[d].insert(around.layers[d].end(), static_cast<std::size_t>(each.count),
                              around.regions.size());
      for (std::size_t k = 0; k != extended; ++k)
        around.regions.emplace_back(around.regions[k]).along[d] = each;
    }
    if (width == 0) around.layers[d].push_back(0);
  }
  for (region& each : around.regions) {
    coordinates source{};
    bool is_inside = true;
    for (std::size_t d = 0; d != rank(); ++d) {
      is_inside = is_inside && each.along[d].tile;
      source[d] = each.along[d].tile.value_or(0);
    }
    if (is_inside) each.tile = number_of(source);
  }
  return around;
}

}  // namespace sidus::detail
