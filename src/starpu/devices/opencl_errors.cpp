#include <starpu.h>

#include <cstdlib>

#include "opencl/opencl_status.hpp"

const char* starpu_opencl_error_string(cl_int status) {
  const char* name = sidus::detail::opencl_status_name(status);
  return name != nullptr ? name : "an unknown OpenCL status";
}

void starpu_opencl_display_error(const char* function, const char* file, int line, const char* message,
                                 cl_int status) {
  fprintf(stderr, "%s:%d: in %s: %s%sOpenCL error %d: %s\n", file, line, function,
          message != nullptr ? message : "", message != nullptr ? ": " : "", status,
          starpu_opencl_error_string(status));
}

void starpu_opencl_report_error(const char* function, const char* file, int line, const char* message,
                                cl_int status) {
  starpu_opencl_display_error(function, file, line, message, status);
  std::abort();
}
