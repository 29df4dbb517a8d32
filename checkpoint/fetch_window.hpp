#pragma once

#include <cstddef>
#include <deque>
#include <mutex>

#include "graph/node.hpp"

namespace sidus::detail::checkpoint {

/// Lets only a few of a save's ready steps fetch their tiles to the host at a time. If all did at once, the
/// disk would be idle until a device had found host memory for the whole array. Thread-safe.
class fetch_window {
 public:
  explicit fetch_window(std::size_t tile_bytes) : room_(least_tiles + window_bytes / (tile_bytes + 1)) {}

  /// Returns false if the step has to wait, and a later `leave` returns it.
  [[nodiscard]] bool enter(node& step) {
    const std::lock_guard held(lock_);
    if (room_ == 0) {
      waiting_.push_back(&step);
      return false;
    }
    --room_;
    return true;
  }

  /// Returns the step that takes the caller's place, if any is waiting.
  [[nodiscard]] node* leave() {
    const std::lock_guard held(lock_);
    if (waiting_.empty()) {
      ++room_;
      return nullptr;
    }
    node* const next = waiting_.front();
    waiting_.pop_front();
    return next;
  }

 private:
  static constexpr std::size_t least_tiles = 3;
  static constexpr std::size_t window_bytes = std::size_t{1} << 24;

  std::mutex lock_;
  std::size_t room_;
  std::deque<node*> waiting_;
};

}  // namespace sidus::detail::checkpoint
