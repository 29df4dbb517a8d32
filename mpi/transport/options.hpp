#pragma once

#include <cstddef>
#include <cstdint>

namespace sidus::detail {

struct transport_limits {
  std::size_t eager_bytes = std::size_t{8} << 10;
  /// The same on every rank.
  std::size_t chunk_bytes = std::size_t{4} << 20;
  /// For a value that is still coming home from a device.
  std::size_t streamed_chunk_bytes = std::size_t{1} << 20;
  /// For a value that goes from device to device. The same on every rank.
  std::size_t device_chunk_bytes = std::size_t{16} << 20;
  /// On one host, MPI copies a smaller value in less time than a copy thread takes to wake.
  std::size_t least_host_copy_bytes = std::size_t{512} << 10;
  /// With fewer points, a tile's core (arrays/tile_core.hpp) hides too little of a halo's way to earn a task.
  std::size_t least_core_points = std::size_t{1} << 16;
};

struct transport_options {
  int rank;
  /// Whether the runtime's threads poll, and whether they must even when nothing is open, to serve as a
  /// relay.
  bool background;
  bool listens;
  /// 0 if this rank starts no trees.
  std::size_t tree_readers;
  /// Whether the network can be given devices' buffers.
  bool takes_devices;
  transport_limits limits;
  /// Whether the application may call MPI as soon as it sees the last transfer end, and must not meet the
  /// poller there.
  bool takes_turns = false;
  /// What the runtime's recorder, if any, calls the cluster.
  std::uint32_t traced_as = 0;
  /// The smallest host budget of any rank, which sets the credit that a sender starts with. With 0, the other
  /// ranks are taken to have this one's.
  std::size_t least_budget = 0;
  /// If not, it leaves the hops of every offer to the sender.
  bool relays = true;
  /// If not, a sender starts with very little credit, whatever `least_budget` is.
  bool knows_budgets = true;
};

}  // namespace sidus::detail
