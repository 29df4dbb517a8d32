#pragma once

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include "driver/driver.hpp"

namespace sidus::detail {

inline void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) throw device_fault(fmt::format("{}: {}", call, cudaGetErrorString(status)));
}

}  // namespace sidus::detail
