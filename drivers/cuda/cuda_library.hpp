#pragma once

// Loads one of CUDA's libraries at run time, for the driver and for the C interface. Neither links them, so
// both load where there are none.

#include <dlfcn.h>
#include <fmt/core.h>

#include <string>

#include <sidus/error.hpp>

namespace sidus::detail {

/// Returns a function of lib<library>.so.<version>, which stays loaded. Throws `error` if there is none.
[[nodiscard]] inline void* load_cuda_function(const char* library, int version, const char* name) {
  const std::string file = fmt::format("lib{}.so.{}", library, version);
  // The loader's own search comes first, so that a library that the program links is the one that is used.
  void* module = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) module = dlopen((SIDUS_CUDA_LIBDIR "/" + file).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* found = module != nullptr ? dlsym(module, name) : nullptr;
  if (found == nullptr) throw error(fmt::format("cannot load {}: {}", file, dlerror()));
  return found;
}

}  // namespace sidus::detail
