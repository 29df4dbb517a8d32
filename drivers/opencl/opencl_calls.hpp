#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <memory>
#include <string>
#include <type_traits>

#include "driver/driver.hpp"

namespace sidus::detail {

/// "clFinish: CL_OUT_OF_RESOURCES".
[[nodiscard]] std::string describe_status(cl_int status, const char* call);

inline void check(cl_int status, const char* call) {
  if (status != CL_SUCCESS) throw device_fault(describe_status(status, call));
}

template <auto Release>
struct opencl_releaser {
  void operator()(auto* object) const { Release(object); }
};
template <class Object, auto Release>
using opencl_owner = std::unique_ptr<std::remove_pointer_t<Object>, opencl_releaser<Release>>;

/// Runs one of OpenCL's queries for a string: `query(capacity, buffer, &size)`. Empty if it fails.
template <class Query>
[[nodiscard]] std::string query_text(Query query) {
  std::size_t size = 0;
  if (query(0, nullptr, &size) != CL_SUCCESS) return {};
  std::string text(size, '\0');
  query(size, text.data(), nullptr);
  return text.substr(0, text.find('\0'));
}

}  // namespace sidus::detail
