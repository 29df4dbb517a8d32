#include "cluster/tiling.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"
#include "cluster/cluster_recording.hpp"

namespace sidus::detail {
namespace {

/// Each tile has an id, whether it is ever named or not.
constexpr std::size_t tile_limit = std::size_t{1} << 44;

}  // namespace

tiling::tiling(std::shared_ptr<cluster_state> cluster, const label& name, std::size_t element_bytes,
               const std::array<std::size_t, 2>& size, const std::array<std::size_t, 2>& tile, tile_grid grid)
    : cluster_(std::move(cluster)),
      name_(name.text),
      created_at_(name.where),
      element_bytes_(element_bytes),
      size_(size),
      tile_(tile) {
  const auto refuse = [&](std::string_view reason) {
    misuse(name.where, fmt::format("cannot create \"{}\": {}", name.text, reason));
  };
  cluster_->messages().require_open(name.where);
  if (tile[0] == 0 || tile[1] == 0) refuse("a tile needs at least one row and one column");
  for (std::size_t d = 0; d != 2; ++d) counts_[d] = size[d] / tile[d] + (size[d] % tile[d] != 0 ? 1 : 0);
  dealt_ = deal(grid, "create", name.where);
  if (counts_[1] != 0 && counts_[0] > tile_limit / counts_[1]) refuse("it has more than 2^44 tiles");
  if (cluster_->checks().is_on()) {
    cluster_->checks().log_creation(
        name, fmt::format("of {} by {} in tiles of {} by {}, {} over {} by {} ranks", size[0], size[1],
                          tile[0], tile[1], grid.in_blocks ? "blocked" : "cyclic", grid.rows, grid.columns));
  }
  first_id_ = cluster_->handles().reserve_ids(static_cast<std::int64_t>(counts_[0] * counts_[1]));
}

matrix_distribution tiling::deal(tile_grid grid, std::string_view action, std::source_location where) const {
  if (grid.rows < 1 || grid.columns < 1 || grid.rows > cluster_->messages().size() / grid.columns) {
    misuse(where, fmt::format("cannot {} \"{}\": a grid of {} by {} does not fit {} ranks", action, name_,
                              grid.rows, grid.columns, cluster_->messages().size()));
  }
  return {axis_distribution{counts_[0], static_cast<std::size_t>(grid.rows), grid.in_blocks},
          axis_distribution{counts_[1], static_cast<std::size_t>(grid.columns), grid.in_blocks},
          cluster_->messages().rank()};
}

void tiling::require_cluster(const cluster_state& user, std::source_location where) const {
  if (&user != cluster_.get()) misuse(where, fmt::format("\"{}\" is a matrix of another cluster", name_));
  cluster_->messages().require_open(where);
}

int tiling::owner(std::size_t row, std::size_t column, std::source_location where) const {
  if (row >= counts_[0] || column >= counts_[1]) {
    misuse(where, fmt::format("\"{}\" has {} by {} tiles, so there is no tile ({},{})", name_, counts_[0],
                              counts_[1], row, column));
  }
  const std::lock_guard held(submission_lock());
  // A single tile may have migrated.
  const auto named = tiles_.find(row + column * counts_[0]);
  return named != tiles_.end() ? membership_of(*named->second).rules.owner : dealt_.owner(row, column);
}

data* tiling::tile(std::size_t row, std::size_t column, std::source_location where) {
  const std::size_t index = row + column * counts_[0];
  const std::lock_guard held(submission_lock());
  cluster_->messages().require_open(where);
  if (const auto named = tiles_.find(index); row < counts_[0] && column < counts_[1] && named != tiles_.end())
    return named->second.get();
  const int its_owner = owner(row, column, where);
  const std::array extents{std::min(tile_[0], size_[0] - row * tile_[0]),
                           std::min(tile_[1], size_[1] - column * tile_[1])};
  const std::string name = fmt::format("{}({},{})", name_, row, column);
  data_pointer made =
      cluster_->runtime().handles().create({label(name, created_at_), element_bytes_, extents});
  cluster_->handles().give_owner(*made, first_id_ + static_cast<std::int64_t>(index), its_owner);
  membership_of(*made).strayed = has_strays_;
  membership_of(*made).tile = {row, column};
  return (tiles_[index] = std::move(made)).get();
}

std::vector<std::size_t> tiling::own_tiles() const {
  const std::lock_guard held(submission_lock());
  std::vector<std::size_t> own;
  dealt_.visit_own({}, [&](std::size_t row, std::size_t column) {
    if (!tiles_.contains(row + column * counts_[0])) own.push_back(row + column * counts_[0]);
  });
  for (const auto& [index, each] : tiles_) {
    if (membership_of(*each).rules.owner == cluster_->messages().rank()) own.push_back(index);
  }
  std::ranges::sort(own);
  return own;
}

void tiling::for_each_near(mpi::reach near, const visitor& visit, std::source_location where) const {
  std::unique_lock held(submission_lock());
  const matrix_distribution dealt = dealt_;
  if (*has_strays_)
    misuse(where, fmt::format("tiles of \"{}\" have migrated; redistribute it before for_each_tile", name_));
  held.unlock();
  const auto sees = [counts = counts_, dealt, near](int rank, std::size_t row, std::size_t column) {
    // A tile beyond this matrix's is not one that the loop writes.
    return row >= counts[0] || column >= counts[1] || dealt.is_near(rank, row, column, near);
  };
  cluster_->tasks().with_skipping(sees, [&] { dealt.visit_own(near, visit); });
}

void tiling::name_own(const matrix_distribution& dealt, std::source_location where) {
  dealt.visit_own({}, [&](std::size_t row, std::size_t column) { (void)tile(row, column, where); });
}

std::vector<std::pair<std::size_t, data*>> tiling::named() const {
  std::vector<std::pair<std::size_t, data*>> all;
  all.reserve(tiles_.size());
  for (const auto& [index, each] : tiles_) all.emplace_back(index, each.get());
  std::ranges::sort(all);
  return all;
}

void tiling::redistribute(tile_grid grid, std::source_location where) {
  move_to(deal(grid, "redistribute", where), where);
}

void tiling::redistribute(const std::shared_ptr<const curve_distribution>& curve,
                          std::source_location where) {
  move_to({counts_, curve, cluster_->messages().rank()}, where);
}

void tiling::move_to(matrix_distribution wanted, std::source_location where) {
  const std::lock_guard held(submission_lock());
  before_move(cluster_->messages(), label("redistribute", where));
  // Any other tile is nothing to this rank, and gets its new owner if it is ever named.
  name_own(dealt_, where);
  name_own(wanted, where);
  for (const auto& [index, each] : named()) {
    const use what{each, mode::write};
    cluster_->handles().migrate({&what, 1}, wanted.owner(index % counts_[0], index / counts_[0]), where);
  }
  dealt_ = std::move(wanted);
  *has_strays_ = false;
}

partition_parts tiling::cut_like_tiles(data* whole, mode how, const label& user) const {
  engine& runtime = cluster_->runtime();
  const use all{whole, how};
  runtime.factory().check(whole, user);
  if (!std::equal(size_.begin(), size_.end(), whole->shape.extents())) {
    misuse(user.where, fmt::format("cannot {} between \"{}\", of {} by {}, and \"{}\", of {} by {}",
                                   user.text, whole->name, whole->shape.extents()[0],
                                   whole->shape.extents()[1], name_, size_[0], size_[1]));
  }
  runtime.plans().check({&all, 1}, user);
  if (whole->bytes() == 0) return {};
  std::vector<cut> cuts;
  for (std::size_t d = 0; d != 2; ++d) {
    cuts.push_back({d, true, counts_[d], std::vector<std::size_t>(counts_[d], tile_[d])});
    cuts.back().lengths.back() = size_[d] - (counts_[d] - 1) * tile_[d];
  }
  return runtime.handles().partition(*whole, cuts, true, user.where);
}

void tiling::exchange_with_root(data* whole, int root, bool scatters, std::source_location where) {
  const label user(scatters ? "scatter" : "gather", where);
  require_not_recording(cluster_->messages(), user);
  cluster_->messages().require_rank(root, "the root", where);
  const std::lock_guard held(submission_lock());
  std::string problem;
  const auto exchange = [&](data* each, data* local) {
    cluster_->handles().exchange_with_root({each, scatters ? mode::write : mode::read}, local, root, user,
                                           problem);
  };
  if (cluster_->messages().rank() != root) {
    name_own(dealt_, where);
    for (const auto& [index, each] : named()) exchange(each, nullptr);
    return;
  }
  partition_parts pieces;
  problem = cluster_->handles().failure_of_root(
      [&] { pieces = cut_like_tiles(whole, scatters ? mode::read : mode::write, user); });
  for (std::size_t index = 0; index != counts_[0] * counts_[1]; ++index) {
    exchange(tile(index % counts_[0], index / counts_[0], where),
             problem.empty() ? pieces.children[index].get() : nullptr);
  }
}

}  // namespace sidus::detail
