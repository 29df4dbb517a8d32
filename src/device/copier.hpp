#pragma once

// Moves values between the host and one device, on the device's copy lanes.
//
// Memory that the device reaches directly is copied in place, a plane at a time. Anything else goes in pieces
// through pinned staging, so that no copy blocks the thread that issues kernels, and packing one piece
// overlaps the transfer of another.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string_view>

#include "data/buffer_pool.hpp"
#include "data/coherence.hpp"
#include "device/lanes.hpp"

namespace sidus::detail {

class copier {
 public:
  copier(accelerator& device, lane_set& lanes, coherence& values);

  /// Enqueues the whole copy of the host's value into the replica.
  void upload(data& target, replica& copy);
  /// Takes on a write-back that coherence has begun. `poll` does the work.
  void write_back(data& target, replica& copy) { downloads_.push_back({&target, &copy}); }

  /// Adds the nodes whose write-backs have landed to `resumed`. Returns whether anything moved.
  bool poll(node_list& resumed);
  /// Gives up every write-back. The lanes are drained.
  void abandon(std::string_view problem, node_list& resumed);

  [[nodiscard]] bool has_write_backs() const { return !downloads_.empty(); }

 private:
  struct piece {
    std::span<std::byte> staging;
    std::size_t offset;
    std::uint64_t point;
  };
  struct download {
    data* target;
    replica* copy;
    std::size_t enqueued_bytes = 0;
    std::size_t pieces = 0;
    /// Where the last part ends, once all are enqueued.
    std::uint64_t point = 0;
  };

  [[nodiscard]] bool is_direct(const data& target, replica& copy);
  [[nodiscard]] std::span<std::byte> take_staging(std::size_t bytes_left);
  void reclaim_upload_staging();
  /// Returns whether all of it is enqueued.
  bool enqueue(download& job);
  bool collect(node_list& resumed);
  void land(std::string_view problem, node_list& resumed);

  accelerator& device_;
  lane_set& lanes_;
  coherence& values_;
  buffer_pool staging_;
  std::deque<piece> upload_pieces_;
  std::deque<piece> download_pieces_;
  std::deque<download> downloads_;
  /// How many of `downloads_`, from the front, are wholly enqueued.
  std::size_t enqueued_ = 0;
};

}  // namespace sidus::detail
