#pragma once

// The calls that a worker has forked, and not yet run: a work-stealing deque of fixed size (Chase and Lev,
// 2005).
//
// The owner pushes and pops at the bottom, and thieves take from the top. Positions only matter modulo the
// capacity, and the top never falls. A popping owner first lowers the bottom and then reads the top; a thief
// reads them in the other order. Both are sequentially consistent, so the two see each other when they meet
// at the last call, and settle that by a compare-and-swap on the top. The parking protocol needs the same of
// a push.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/sync.hpp"

namespace sidus::detail {

template <class Call, std::size_t Capacity = 1024>
class call_queue {
 public:
  using position = std::int64_t;

  [[nodiscard]] bool empty() const { return top_.load() >= bottom_.load(); }

  // For the owner.

  /// Where the next push goes.
  [[nodiscard]] position end() const { return bottom_.load(std::memory_order_relaxed); }

  /// Returns false if the queue is full.
  [[nodiscard]] bool push(Call& call) {
    const position at = end();
    // Acquire: the thief that raised the top has read the slot that this may reuse.
    if (at - top_.load(std::memory_order_acquire) == static_cast<position>(Capacity)) return false;
    slot(at).store(&call, std::memory_order_relaxed);
    bottom_.store(at + 1);
    return true;
  }

  /// The newest call, unless it was pushed before `floor` or has been stolen.
  [[nodiscard]] Call* pop(position floor) {
    const position at = end() - 1;
    if (at < floor || at < top_.load(std::memory_order_relaxed)) return nullptr;
    bottom_.store(at);
    position top = top_.load();
    Call* const call = slot(at).load(std::memory_order_relaxed);
    if (top < at) return call;
    const bool has_won = top == at && top_.compare_exchange_strong(top, at + 1);
    bottom_.store(at + 1, std::memory_order_release);
    return has_won ? call : nullptr;
  }

  /// For any thread: the oldest call, or null if there is none or another thread has just taken it.
  [[nodiscard]] Call* steal() {
    position top = top_.load();
    if (top >= bottom_.load()) return nullptr;
    Call* const call = slot(top).load(std::memory_order_relaxed);
    return top_.compare_exchange_strong(top, top + 1) ? call : nullptr;
  }

 private:
  std::atomic<Call*>& slot(position at) { return slots_[static_cast<std::size_t>(at) % Capacity]; }

  alignas(cache_line) std::atomic<position> top_{0};
  std::atomic<position> bottom_{0};
  std::array<std::atomic<Call*>, Capacity> slots_{};
};

}  // namespace sidus::detail
