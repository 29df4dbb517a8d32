#pragma once

// What carries bytes between ranks: MPI, or a simulation of it. The caller holds `mpi_lock`.
//
// Two things travel. Batches of records arrive in order from each peer. Chunks of bulk go on a slot that
// their receiver has handed out, and meet their receives in order.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace sidus::detail {

class network {
 public:
  static constexpr std::size_t batch_bytes = std::size_t{32} << 10;
  /// Slots count from 1, and every MPI has this many tags.
  static constexpr std::size_t most_slots = 32767;

  virtual ~network() = default;

  /// Room for a record in the peer's batch, valid until the next call.
  [[nodiscard]] virtual std::byte* append(int peer, std::size_t bytes) = 0;
  /// Sends every batch that has a record.
  virtual void flush() = 0;
  /// Returns whether any batch has yet to leave.
  [[nodiscard]] virtual bool reap() = 0;

  struct batch {
    int peer;
    std::span<const std::byte> records;
  };
  /// The next batch to have arrived, valid until the next call.
  [[nodiscard]] virtual std::optional<batch> receive() = 0;

  using chunk = std::uint64_t;
  [[nodiscard]] virtual chunk send_chunk(int peer, int slot, std::span<const std::byte> bytes) = 0;
  [[nodiscard]] virtual chunk receive_chunk(int peer, int slot, std::span<std::byte> bytes) = 0;
  /// Is not called again once it has returned true.
  [[nodiscard]] virtual bool has_ended(chunk started) = 0;
};

}  // namespace sidus::detail
