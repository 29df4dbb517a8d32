#pragma once

// Device memory that other processes map through CUDA IPC. Both functions work on the current device.

#include <memory>

#include "driver/driver.hpp"

namespace sidus::detail {

[[nodiscard]] std::unique_ptr<shared_buffer> allocate_shared_cuda_buffer(int ordinal, std::size_t bytes);
[[nodiscard]] std::unique_ptr<shared_buffer> map_shared_cuda_buffer(const shared_buffer_key& key);

}  // namespace sidus::detail
