#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "graph/node.hpp"

namespace sidus::detail {

class stream;

/// What a C program knows a handle by. The handle owns it.
class outside_view {
 public:
  virtual ~outside_view() = default;

  /// For a handle of the same shape, without a value.
  [[nodiscard]] virtual std::unique_ptr<outside_view> clone(data& copy) const = 0;

  // The rest is for a foreign handle, whose buffers only the program's own functions understand. One thread
  // at a time allocates or frees in a memory.

  /// Returns false if there is no room.
  [[nodiscard]] virtual bool allocate(memory_id memory) noexcept = 0;
  virtual void free(memory_id memory) noexcept = 0;
  /// Between the host and a device, in that device's stream.
  virtual void copy(memory_id from, memory_id to, stream& line) = 0;
  /// The value in the host buffer, for the disk.
  [[nodiscard]] virtual bool can_pack() const = 0;
  [[nodiscard]] virtual std::vector<std::byte> pack() = 0;
  virtual void unpack(std::span<const std::byte> packed) = 0;
};

}  // namespace sidus::detail
