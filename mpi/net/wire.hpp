#pragma once

// The MPI point-to-point calls, and nothing else. Batches come through a few receives that are always posted,
// and a slot is a tag. So MPI's own matching sees short lists and small tags, however many transfers the
// program has open.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <sidus/mpi/cluster.hpp>

#include "net/network.hpp"

namespace sidus::detail {

class SIDUS_INTERNAL wire final : public network {
 public:
  /// It takes `most_slots` + 1 tags, from `first_tag` on.
  explicit wire(MPI_Comm ranks, int first_tag = 0);
  ~wire() override;
  wire(const wire&) = delete;
  wire& operator=(const wire&) = delete;

  std::byte* append(int peer, std::size_t bytes) override;
  void flush() override;
  bool reap() override;
  std::optional<batch> receive() override;
  chunk send_chunk(int peer, int slot, std::span<const std::byte> bytes) override;
  chunk receive_chunk(int peer, int slot, std::span<std::byte> bytes) override;
  bool has_ended(chunk started) override;

  /// Sends the peer a last, empty message, and posts the receive of the peer's. While that is open, MPI keeps
  /// the communicator even if it is freed.
  void exchange_farewells(int peer);
  /// Whether every batch and farewell has left, and every farewell has come. The communicator may be freed.
  [[nodiscard]] bool has_parted();
  /// Cancels the posted receives. Batches that have yet to leave still need their buffers.
  void stop_receiving();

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

  void post_receive(std::size_t index);
  void send_batch(int peer);
  [[nodiscard]] bool reap(peer_state& peer);

  MPI_Comm ranks_;
  const int first_tag_;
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
  std::vector<MPI_Request> farewell_sends_;
  std::vector<MPI_Request> farewell_receives_;
};

}  // namespace sidus::detail
