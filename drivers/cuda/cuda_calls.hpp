#pragma once

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include "driver/driver.hpp"

namespace sidus::detail {

inline void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) throw device_fault(fmt::format("{}: {}", call, cudaGetErrorString(status)));
}

/// The driver's functions that the runtime has no counterpart of. They give 0 for success.
struct context_calls {
  int (*get)(void** context) = nullptr;
  int (*set)(void* context) = nullptr;
  int (*wait_event)(void* context, cudaEvent_t event) = nullptr;
  int (*pointer_attribute)(void* value, int attribute, const void* address) = nullptr;

  static const context_calls& all() {
    static const context_calls found = [] {
      const auto find = [](const char* name, auto& function) {
        cudaGetDriverEntryPointByVersion(name, reinterpret_cast<void**>(&function), 13000, cudaEnableDefault);
      };
      context_calls result;
      find("cuCtxGetCurrent", result.get);
      find("cuCtxSetCurrent", result.set);
      find("cuCtxWaitEvent", result.wait_event);
      find("cuPointerGetAttribute", result.pointer_attribute);
      return result;
    }();
    return found;
  }
};

}  // namespace sidus::detail
