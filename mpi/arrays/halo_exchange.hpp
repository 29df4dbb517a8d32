#pragma once

// Brings a rank the ghost cells of one array that other ranks own, in one message from each neighbour.
//
// A message is a distributed handle of its sender's. A task there packs it, and a task on the receiver copies
// it to the buffer that loops read, so the cluster infers the transfer. Both ends derive the same list of
// boxes: the receiver's tiles in order, and the regions of each in order.
//
// After a loop that wrote the array, both ends know that the message is stale. After any other write, perhaps
// only the sender does. It packs again all the same, and the cluster's check of the receiver's copy then
// brings the new value (transport/reuse_ledger.hpp). If nothing was written, no cell travels.

#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "arrays/array_geometry.hpp"
#include "arrays/private_handles.hpp"
#include "arrays/region_copy.hpp"

namespace sidus::detail {

class distributed_array;

/// Where a region's cells are: the cell at `p` from the tile's origin is at `offset + p · strides`.
struct region_source {
  data* handle = nullptr;
  cell_layout layout;
  bool is_message = false;
};

/// It lasts as long as the array's owners do. Every rank makes it at the same point.
class halo_exchange {
 public:
  halo_exchange(distributed_array& array, std::source_location where);

  enum class staleness : std::uint8_t {
    /// The tiles' versions tell.
    unknown,
    /// This rank's tiles may have changed without a new version.
    suspected_here,
    /// Every rank says this at the same call.
    known_to_all,
  };
  /// Every rank calls it before tasks that read ghosts. `processors` has a bit for each kind that may copy.
  void refresh(staleness known, std::uint8_t processors, int priority, std::source_location where);
  /// `regions` are those of one of this rank's tiles.
  [[nodiscard]] std::vector<region_source> locate(std::size_t tile, const std::vector<region>& regions,
                                                  bool on_device) const;

 private:
  /// One way between two ranks. Both have both handles, though only the receiver has memory for `ghosts`.
  struct route {
    private_handle message;
    private_handle ghosts;
    std::shared_ptr<region_copy> unpack;
  };
  struct neighbour {
    route in;
    route out;
    std::shared_ptr<region_copy> pack;
    /// The sum of its sources' versions when it was last packed.
    std::uint64_t packed_version = 0;
  };

  [[nodiscard]] route make_route(int from, int to, std::size_t cells, std::source_location where) const;
  void plan_pack(neighbour& to, int rank, const std::vector<std::size_t>& their_tiles,
                 std::source_location where);

  distributed_array& array_;
  cluster_state& cluster_;
  const int me_;
  const std::int64_t first_id_;
  std::map<int, neighbour> neighbours_;
  /// For each own tile that needs them: where in their messages its regions of other ranks start, in order.
  std::unordered_map<std::size_t, std::vector<std::pair<int, table_word>>> arrivals_;
  /// A row of the value beyond a constant boundary.
  private_handle outside_;
};

}  // namespace sidus::detail
