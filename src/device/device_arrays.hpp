#pragma once

// The small arrays that a batch body puts on the device, such as the addresses of its tiles.
//
// Each has a buffer on the device and a copy on the host, from which it is uploaded in the body's stream.
// Both last until the next `begin`, so whoever keeps this object may repeat those uploads. Like a library's
// workspace, the buffers are outside the device's budget. One thread at a time uses it.

#include <cstddef>
#include <span>
#include <vector>

#include <sidus/detail/batch_call.hpp>

#include "driver/driver.hpp"

namespace sidus::detail {

class device_arrays final : public array_store {
 public:
  explicit device_arrays(accelerator& device) : device_(device) {}
  /// No work uses the arrays any more.
  ~device_arrays();
  device_arrays(const device_arrays&) = delete;
  device_arrays& operator=(const device_arrays&) = delete;

  /// Reuses the buffers of earlier arrays, whose work is over, for a body that is given this stream.
  void begin(stream& queue) {
    queue_ = &queue;
    used_ = 0;
  }
  [[nodiscard]] void* upload(std::span<const std::byte> bytes) override;

 private:
  struct array {
    std::vector<std::byte> on_host;
    void* buffer = nullptr;
    /// The device was full, so the buffer is pinned memory, which its kernels read in place.
    bool is_pinned = false;
  };

  [[nodiscard]] array& take(std::size_t bytes);

  accelerator& device_;
  stream* queue_ = nullptr;
  /// The first `used_` are the present body's.
  std::vector<array> arrays_;
  std::size_t used_ = 0;
};

}  // namespace sidus::detail
