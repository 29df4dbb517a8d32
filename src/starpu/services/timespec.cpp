#include <starpu.h>

#include "starpu/services/profiling.hpp"

using sidus::detail::capi::as_duration;
using sidus::detail::capi::as_timespec;

double starpu_timing_timespec_to_us(timespec* time) {
  return std::chrono::duration<double, std::micro>(as_duration(*time)).count();
}

double starpu_timing_timespec_delay_us(timespec* start, timespec* end) {
  return std::chrono::duration<double, std::micro>(as_duration(*end) - as_duration(*start)).count();
}

void starpu_timespec_clear(timespec* time) { *time = {}; }

void starpu_timespec_add(const timespec* first, const timespec* second, timespec* sum) {
  *sum = as_timespec(as_duration(*first) + as_duration(*second));
}

void starpu_timespec_accumulate(timespec* sum, const timespec* more) { starpu_timespec_add(sum, more, sum); }

void starpu_timespec_sub(const timespec* first, const timespec* second, timespec* difference) {
  *difference = as_timespec(as_duration(*first) - as_duration(*second));
}
