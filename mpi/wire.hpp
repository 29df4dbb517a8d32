#pragma once

// The MPI point-to-point calls, and nothing else. The caller holds `mpi_lock`.
//
// Two things travel. Batches of records arrive in order from each peer, through a few receives that are
// always posted. Bulk goes in chunks on the tag of a slot that its receiver has handed out. So MPI's own
// matching sees short lists and small tags, however many transfers the program has open.

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include <sidus/mpi/cluster.hpp>

namespace sidus::detail {

class wire {
 public:
  static constexpr std::size_t batch_bytes = std::size_t{32} << 10;
  /// Slots count from 1.
  static constexpr int bulk_slots = 64;

  /// `chunk_bytes` is the same on every rank, and fits in an `int`.
  wire(MPI_Comm ranks, std::size_t chunk_bytes);
  ~wire();
  wire(const wire&) = delete;
  wire& operator=(const wire&) = delete;

  /// Room for a record in the peer's batch, valid until the next call.
  [[nodiscard]] std::byte* append(int peer, std::size_t bytes);
  /// Sends every batch that has a record.
  void flush();

  struct batch {
    int peer;
    std::span<const std::byte> records;
  };
  /// The next batch to have arrived, valid until the next call.
  [[nodiscard]] std::optional<batch> receive();

  /// `owner` comes back from `collect` when all of the bytes have gone or come.
  void send_bulk(int peer, int slot, std::span<const std::byte> bytes, void* owner);
  void receive_bulk(int peer, int slot, std::span<std::byte> bytes, void* owner);
  void collect(std::vector<void*>& sent, std::vector<void*>& received);

  [[nodiscard]] bool has_batches_out() const { return !busy_peers_.empty(); }
  [[nodiscard]] bool has_bulk() const { return !bulk_.empty(); }
  /// For each peer.
  [[nodiscard]] const std::vector<std::uint64_t>& batches_sent() const { return batches_sent_; }
  [[nodiscard]] std::uint64_t batches_received() const { return batches_received_; }

 private:
  static constexpr std::size_t posted_receives = 8;

  struct sent_batch {
    std::vector<std::byte> records;
    MPI_Request request;
  };
  struct peer_state {
    std::vector<std::byte> filling;
    /// Only the oldest is tested, so a peer that is away costs one test however much waits for it.
    std::vector<sent_batch> out;
    std::size_t oldest = 0;
  };
  struct bulk {
    void* owner;
    bool sending;
    std::vector<MPI_Request> chunks;
  };

  void post_receive(std::size_t index);
  void send_batch(int peer);
  [[nodiscard]] bool reap(peer_state& peer);

  MPI_Comm ranks_;
  std::size_t chunk_bytes_;
  std::vector<peer_state> peers_;
  std::vector<int> filling_peers_;
  std::vector<int> busy_peers_;
  std::vector<std::vector<std::byte>> spare_;
  std::vector<std::uint64_t> batches_sent_;

  std::vector<std::byte> inbox_;
  std::array<MPI_Request, posted_receives> receives_{};
  std::uint64_t batches_received_ = 0;
  /// Whether the buffer of the last batch has yet to be posted again.
  bool lent_ = false;

  std::vector<bulk> bulk_;
};

}  // namespace sidus::detail
