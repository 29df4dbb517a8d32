#pragma once

#include <cstdio>

#include <sidus/runtime.hpp>

namespace sidus::detail {

/// The name of the empty tasks that pull values to a device.
inline constexpr const char* calibration_task = "sidus calibrate";

/// Measures every link of an idle runtime, prints each as it goes, and stores them. Throws `error` if a link
/// cannot be measured, once the others are stored, or if the store cannot be written.
void calibrate(runtime& rt, std::FILE* out);

}  // namespace sidus::detail
