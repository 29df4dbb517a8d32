#pragma once

// How the C API reaches CUDA. It links none of CUDA's libraries, so that it loads where there are none.

#include <dlfcn.h>
#include <fmt/core.h>

#include <sidus/cuda.hpp>

#include "cuda/cuda_library.hpp"
#include "starpu/core/session.hpp"

namespace sidus::detail::capi {

/// The program's own copy of a function if it links one, and otherwise that of lib<library>.so.<version>.
inline void* find_cuda_function(const char* library, int version, const char* name) {
  if (void* linked = dlsym(RTLD_DEFAULT, name)) return linked;
  return guarded([&] { return load_cuda_function(library, version, name); }, name);
}

// CUDA's headers rename some functions with macros, which must be expanded before the name is quoted.
#define SIDUS_QUOTED(name) #name
#define SIDUS_CUDA_FUNCTION(library, version, name)                                    \
  ([] {                                                                                \
    static void* const found =                                                         \
        sidus::detail::capi::find_cuda_function(library, version, SIDUS_QUOTED(name)); \
    return reinterpret_cast<decltype(&(name))>(found);                                 \
  }())

/// Null on a thread that is not a CUDA worker's.
inline cuda_queue* local_cuda_queue() {
  const int id = starpu_worker_get_id();
  if (id < 0 || worker_at(id).type != STARPU_CUDA_WORKER) return nullptr;
  return static_cast<cuda_queue*>(worker_at(id).queue);
}

}  // namespace sidus::detail::capi
