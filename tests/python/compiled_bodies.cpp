// A compiled body that can end only while a Python thread keeps the interpreter's lock.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

namespace {

std::atomic<bool> is_admitted{false};
std::atomic<int> arrivals{0};

}  // namespace

extern "C" bool count_arrival(void** data, const std::intptr_t* /*shapes*/, const std::intptr_t* /*strides*/,
                              const void* args) {
  is_admitted.wait(false);
  *static_cast<std::int64_t*>(data[0]) = *static_cast<const std::int64_t*>(args);
  ++arrivals;
  return true;
}

/// Returns how many bodies have arrived.
extern "C" int admit_and_await(int wanted) {
  is_admitted = true;
  is_admitted.notify_all();
  const auto end = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (arrivals != wanted && std::chrono::steady_clock::now() < end) std::this_thread::yield();
  return arrivals;
}
