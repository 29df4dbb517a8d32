// cuBLAS and cuSOLVER take long to load and are absent from most machines, so the program does not link them.

#include <dlfcn.h>

#include <stdexcept>

#include "routines.hpp"

namespace examples::cholesky {

const gpu_routines& load_gpu_routines() {
  // Found through the program's run path.
  void* const module = dlopen("libsolve-gpu.so", RTLD_NOW | RTLD_LOCAL);
  const void* const table = module != nullptr ? dlsym(module, "solve_gpu_routines") : nullptr;
  if (table == nullptr) throw std::runtime_error(dlerror());
  return *static_cast<const gpu_routines*>(table);
}

}  // namespace examples::cholesky
