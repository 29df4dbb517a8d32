#pragma once

// A Hilbert curve through a grid of tiles, and the owner map that gives each rank one stretch of it. Tiles
// that are close on the curve are close in the grid, so a stretch is compact. A tile is named by its index in
// the grid, with dimension 0 counting fastest, and its *position* is its index along the curve.

#include <cstddef>
#include <vector>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

/// Keeps no table: a look-up takes time in the logarithm of the number of tiles.
class SIDUS_INTERNAL tile_curve {
 public:
  /// The number of tiles along each of at most `max_rank` dimensions.
  explicit tile_curve(std::vector<std::size_t> counts);

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t position_of(std::size_t tile) const;
  [[nodiscard]] std::size_t tile_at(std::size_t position) const;

 private:
  std::vector<std::size_t> counts_;
  std::size_t size_ = 1;
};

class SIDUS_INTERNAL curve_distribution {
 public:
  /// `starts` has the position of each rank's first tile. It begins with 0, and never falls.
  curve_distribution(tile_curve curve, std::vector<std::size_t> starts);

  [[nodiscard]] int owner(std::size_t tile) const;
  /// In rising order.
  [[nodiscard]] std::vector<std::size_t> tiles_of(int rank) const;

 private:
  tile_curve curve_;
  std::vector<std::size_t> starts_;
};

}  // namespace sidus::detail
