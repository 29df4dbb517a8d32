#pragma once

// Moves values to and from one device, on the device's copy streams.
//
// Memory that the device reaches directly is copied in place, a plane at a time. Anything else goes in pieces
// through pinned staging, so that no copy blocks the thread that issues kernels, and packing one piece
// overlaps the transfer of another.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/buffer_pool.hpp"
#include "data/coherence.hpp"
#include "data/host_lease.hpp"
#include "device/copy_meter.hpp"
#include "device/replica_traffic.hpp"
#include "device/stream_set.hpp"

namespace sidus::detail {

struct traffic {
  copy_totals in;
  copy_totals out;
};

class copier final : public replica_traffic {
 public:
  copier(accelerator& device, memory_id memory, stream_set& streams, coherence& values, placement& learner,
         traffic& counts);

  /// Makes the device a holder of a gathered value, copying it from the host or from another device if need
  /// be. That device's replica is added to `loans`, for the caller to end once the copy is over.
  void fetch(replica& copy, std::vector<replica*>& loans) {
    if ((copy.of->status.load(std::memory_order_acquire) & status_bit(memory_)) == 0)
      fetch_missing(copy, loans);
  }
  /// Enqueues the whole copy of the host's value into the replica. Besides a fault, it throws what a lease
  /// does.
  void upload(replica& copy);
  /// Enqueues the upload of a stretch of a contiguous value.
  void upload(replica& copy, std::size_t first, std::size_t last);
  [[nodiscard]] bool is_uploading() const {
    return !streams_.uploads().reached(streams_.uploads().last_point());
  }
  /// Whether an upload that is under way goes through staging.
  [[nodiscard]] bool is_staging() const { return !upload_pieces_.empty(); }
  void finish_uploads();

  [[nodiscard]] bool is_idle(const replica& copy) const override { return streams_.is_idle(copy); }
  /// `poll` does the work.
  void write_back(replica& copy) override { downloads_.push_back({&copy}); }

  /// Adds the nodes whose write-backs have ended to `resumed`. Returns whether anything moved.
  bool poll(node_list& resumed);
  /// Gives up every write-back. The streams are drained.
  void abandon(std::string_view problem, node_list& resumed);

  [[nodiscard]] bool has_write_backs() const { return !downloads_.empty(); }

 private:
  struct piece {
    /// Empty for a piece that goes straight to its place.
    std::span<std::byte> staging;
    std::size_t offset;
    std::uint64_t point;
    std::size_t bytes = 0;
  };
  struct download {
    replica* copy;
    host_lease host{};
    /// Why the host could not take it.
    std::string problem{};
    std::size_t enqueued_bytes = 0;
    std::size_t pieces = 0;
    /// Where the last part ends, once all are enqueued.
    std::uint64_t point = 0;
  };

  void fetch_missing(replica& copy, std::vector<replica*>& loans);
  /// Gives a reduction's private copy its first value, which no memory has to send.
  void start_private_copy(replica& copy);
  void copy_from(memory_id other, const replica& source, replica& copy);
  void upload_from(const host_lease& host, replica& copy, std::size_t first, std::size_t last);
  [[nodiscard]] bool is_direct(const host_lease& host, replica& copy);
  [[nodiscard]] std::span<std::byte> take_staging(std::size_t bytes_left);
  void reclaim_upload_staging();
  /// Returns whether all of it is enqueued.
  bool enqueue(download& job);
  [[nodiscard]] bool enqueue_bytes(download& job);
  bool collect(node_list& resumed);
  void complete_write_back(std::string_view problem, bool is_lost, node_list& resumed);

  accelerator& device_;
  const memory_id memory_;
  stream_set& streams_;
  coherence& values_;
  copy_meter inward_;
  copy_meter outward_;
  buffer_pool staging_;
  std::deque<piece> upload_pieces_;
  std::deque<piece> download_pieces_;
  std::deque<download> downloads_;
  /// How many of `downloads_`, from the front, are wholly enqueued.
  std::size_t enqueued_ = 0;
};

}  // namespace sidus::detail
