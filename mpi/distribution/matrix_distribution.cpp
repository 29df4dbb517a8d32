#include "distribution/matrix_distribution.hpp"

#include <algorithm>
#include <utility>

namespace sidus::detail {
namespace {

/// In rising order, the tiles along an axis that are within reach of one.
std::vector<std::size_t> tiles_around(const axis_distribution& axis, std::size_t tile, std::size_t reach,
                                      bool periodic) {
  return axis_distribution{axis.tiles, axis.tiles}.near(tile, reach, periodic);
}

}  // namespace

matrix_distribution::matrix_distribution(const std::array<std::size_t, 2>& counts,
                                         std::shared_ptr<const curve_distribution> curve, int me)
    : axes_{axis_distribution{counts[0]}, axis_distribution{counts[1]}}, me_(me), curve_(std::move(curve)) {
  for (const std::size_t tile : curve_->tiles_of(me)) own_.push_back({tile % counts[0], tile / counts[0]});
}

int matrix_distribution::owner(std::size_t row, std::size_t column) const {
  if (curve_) return curve_->owner(row + column * axes_[0].tiles);
  return static_cast<int>(axes_[0].rank_of(row) * axes_[1].ranks + axes_[1].rank_of(column));
}

bool matrix_distribution::is_near(int rank, std::size_t row, std::size_t column, mpi::reach near) const {
  if (!curve_) {
    const auto at = static_cast<std::size_t>(rank);
    return axes_[0].is_near(at / axes_[1].ranks, row, near.rows, near.periodic) &&
           axes_[1].is_near(at % axes_[1].ranks, column, near.columns, near.periodic);
  }
  const std::vector<std::size_t> columns = tiles_around(axes_[1], column, near.columns, near.periodic);
  return std::ranges::any_of(tiles_around(axes_[0], row, near.rows, near.periodic), [&](std::size_t i) {
    return std::ranges::any_of(columns, [&](std::size_t j) { return owner(i, j) == rank; });
  });
}

void matrix_distribution::visit_own(mpi::reach near,
                                    const std::function<void(std::size_t, std::size_t)>& visit) const {
  if (curve_) {
    std::vector<std::array<std::size_t, 2>> found = own_;
    for (std::size_t d = 0; d != 2; ++d) {
      for (std::array<std::size_t, 2> tile : std::exchange(found, {})) {
        for (const std::size_t other :
             tiles_around(axes_[d], tile[d], d == 0 ? near.rows : near.columns, near.periodic)) {
          tile[d] = other;
          found.push_back(tile);
        }
      }
      std::ranges::sort(found);
      found.erase(std::ranges::unique(found).begin(), found.end());
    }
    for (const auto [row, column] : found) visit(row, column);
    return;
  }
  const auto me = static_cast<std::size_t>(me_);
  if (me >= axes_[0].ranks * axes_[1].ranks) return;
  const std::vector<std::size_t> columns = axes_[1].near(me % axes_[1].ranks, near.columns, near.periodic);
  for (const std::size_t row : axes_[0].near(me / axes_[1].ranks, near.rows, near.periodic)) {
    for (const std::size_t column : columns) visit(row, column);
  }
}

}  // namespace sidus::detail
