#pragma once

// A short queue of small messages from one process to another, in memory that both have attached.
//
// The sender fills a slot and then stores the message's number in it, which publishes it. The receiver copies
// the message out and then stores that number in `taken`, which frees the slot. Each word has one writer.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "base/sync.hpp"

namespace sidus::detail {

/// All zeros is an empty one.
struct mailbox {
  static constexpr std::size_t depth = 4;
  static constexpr std::size_t most_bytes = 1025;

  /// A word travels in the same cache line as its number.
  struct alignas(cache_line) slot {
    std::uint64_t number;
    std::size_t bytes;
    std::array<std::byte, most_bytes> content;
  };

  std::array<slot, depth> slots;
  alignas(cache_line) std::uint64_t taken;
};

/// One process's end of a mailbox. It either sends or receives, on one thread at a time.
class mailbox_end {
 public:
  explicit mailbox_end(mailbox& shared) : shared_(&shared) {}

  [[nodiscard]] bool has_room() {
    // Reading the receiver's word is a cache miss, so that waits until it matters.
    if (count_ - seen_taken_ == mailbox::depth)
      seen_taken_ = std::atomic_ref(shared_->taken).load(std::memory_order_acquire);
    return count_ - seen_taken_ != mailbox::depth;
  }
  /// There is room.
  void put(std::span<const std::byte> message) {
    mailbox::slot& next = shared_->slots[count_ % mailbox::depth];
    next.bytes = message.size();
    std::memcpy(next.content.data(), message.data(), message.size());
    std::atomic_ref(next.number).store(++count_, std::memory_order_release);
  }

  /// Returns the length of the message, if there is one.
  [[nodiscard]] std::optional<std::size_t> take(std::span<std::byte, mailbox::most_bytes> to) {
    mailbox::slot& next = shared_->slots[count_ % mailbox::depth];
    if (std::atomic_ref(next.number).load(std::memory_order_acquire) != count_ + 1) return std::nullopt;
    const std::size_t bytes = next.bytes;
    std::memcpy(to.data(), next.content.data(), bytes);
    std::atomic_ref(shared_->taken).store(++count_, std::memory_order_release);
    return bytes;
  }

 private:
  mailbox* shared_;
  /// How many messages this end has put or taken.
  std::uint64_t count_ = 0;
  std::uint64_t seen_taken_ = 0;
};

}  // namespace sidus::detail
