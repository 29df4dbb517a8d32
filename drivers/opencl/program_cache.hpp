#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <sidus/opencl.hpp>

#include "opencl_calls.hpp"

namespace sidus::detail {

/// The programs and kernels that one device has built. Only the device's thread uses it.
class program_cache {
 public:
  program_cache(cl_context context, cl_device_id device) : context_(context), device_(device) {}

  /// Throws `error`, with the build log if the program does not compile.
  [[nodiscard]] cl_kernel kernel(const std::shared_ptr<const opencl_source>& source, std::string_view name);

 private:
  struct build {
    opencl_owner<cl_program, clReleaseProgram> program;
    /// A failed build is kept too, so that every task does not run the compiler again.
    std::string problem;
    std::map<std::string, opencl_owner<cl_kernel, clReleaseKernel>, std::less<>> kernels;
  };

  [[nodiscard]] build compile(const opencl_source& source) const;

  cl_context context_;
  cl_device_id device_;
  /// Holding each source keeps its address from being reused.
  std::map<std::shared_ptr<const opencl_source>, build> builds_;
};

}  // namespace sidus::detail
