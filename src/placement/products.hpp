#pragma once

#include <string>

#include "driver/driver.hpp"

namespace sidus::detail {

/// What identical processors share in the store, such as "cuda:NVIDIA H100". For the CPUs it reads a file.
[[nodiscard]] SIDUS_INTERNAL std::string product_name(const device_info& about);

}  // namespace sidus::detail
