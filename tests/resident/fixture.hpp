#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "support/machines.hpp"

namespace sidus::test {

/// One device of each sort.
inline auto one_device_machines() {
  std::vector<machine> found = all_machines();
  std::erase_if(found, [](const machine& each) {
    return each.devices.size() != 1 || each.devices.front() == bodies::cpu || each.simulated_devices > 1;
  });
  return testing::ValuesIn(found);
}

class on_one_device : public on_machine {
 protected:
  /// A body for the machine's device that calls `blend_job` on its views.
  template <class... Parts>
  task on_device(word keep, word salt, const Parts&... accesses) {
    if (device() == bodies::opencl) {
      return rt->submit("blend", accesses..., on_opencl([=](opencl_queue& queue, auto to, auto x, auto y) {
                          queue.launch(blend_program(), "blend", to.size(), to, x, y, keep, salt);
                        }));
    }
    return rt->submit("blend", accesses..., on_cuda([=](cuda_queue& queue, auto to, auto x, auto y) {
                        blend_on_cuda(queue, {to.data(), x.data(), y.data(), to.size(), keep, salt});
                      }));
  }

  template <class T, std::size_t Rank>
  std::vector<T> value_of(const handle<T, Rank>& data) {
    const auto held = rt->acquire(read(data));
    std::vector<T> packed(held.size());
    for (std::size_t at = 0; at != packed.size(); ++at) packed[at] = element<const T, Rank>(held, at);
    return packed;
  }

  [[nodiscard]] std::uint64_t uploaded() const { return rt->counters().bytes_to_devices; }
  [[nodiscard]] std::uint64_t downloaded() const { return rt->counters().bytes_from_devices; }
};

/// A simulated device whose kernels stand still until `all_issued`.
class on_frozen_device : public testing::Test {
 protected:
  void SetUp() override { world.kernels_frozen = true; }
  void TearDown() override { world.kernels_frozen = false; }

  /// Whether this many kernels get into the streams before any has run.
  [[nodiscard]] bool all_issued(int kernels) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    while (world.kernels_enqueued != kernels && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    const bool reached = world.kernels_enqueued == kernels;
    world.kernels_frozen = false;
    return reached;
  }

  /// Adds 1 to each element.
  static auto count_one() {
    return on_cuda([](cuda_queue& queue, auto numbers) {
      static_cast<simulated_queue&>(queue).enqueue(
          [numbers] { std::for_each_n(numbers.data(), numbers.size(), [](word& each) { ++each; }); });
    });
  }

  simulation world;
  // Each stream may have two tasks however long they are taken to be.
  std::unique_ptr<runtime> rt = simulate(world, {.cpu_workers = 1, .device_streams = 8});
};

}  // namespace sidus::test
