#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <source_location>
#include <span>
#include <vector>

#include <sidus/detail/export.hpp>
#include <sidus/mpi/cluster.hpp>
#include <sidus/mpi/distributed.hpp>

namespace sidus::mpi {
template <class T, std::size_t Rank>
class array;
}  // namespace sidus::mpi

namespace sidus::detail {

class balancer_state;

/// A cluster, and the call site of a function that has no room for a default argument.
struct cluster_at {
  cluster_at(mpi::cluster& named, std::source_location site = std::source_location::current())
      : world(named), where(site) {}
  mpi::cluster& world;
  std::source_location where;
};

/// Data that a balancer can move, with its type erased.
class movable;
using movable_pointer = std::shared_ptr<movable>;

/// Each of the list's items has `width` of the handles.
SIDUS_API movable_pointer movable_list(std::span<const use> handles, std::size_t width,
                                       const cluster_at& user);
SIDUS_API movable_pointer movable_tiles(tiling* tiles, const cluster_at& user);
SIDUS_API movable_pointer movable_array(const std::shared_ptr<array_core>& array, const cluster_at& user);

template <listed Handles>
movable_pointer movable_of(const Handles& list, const cluster_at& user) {
  return movable_list(uses_of<mode::write, true>(list), 1, user);
}
template <class Compounds>
  requires composed<std::iter_value_t<decltype(std::begin(std::declval<const Compounds&>()))>>
movable_pointer movable_of(const Compounds& list, const cluster_at& user) {
  std::vector<use> handles;
  std::size_t width = 1;
  for (const auto& each : list) {
    const auto parts = uses_of<mode::write, true>(each);
    handles.insert(handles.end(), parts.begin(), parts.end());
    width = parts.size();
  }
  return movable_list(handles, width, user);
}
template <class T>
movable_pointer movable_of(const mpi::tiled_matrix<T>& tiles, const cluster_at& user) {
  return movable_tiles(door::inside(tiles), user);
}
template <class T, std::size_t Rank>
movable_pointer movable_of(const mpi::array<T, Rank>& tiles, const cluster_at& user) {
  return movable_array(door::state(tiles), user);
}

}  // namespace sidus::detail

namespace sidus::mpi {

/// What `balancer::rebalance` has found. Every rank gets the same.
struct load_report {
  /// The time of the busiest rank, over the mean of all ranks. 1 is even.
  double measured = 1;
  /// The same for the new owners, if the tasks go on taking as long.
  double expected = 1;
  /// Whether the data has new owners. It stays where it is if moving would gain too little.
  bool moved = false;
};

/// While it lives, Sidus times the tasks that work on some data, so that `rebalance` can even out the ranks'
/// work. Every rank creates it in the same place among its distributed data.
///
/// A task's time counts for the tiles that it writes or, if it writes nothing, for those that it reads.
class SIDUS_API balancer {
 public:
  /// Each of `data` is an array, a tiled matrix, or a range of distributed handles or compounds, which are
  /// then its tiles. All have as many tiles, and the same owners; the tiles at one place move together.
  template <class... Data>
    requires(sizeof...(Data) != 0)
  explicit balancer(const detail::cluster_at& world, const Data&... data) {
    start(world, {movable_of(data, world)...});
  }

  /// Collective: waits as `cluster::wait(no_write_back)` does, and then migrates tiles so that every rank has
  /// about the same share of the time since the last call. Each rank gets tiles that lie together; in a
  /// range, those are consecutive. It does not wait for the values to arrive.
  load_report rebalance(std::source_location where = std::source_location::current());

  balancer(balancer&&) noexcept = default;
  balancer& operator=(balancer&&) noexcept = default;
  ~balancer() = default;

 private:
  void start(const detail::cluster_at& world, std::vector<detail::movable_pointer> data);

  std::shared_ptr<detail::balancer_state> state_;
};

}  // namespace sidus::mpi
