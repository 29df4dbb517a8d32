#pragma once

// The driver's own kernels, for the functions of `stream` that have these names. Each returns the status of
// its launch.

#include <cuda_runtime_api.h>

#include "driver/driver.hpp"

namespace sidus::detail {

[[nodiscard]] cudaError_t launch_copy_boxes(cudaStream_t line, std::span<const box_copy> boxes);
[[nodiscard]] cudaError_t launch_fill(cudaStream_t line, void* buffer, std::span<const std::byte> pattern,
                                      std::size_t count);
[[nodiscard]] cudaError_t launch_combine(cudaStream_t line, arithmetic how, void* into, void* from,
                                         std::size_t count);

}  // namespace sidus::detail
