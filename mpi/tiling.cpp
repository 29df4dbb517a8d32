#include "tiling.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

/// Each tile has an id, whether it is ever named or not.
constexpr std::size_t tile_limit = std::size_t{1} << 44;

}  // namespace

tiling::tiling(std::shared_ptr<cluster_state> cluster, const label& name, std::size_t element_bytes,
               const std::array<std::size_t, 2>& size, const std::array<std::size_t, 2>& tile,
               mpi::block_cyclic grid)
    : cluster_(std::move(cluster)),
      name_(name.text),
      created_at_(name.where),
      element_bytes_(element_bytes),
      size_(size),
      tile_(tile),
      grid_(grid) {
  const auto refuse = [&](std::string_view reason) {
    misuse(name.where, fmt::format("cannot create \"{}\": {}", name.text, reason));
  };
  cluster_->require_open(name.where);
  if (tile[0] == 0 || tile[1] == 0) refuse("a tile needs at least one row and one column");
  if (grid.rows < 1 || grid.columns < 1 || grid.rows > cluster_->size() / grid.columns) {
    refuse(
        fmt::format("a grid of {} by {} does not fit {} ranks", grid.rows, grid.columns, cluster_->size()));
  }
  for (std::size_t d = 0; d != 2; ++d) counts_[d] = size[d] / tile[d] + (size[d] % tile[d] != 0 ? 1 : 0);
  if (counts_[1] != 0 && counts_[0] > tile_limit / counts_[1]) refuse("it has more than 2^44 tiles");
  first_id_ = cluster_->reserve_ids(static_cast<std::int64_t>(counts_[0] * counts_[1]));
}

int tiling::owner(std::size_t row, std::size_t column, std::source_location where) const {
  if (row >= counts_[0] || column >= counts_[1]) {
    misuse(where, fmt::format("\"{}\" has {} by {} tiles, so there is no tile ({},{})", name_, counts_[0],
                              counts_[1], row, column));
  }
  const auto rows = static_cast<std::size_t>(grid_.rows);
  const auto columns = static_cast<std::size_t>(grid_.columns);
  return static_cast<int>(row % rows * columns + column % columns);
}

data* tiling::tile(std::size_t row, std::size_t column, std::source_location where) {
  const int its_owner = owner(row, column, where);
  cluster_->require_open(where);
  const std::size_t index = row + column * counts_[0];
  const std::lock_guard held(lock_);
  data_pointer& found = tiles_[index];
  if (!found) {
    const std::array extents{std::min(tile_[0], size_[0] - row * tile_[0]),
                             std::min(tile_[1], size_[1] - column * tile_[1])};
    const std::string name = fmt::format("{}({},{})", name_, row, column);
    found = cluster_->runtime().create({label(name, created_at_), element_bytes_, extents});
    cluster_->give_owner(*found, first_id_ + static_cast<std::int64_t>(index), its_owner);
  }
  return found.get();
}

}  // namespace sidus::detail
