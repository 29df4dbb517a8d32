#pragma once

// Cuts a curve of tiles into stretches of equal load, when each rank knows only the loads of its own tiles.
// It is free of MPI and threads, and no rank ever sees all the tiles.
//
//   1. The ranks add up their loads on a tree, and stop there if those are even enough.
//   2. Each rank is the *directory* of an equal stretch of the curve, whose loads the owners send it.
//   3. A scan on the tree tells each directory the load that comes before its stretch.
//   4. The directories find the tiles in which the running total passes each of some equal steps. The two
//      ends of such a tile are candidates for a cut.
//   5. Rank 0 chooses among those so that the busiest rank has the least, and sends the cuts down the tree.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "distribution/tile_curve.hpp"

namespace sidus::detail {

/// Messages between two ranks arrive in order.
class peer_link {
 public:
  using words = std::vector<std::uint64_t>;

  /// It does not wait for the peer.
  virtual void send(int peer, words message) = 0;
  [[nodiscard]] virtual words receive(int peer) = 0;

 protected:
  ~peer_link() = default;
};

struct tile_load {
  std::size_t tile;
  std::uint64_t load;
};

/// What one rank brings to the survey.
struct load_census {
  int rank;
  int ranks;
  const tile_curve& curve;
  std::function<int(std::size_t tile)> owner;
  std::span<const tile_load> own;
  /// Not 0 if this rank has found a mistake, which ends the survey on all.
  std::uint64_t objection = 0;
};

/// Every rank gets the same.
struct load_verdict {
  /// The highest of the ranks' objections.
  std::uint64_t objection = 0;
  bool has_same_sizes = true;
  /// The load of the busiest rank over the mean, as it is and with the new owners.
  double measured = 1;
  double expected = 1;
  /// As `curve_distribution` takes them. Empty if moving tiles would gain too little.
  std::vector<std::size_t> starts{};
};

/// Every rank calls this.
[[nodiscard]] SIDUS_INTERNAL load_verdict survey_loads(peer_link& link, const load_census& mine);

}  // namespace sidus::detail
