#pragma once

// Plays a task graph in virtual time on CPU workers and one device, with a real `placement` deciding.
//
// The device is the engine's in outline. One thread issues the most urgent tasks into four streams, up to a
// bound, and their successors may follow at once. Kernels that overlap share the device, so each measures
// longer. A library's first call in each stream blocks the thread. Copies take turns in each direction.

#include <cstddef>
#include <string>
#include <vector>

#include "placement/test_bed.hpp"

namespace sidus::test {

struct job {
  std::string name;
  /// Indices of values.
  std::vector<std::size_t> reads;
  std::size_t updates;
  int priority;
  double cpu_ns;
  /// With the device to itself.
  double device_ns;
  /// 0 or 1.
  std::size_t library = 0;
};

struct program {
  std::size_t values;
  std::size_t value_bytes;
  std::vector<job> jobs{};
  double first_call_ns = 100e6;
  double copy_bytes_per_ns = 50;
};

struct outcome {
  double seconds = 0;
  int cpu_tasks = 0;
  int device_tasks = 0;
};

/// The values start on the host. `bed` has one device.
[[nodiscard]] outcome play(const program& graph, test_bed& bed);

}  // namespace sidus::test
