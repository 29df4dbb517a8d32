#pragma once

#include <cuda_runtime_api.h>

#include "driver/driver.hpp"

namespace sidus::detail {

/// As `stream::capture`.
[[nodiscard]] std::unique_ptr<captured_work> capture_graph(cudaStream_t line,
                                                           const std::function<bool()>& enqueue);

}  // namespace sidus::detail
