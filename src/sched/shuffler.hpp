#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

#include "base/sync.hpp"

namespace sidus::detail {

/// Perturbs the schedule, so that a program that relies on an order which it never asked for goes wrong. Each
/// task gets a priority from the seed and its place in the order of submission. It is also held up for a
/// moment, so that others become ready beside it.
class shuffler {
 public:
  explicit shuffler(int seed) : seed_(static_cast<std::uint64_t>(seed)) {}

  [[nodiscard]] bool is_on() const { return seed_ != 0; }

  [[nodiscard]] int next_priority() {
    std::uint64_t mixed = seed_ << 32 ^ drawn_.fetch_add(1, std::memory_order_relaxed);
    for (int round = 0; round != 3; ++round) mixed = (mixed ^ mixed >> 31) * 0x9E3779B97F4A7C15U;
    return static_cast<int>(mixed >> 44) + 1;
  }

  /// For a task that got this priority, just before it starts.
  static void delay(int priority) {
    constexpr int longest_us = 200;
    if (priority % 2 != 0) std::this_thread::sleep_for(microseconds(priority % longest_us));
  }

 private:
  const std::uint64_t seed_;
  std::atomic<std::uint64_t> drawn_{0};
};

}  // namespace sidus::detail
