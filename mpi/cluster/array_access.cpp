// Host access to a box of an array on one rank, the holder. It gathers the tiles that the box touches into a
// handle of its own, acquires the box there, and scatters the tiles again behind the access if that writes.
// The handle ends with the access, and no tile is ever a copy.

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <vector>

#include <sidus/detail/array_core.hpp>
#include <sidus/mpi/cluster.hpp>

#include "base/diagnostics.hpp"
#include "cluster/cluster_state.hpp"

namespace sidus::detail {
namespace {

class box_access {
 public:
  box_access(cluster_state& cluster, const array_cells& wanted, int holder, const label& user);
  [[nodiscard]] access_guard acquire(data*& local);

 private:
  /// Those of the whole array.
  [[nodiscard]] std::size_t tile_count() const;
  /// In rising order, the tiles in the box that concern this rank.
  [[nodiscard]] std::vector<std::size_t> list_tiles() const;
  [[nodiscard]] bool covers(const tile_box& tile) const;
  /// Makes the holder's handle, cut into the tiles, and if need be around the box. Returns the box's part.
  [[nodiscard]] data& make_local();
  /// Gathers the tiles whose values are needed, or scatters all. Returns the transfers to wait for.
  std::vector<task_ref> exchange_tiles(mode how);

  cluster_state& cluster_;
  array_core& array_;
  const array_description& shape_;
  const mode how_;
  const int holder_;
  const bool holds_;
  const label& user_;
  coordinates first_{}, last_{};
  /// The same corners in tiles.
  coordinates first_tile_{}, last_tile_{};
  std::vector<std::size_t> tiles_;
  /// Why the holder has no handle.
  std::string problem_;
  data_pointer whole_;
  partition_parts by_tile_, around_box_;
};

box_access::box_access(cluster_state& cluster, const array_cells& wanted, int holder, const label& user)
    : cluster_(cluster),
      array_(*wanted.array),
      shape_(array_.description()),
      how_(wanted.how),
      holder_(holder),
      holds_(holder == cluster.messages().rank()),
      user_(user) {
  for (std::size_t d = 0; d != shape_.rank; ++d) {
    const auto extent = static_cast<std::ptrdiff_t>(shape_.extents[d]);
    const std::ptrdiff_t first = wanted.first.empty() ? 0 : wanted.first[d];
    const std::ptrdiff_t last = wanted.last.empty() ? extent : wanted.last[d];
    if (first < 0 || last <= first || last > extent) {
      misuse(user.where,
             fmt::format("cannot acquire the cells from {} up to {} along dimension {} of \"{}\": a box "
                         "has at least one cell, and lies between 0 and {}",
                         first, last, d, array_.name(), extent));
    }
    first_[d] = static_cast<std::size_t>(first);
    last_[d] = static_cast<std::size_t>(last);
    first_tile_[d] = first_[d] / shape_.tile[d];
    last_tile_[d] = (last_[d] - 1) / shape_.tile[d] + 1;
  }
  tiles_ = list_tiles();
}

std::size_t box_access::tile_count() const {
  std::size_t count = 1;
  for (std::size_t d = 0; d != shape_.rank; ++d) count *= array_.tile_counts()[d];
  return count;
}

std::vector<std::size_t> box_access::list_tiles() const {
  if (!holds_) {
    // It may have a copy, a part of a reduction or a child of any tile that it has named.
    std::vector<std::size_t> concerned;
    std::ranges::set_union(array_.own_tiles(), array_.named_tiles(), std::back_inserter(concerned));
    std::erase_if(concerned, [&](std::size_t tile) {
      for (std::size_t d = 0; d != shape_.rank; tile /= array_.tile_counts()[d++]) {
        const std::size_t at = tile % array_.tile_counts()[d];
        if (at < first_tile_[d] || at >= last_tile_[d]) return true;
      }
      return false;
    });
    return concerned;
  }
  std::vector<std::size_t> all{0};
  for (std::size_t d = shape_.rank; d-- != 0;) {
    for (const std::size_t outer : std::exchange(all, {})) {
      for (std::size_t at = first_tile_[d]; at != last_tile_[d]; ++at)
        all.push_back(outer * array_.tile_counts()[d] + at);
    }
  }
  return all;
}

bool box_access::covers(const tile_box& tile) const {
  for (std::size_t d = 0; d != shape_.rank; ++d) {
    if (tile.first[d] < first_[d] || tile.first[d] + tile.extents[d] > last_[d]) return false;
  }
  return true;
}

data& box_access::make_local() {
  coordinates extents{};
  std::vector<cut> tile_cuts, box_cuts;
  std::size_t box_index = 0;
  for (std::size_t d = 0, box_parts = 1; d != shape_.rank; ++d) {
    const std::size_t begin = first_tile_[d] * shape_.tile[d];
    const std::size_t last_begin = (last_tile_[d] - 1) * shape_.tile[d];
    const std::size_t end = last_begin + std::min(shape_.tile[d], shape_.extents[d] - last_begin);
    extents[d] = end - begin;
    const std::size_t count = last_tile_[d] - first_tile_[d];
    tile_cuts.push_back({d, true, count, std::vector(count, shape_.tile[d])});
    tile_cuts.back().lengths.back() = end - last_begin;

    std::vector lengths{first_[d] - begin, last_[d] - first_[d], end - last_[d]};
    box_index += lengths[0] != 0 ? box_parts : 0;
    std::erase(lengths, 0);
    box_parts *= lengths.size();
    if (lengths.size() > 1) box_cuts.push_back({d, true, lengths.size(), lengths});
  }
  handle_registry& handles = cluster_.runtime().handles();
  whole_ = handles.create(
      {label(array_.name(), user_.where), shape_.element_bytes, {extents.data(), shape_.rank}});
  by_tile_ = handles.partition(*whole_, tile_cuts, true, user_.where);
  if (box_cuts.empty()) return *whole_;
  around_box_ = handles.partition(*whole_, box_cuts, true, user_.where);
  return *around_box_.children[box_index];
}

std::vector<task_ref> box_access::exchange_tiles(mode how) {
  const std::lock_guard held(submission_lock());
  std::vector<task_ref> posted;
  for (std::size_t index = 0; index != tiles_.size(); ++index) {
    if (how == mode::read && how_ == mode::write && covers(array_.box_of(tiles_[index]))) continue;
    data* const tile = array_.tile(tiles_[index], user_.where);
    data* const local = holds_ && problem_.empty() ? by_tile_.children[index].get() : nullptr;
    cluster_.handles().exchange_with_root({tile, how}, local, holder_, user_, problem_);
    std::ranges::copy(std::exchange(membership_of(*tile).transfers, {}), std::back_inserter(posted));
  }
  return posted;
}

access_guard box_access::acquire(data*& local) {
  // A rank may have contributed to a tile that it neither owns nor holds.
  cluster_.tasks().settle_tiles(*array_.tile(0, user_.where), tile_count());
  if (holds_) problem_ = cluster_.handles().failure_of_root([&] { local = &make_local(); });
  cluster_.accesses().await(exchange_tiles(mode::read), user_.where);
  access_guard access;
  std::exception_ptr thrown;
  try {
    if (!problem_.empty()) throw task_error(problem_, nullptr);
    if (holds_) access = cluster_.runtime().accesses().acquire(std::array{use{local, how_}}, user_.where);
  } catch (...) {
    thrown = std::current_exception();  // The owners have not heard of this, and still expect their tiles.
  }
  if (how_ != mode::read) exchange_tiles(mode::write);
  if (thrown) std::rethrow_exception(thrown);
  return access;
}

}  // namespace
}  // namespace sidus::detail

namespace sidus::mpi {

detail::access_guard cluster::acquire_cells(const detail::array_cells& wanted,
                                            const detail::rank_choice& place, detail::data*& local,
                                            std::source_location where) {
  state_->messages().require_may_wait_for_messages(where);
  if (wanted.array == nullptr) detail::misuse(where, "the array is empty or moved-from");
  if (&wanted.array->cluster() != state_.get())
    detail::misuse(where, fmt::format("\"{}\" is an array of another cluster", wanted.array->name()));
  const label user("acquire", where);
  std::unique_lock held(detail::submission_lock());
  const int holder = state_->accesses().holder_of({}, place, user);
  held.unlock();
  if (holder == every_rank)
    detail::misuse(
        where, fmt::format("cannot acquire \"{}\" on the owner of replicated data", wanted.array->name()));
  return detail::box_access(*state_, wanted, holder, user).acquire(local);
}

}  // namespace sidus::mpi
