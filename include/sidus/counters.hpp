#pragma once

#include <cstdint>

namespace sidus {

/// What one runtime has done since it started. Every figure only grows.
struct runtime_counters {
  /// The program's tasks on this rank; transfers and Sidus's own work do not count.
  std::uint64_t tasks_submitted = 0;
  std::uint64_t tasks_finished = 0;
  /// Of those finished: the ones that failed or were skipped, and the ones that went to a device.
  std::uint64_t tasks_failed = 0;
  std::uint64_t tasks_on_devices = 0;

  /// Messages between ranks, and the bytes of their values. Those that this rank relays count as both.
  std::uint64_t messages_sent = 0;
  std::uint64_t messages_received = 0;
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;

  /// Sums over `runtime::memories()`, which has each memory's part.
  std::uint64_t bytes_to_devices = 0;
  std::uint64_t bytes_from_devices = 0;
  std::uint64_t evictions = 0;
};

}  // namespace sidus
