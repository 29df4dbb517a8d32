#include "program_cache.hpp"

#include <fmt/core.h>

namespace sidus::detail {

program_cache::build program_cache::compile(const opencl_source& source) const {
  const char* text = source.text.c_str();
  cl_int status = CL_SUCCESS;
  build result;
  result.program.reset(clCreateProgramWithSource(context_, 1, &text, nullptr, &status));
  if (status != CL_SUCCESS) throw error(describe_status(status, "clCreateProgramWithSource"));
  status = clBuildProgram(result.program.get(), 1, &device_, source.options.c_str(), nullptr, nullptr);
  if (status != CL_SUCCESS) {
    const std::string log = query_text([&](std::size_t capacity, void* buffer, std::size_t* size) {
      return clGetProgramBuildInfo(result.program.get(), device_, CL_PROGRAM_BUILD_LOG, capacity, buffer,
                                   size);
    });
    result.problem = fmt::format("{} does not build ({}):\n{}", source.origin,
                                 describe_status(status, "clBuildProgram"), log);
  }
  return result;
}

cl_kernel program_cache::kernel(const std::shared_ptr<const opencl_source>& source, std::string_view name) {
  auto built = builds_.find(source);
  if (built == builds_.end()) {
    // Programs that only we still hold will not be asked for again.
    std::erase_if(builds_, [](const auto& entry) { return entry.first.use_count() == 1; });
    built = builds_.emplace(source, compile(*source)).first;
  }
  auto& [program, problem, kernels] = built->second;
  if (!problem.empty()) throw error(problem);
  if (const auto found = kernels.find(name); found != kernels.end()) return found->second.get();

  cl_int status = CL_SUCCESS;
  cl_kernel created = clCreateKernel(program.get(), std::string(name).c_str(), &status);
  if (status != CL_SUCCESS) {
    throw error(fmt::format("{} has no kernel \"{}\" ({})", source->origin, name,
                            describe_status(status, "clCreateKernel")));
  }
  return kernels.emplace(name, created).first->second.get();
}

}  // namespace sidus::detail
