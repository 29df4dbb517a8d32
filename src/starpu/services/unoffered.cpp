// Diagnostics that programs call without a guard, and that Sidus does not offer.

#include <starpu.h>

#include <atomic>

#include "base/diagnostics.hpp"

namespace {

void say_bounds_are_absent() {
  static std::atomic<bool> said{false};
  if (!said.exchange(true)) sidus::detail::warn("starpu_bound: lower bounds on the run time are not offered");
}

}  // namespace

void starpu_bound_start(int /*with_dependencies*/, int /*with_priorities*/) {}
void starpu_bound_stop() {}

void starpu_bound_compute(double* bound, double* integer_bound, int /*integer*/) {
  say_bounds_are_absent();
  if (bound != nullptr) *bound = 0;
  if (integer_bound != nullptr) *integer_bound = 0;
}

void starpu_bound_print(FILE* /*output*/, int /*integer*/) { say_bounds_are_absent(); }
void starpu_bound_print_dot(FILE* /*output*/) { say_bounds_are_absent(); }
void starpu_bound_print_lp(FILE* /*output*/) { say_bounds_are_absent(); }
void starpu_bound_print_mps(FILE* /*output*/) { say_bounds_are_absent(); }

int starpu_fxt_is_enabled() { return 0; }
void starpu_fxt_autostart_profiling(int /*autostart*/) {}
void starpu_fxt_start_profiling() {}
void starpu_fxt_stop_profiling() {}
void starpu_fxt_trace_user_event(unsigned long /*code*/) {}
void starpu_fxt_trace_user_event_string(const char* /*text*/) {}
void starpu_profiling_set_id(int /*id*/) {}
