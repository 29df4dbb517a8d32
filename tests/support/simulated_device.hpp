#pragma once

// A device for tests. Its streams run nothing until they are polled, and then in an order drawn from a seed,
// so work that the engine has not ordered does run out of order. Fresh memory is poisoned.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>

#include <sidus/cuda.hpp>

namespace sidus::test {

struct simulation {
  int devices = 1;
  unsigned seed = 1;
  /// Whether the devices reach all host memory directly, and whether they can pin any.
  bool direct = false;
  bool can_pin = true;
  std::size_t capacity = std::numeric_limits<std::size_t>::max();

  /// While set, the streams stand still.
  std::atomic<bool> frozen{false};
  /// Once set, every poll reports a fault.
  std::atomic<bool> broken{false};

  std::atomic<int> kernels_enqueued{0};
  std::atomic<int> uploads{0};
  std::atomic<int> downloads{0};
  std::atomic<int> stream_waits{0};
  std::atomic<int> allocations{0};
  std::atomic<int> live_allocations{0};
};

/// Simulated devices pass for CUDA devices, and hand their bodies one of these.
class simulated_queue : public cuda_queue {
 public:
  virtual void enqueue(std::function<void()> kernel) = 0;

 protected:
  ~simulated_queue() = default;
};

/// A runtime with simulated devices in place of real ones. `world` must outlive it.
[[nodiscard]] std::unique_ptr<runtime> simulate(simulation& world, settings wanted = {});

}  // namespace sidus::test
