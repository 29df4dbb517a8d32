#include <starpu.h>

#include <chrono>
#include <thread>

double starpu_timing_now() {
  static const auto origin = std::chrono::steady_clock::now();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - origin).count();
}

void starpu_sleep(float seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

void starpu_usleep(float microseconds) {
  std::this_thread::sleep_for(std::chrono::duration<double, std::micro>(microseconds));
}
