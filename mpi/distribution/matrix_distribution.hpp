#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include <sidus/mpi/distributed.hpp>

#include "distribution/owner_map.hpp"
#include "distribution/tile_curve.hpp"

namespace sidus::detail {

/// The owners of a matrix's tiles, as rank `me` knows them: a grid of ranks, or stretches of a curve.
class matrix_distribution {
 public:
  matrix_distribution() = default;
  matrix_distribution(axis_distribution rows, axis_distribution columns, int me)
      : axes_{rows, columns}, me_(me) {}
  matrix_distribution(const std::array<std::size_t, 2>& counts,
                      std::shared_ptr<const curve_distribution> curve, int me);

  [[nodiscard]] int owner(std::size_t row, std::size_t column) const;
  /// Whether the rank owns a tile within reach of this one.
  [[nodiscard]] bool is_near(int rank, std::size_t row, std::size_t column, mpi::reach near) const;
  /// Visits this rank's tiles and those within reach of them, row by row.
  void visit_own(mpi::reach near, const std::function<void(std::size_t, std::size_t)>& visit) const;

 private:
  /// With a curve, only their numbers of tiles count.
  std::array<axis_distribution, 2> axes_{};
  int me_ = 0;
  std::shared_ptr<const curve_distribution> curve_;
  /// With a curve: the row and the column of each of this rank's tiles.
  std::vector<std::array<std::size_t, 2>> own_;
};

}  // namespace sidus::detail
