#pragma once

#include <memory>

#include "driver/driver.hpp"

namespace sidus::detail {

/// On the current device.
[[nodiscard]] std::unique_ptr<stream> open_cuda_stream();

}  // namespace sidus::detail
