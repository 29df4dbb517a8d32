#include "opencl_calls.hpp"

#include <fmt/core.h>

#include "opencl_status.hpp"

namespace sidus::detail {

std::string describe_status(cl_int status, const char* call) {
  if (const char* name = opencl_status_name(status)) return fmt::format("{}: {}", call, name);
  return fmt::format("{}: OpenCL error {}", call, status);
}

}  // namespace sidus::detail
