#pragma once

#include <starpu.h>

#include <chrono>
#include <ctime>

namespace sidus::detail::capi {

[[nodiscard]] inline std::timespec as_timespec(std::chrono::nanoseconds time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return {seconds.count(), (time - seconds).count()};
}

[[nodiscard]] inline std::chrono::nanoseconds as_duration(const std::timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

[[nodiscard]] inline std::chrono::nanoseconds profiling_clock() {
  return std::chrono::round<std::chrono::nanoseconds>(
      std::chrono::duration<double, std::micro>(starpu_timing_now()));
}

/// Starts every bus's counters again (bus_profiling.cpp).
void restart_buses();

}  // namespace sidus::detail::capi
