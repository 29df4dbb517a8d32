#include "machine/openmp.hpp"

#include <dlfcn.h>

#include <atomic>

namespace sidus::detail {
namespace {

/// It is looked up each time, since the program may load the library at any moment.
template <class Function>
Function* programs_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

struct openmp_region {
  static void run(void* self) {
    openmp_region& region = *static_cast<openmp_region*>(self);
    (void)region.steps.load(std::memory_order_acquire);
    region.function(region.own_number());
    region.steps.fetch_add(1, std::memory_order_release);
  }

  const std::function<void(int thread)>& function;
  int (*own_number)();
  /// It orders the region's start and end as OpenMP does, but where ThreadSanitizer can see that.
  std::atomic<int> steps{0};
};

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
  openmp_region region{function, own_number};
  region.steps.fetch_add(1, std::memory_order_release);
  run_parallel(&openmp_region::run, &region, static_cast<unsigned>(count), 0);
  (void)region.steps.load(std::memory_order_acquire);
}

}  // namespace sidus::detail
