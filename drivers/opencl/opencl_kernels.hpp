#pragma once

// The driver's own kernels, for the functions of `stream` that have these names.

#include <sidus/opencl.hpp>

#include "driver/driver.hpp"

namespace sidus::detail {

void launch_fill(opencl_queue& queue, void* buffer, std::span<const std::byte> pattern, std::size_t count);
void launch_combine(opencl_queue& queue, arithmetic how, void* into, void* from, std::size_t count);

}  // namespace sidus::detail
