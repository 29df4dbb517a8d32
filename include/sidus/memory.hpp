#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace sidus {

/// How one memory has been used since the runtime started. Sizes are in bytes.
struct memory_usage {
  /// "host", a device's name, or "disk".
  std::string name;
  std::size_t budget = 0;
  /// What Sidus holds there for handles, now and at most. Borrowed memory does not count.
  std::size_t used = 0;
  std::size_t peak = 0;
  /// What was copied to and from a device or the disk. The host's are 0.
  std::uint64_t bytes_in = 0;
  std::uint64_t bytes_out = 0;
  /// How many buffers were given up to make room.
  std::uint64_t evictions = 0;
};

}  // namespace sidus
