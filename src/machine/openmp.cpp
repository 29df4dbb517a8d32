#include "machine/openmp.hpp"

#include <dlfcn.h>

namespace sidus::detail {
namespace {

/// It is looked up each time, since the program may load the library at any moment.
template <class Function>
Function* programs_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

}  // namespace

int exchange_openmp_threads(int count) {
  auto* const get = programs_function<int()>("omp_get_max_threads");
  auto* const set = get != nullptr ? programs_function<void(int)>("omp_set_num_threads") : nullptr;
  if (set == nullptr) return 0;
  const int before = get();
  if (count > 0) set(count);
  return before;
}

int exchange_mkl_threads(int count) {
  auto* const exchange = programs_function<int(int)>("MKL_Set_Num_Threads_Local");
  return exchange != nullptr ? exchange(count) : 0;
}

void on_openmp_threads(int count, const std::function<void(int thread)>& function) {
  // What g++ compiles a parallel region to. LLVM's and Intel's runtimes have it too.
  auto* const run_parallel =
      programs_function<void(void (*)(void*), void*, unsigned, unsigned)>("GOMP_parallel");
  auto* const own_number = run_parallel != nullptr ? programs_function<int()>("omp_get_thread_num") : nullptr;
  if (own_number == nullptr) return;
  auto member = [&] { function(own_number()); };
  run_parallel([](void* call) { (*static_cast<decltype(member)*>(call))(); }, &member,
               static_cast<unsigned>(count), 0);
}

}  // namespace sidus::detail
