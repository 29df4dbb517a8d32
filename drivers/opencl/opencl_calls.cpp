#include "opencl_calls.hpp"

#include <fmt/core.h>

namespace sidus::detail {

std::string describe_status(cl_int status, const char* call) {
#define SIDUS_NAMED(name) std::pair<cl_int, const char*>(name, #name)
  constexpr std::pair<cl_int, const char*> names[] = {
      SIDUS_NAMED(CL_DEVICE_NOT_AVAILABLE),    SIDUS_NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
      SIDUS_NAMED(CL_OUT_OF_RESOURCES),        SIDUS_NAMED(CL_OUT_OF_HOST_MEMORY),
      SIDUS_NAMED(CL_BUILD_PROGRAM_FAILURE),   SIDUS_NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
      SIDUS_NAMED(CL_INVALID_VALUE),           SIDUS_NAMED(CL_INVALID_COMMAND_QUEUE),
      SIDUS_NAMED(CL_INVALID_MEM_OBJECT),      SIDUS_NAMED(CL_INVALID_BUILD_OPTIONS),
      SIDUS_NAMED(CL_INVALID_KERNEL_NAME),     SIDUS_NAMED(CL_INVALID_ARG_VALUE),
      SIDUS_NAMED(CL_INVALID_ARG_SIZE),        SIDUS_NAMED(CL_INVALID_KERNEL_ARGS),
      SIDUS_NAMED(CL_INVALID_WORK_GROUP_SIZE), SIDUS_NAMED(CL_INVALID_WORK_ITEM_SIZE),
      SIDUS_NAMED(CL_INVALID_GLOBAL_WORK_SIZE)};
#undef SIDUS_NAMED
  for (const auto& [code, name] : names) {
    if (code == status) return fmt::format("{}: {}", call, name);
  }
  return fmt::format("{}: OpenCL error {}", call, status);
}

}  // namespace sidus::detail
