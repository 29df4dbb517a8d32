#pragma once

#include <memory>

#include "opencl_calls.hpp"
#include "program_cache.hpp"

namespace sidus::detail {

[[nodiscard]] std::unique_ptr<stream> open_opencl_stream(cl_context context, cl_device_id device,
                                                         program_cache& programs);

}  // namespace sidus::detail
