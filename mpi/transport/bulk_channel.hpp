#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "graph/node.hpp"

namespace sidus::detail {

/// A way for the chunks of large values to travel between two ranks. Records go through the network all the
/// same. The poller calls it, under `mpi_lock`.
///
/// The chunks of one value use a slot that their receiver has handed out, and meet their receives in order.
class bulk_channel {
 public:
  /// Names a send or a receive that has started.
  using chunk = std::uint64_t;

  virtual ~bulk_channel() = default;

  /// The bytes are in `memory`, and stay there until the chunk has ended.
  [[nodiscard]] virtual chunk send(int peer, int slot, std::span<const std::byte> bytes,
                                   memory_id memory) = 0;
  [[nodiscard]] virtual chunk receive(int peer, int slot, std::span<std::byte> bytes, memory_id memory) = 0;
  /// Is not called again once it has returned true.
  [[nodiscard]] virtual bool has_ended(chunk started, memory_id memory) = 0;
};

/// Chooses each peer's channel. The two ranks of a pair must choose alike.
class bulk_routes {
 public:
  [[nodiscard]] virtual bulk_channel& channel_to(int peer) = 0;
  /// Whether every channel can be given buffers on some device, and on this one. A value may go to several
  /// peers from one buffer. The host's buffers always do.
  [[nodiscard]] virtual bool reaches_devices() const = 0;
  [[nodiscard]] virtual bool reaches(memory_id device) const = 0;

 protected:
  ~bulk_routes() = default;
};

}  // namespace sidus::detail
