#pragma once

// Where an array's tiles lie, and which cells their ghosts stand for. Plain arithmetic, free of MPI, handles
// and threads.

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

#include <sidus/detail/array_core.hpp>

namespace sidus::detail {

using signed_coordinates = std::array<table_word, max_rank>;

/// Along one dimension: consecutive cells in or around a tile that stand for evenly spaced cells of one tile.
struct segment {
  /// Counted from the tile's first cell.
  table_word first = 0;
  table_word count = 0;
  /// The position of the tile that has the cells. Beyond a constant boundary there is none.
  std::optional<std::size_t> tile;
  /// The cell of that tile that `first` stands for, and the step to the next: 1, 0 or -1.
  table_word source = 0;
  table_word step = 1;

  [[nodiscard]] table_word lowest_source() const { return step < 0 ? source - count + 1 : source; }
  [[nodiscard]] table_word source_count() const { return step == 0 ? 1 : count; }
};

/// A box of cells in or around a tile, with a segment for each dimension.
struct region {
  std::array<segment, max_rank> along{};
  /// The number of the tile that has the cells, if any does.
  std::optional<std::size_t> tile;
};

/// A tile and its ghost cells, cut into regions. The first is the tile itself.
struct surroundings {
  std::vector<region> regions;
  /// For each dimension, a number for each layer of ghosts before the tile, a 0 for the tile, and a number
  /// for each layer after it. A cell's numbers add up to the index of its region.
  std::array<std::vector<std::size_t>, max_rank> layers;
};

/// The strides of a box whose elements are packed.
[[nodiscard]] signed_coordinates packed_strides(const coordinates& extents, std::size_t rank);

class array_geometry {
 public:
  /// Throws `std::invalid_argument`, with the reason, if no such array can be made.
  explicit array_geometry(const array_description& wanted);

  [[nodiscard]] const array_description& description() const { return array_; }
  [[nodiscard]] std::size_t rank() const { return array_.rank; }
  [[nodiscard]] const coordinates& counts() const { return counts_; }
  [[nodiscard]] std::size_t tile_count() const { return tile_count_; }
  /// Whether another array's tiles cover the same cells.
  [[nodiscard]] bool has_tiles_of(const array_geometry& other) const;

  [[nodiscard]] coordinates position_of(std::size_t tile) const;
  [[nodiscard]] std::size_t number_of(const coordinates& position) const;
  [[nodiscard]] tile_box box_of(std::size_t tile) const;
  [[nodiscard]] surroundings surroundings_of(std::size_t tile, bool with_ghosts = true) const;

 private:
  /// The first is the tile itself.
  [[nodiscard]] std::vector<segment> segments_of(std::size_t dimension, std::size_t position,
                                                 table_word width) const;
  /// The cell that a coordinate stands for, which may lie beyond the array's ends.
  [[nodiscard]] std::optional<table_word> cell_at(std::size_t dimension, table_word coordinate) const;

  array_description array_;
  coordinates counts_{};
  std::size_t tile_count_ = 1;
};

}  // namespace sidus::detail
