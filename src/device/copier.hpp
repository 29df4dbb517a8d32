#pragma once

// Moves values to and from one device, on the device's copy lanes.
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

#include "data/buffer_pool.hpp"
#include "data/coherence.hpp"
#include "data/host_lease.hpp"
#include "device/copy_meter.hpp"
#include "device/lanes.hpp"

namespace sidus::detail {

struct traffic {
  copy_totals in;
  copy_totals out;
};

class copier {
 public:
  copier(accelerator& device, memory_id memory, lane_set& lanes, coherence& values, placement& learner,
         traffic& counts);

  /// Enqueues the whole copy of the host's value into the replica. Besides a fault, it throws what a lease
  /// does.
  void upload(replica& copy);
  /// The same for a stretch of a contiguous value.
  void upload(replica& copy, std::size_t first, std::size_t last);
  /// The same from another device's replica.
  void copy_from(memory_id other, const replica& source, replica& copy);
  [[nodiscard]] bool is_uploading() const { return !lanes_.uploads().reached(lanes_.uploads().last_point()); }
  /// Whether an upload that is under way goes through staging.
  [[nodiscard]] bool is_staging() const { return !upload_pieces_.empty(); }
  void finish_uploads();

  /// Takes on a write-back that coherence has begun. `poll` does the work.
  void write_back(replica& copy) { downloads_.push_back({&copy}); }

  /// Adds the nodes whose write-backs have landed to `resumed`. Returns whether anything moved.
  bool poll(node_list& resumed);
  /// Gives up every write-back. The lanes are drained.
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
  lane_set& lanes_;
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
