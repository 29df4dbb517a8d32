#pragma once

// A device for tests. Its streams run nothing until they are polled, and then in an order drawn from a seed,
// so work that the engine has not ordered does run out of order. Fresh memory is poisoned.

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include <sidus/cuda.hpp>

namespace sidus::detail {
class accelerator;
}  // namespace sidus::detail

namespace sidus::test {

/// Whether the calling thread is inside `while_current` of a simulated device.
inline thread_local bool has_simulated_context = false;

/// What can go wrong. A launch is refused at once, and a kernel faults later.
enum class hazard : std::uint8_t {
  host_allocation,
  device_allocation,
  pinned_allocation,
  copy,
  launch,
  kernel,
  event,
  file_write,
  file_read,
  heap_allocation,
};

struct simulation {
  int devices = 1;
  unsigned seed = 1;
  /// Whether the devices reach all host memory directly, and whether they can pin any.
  bool direct = false;
  bool can_pin = true;
  /// Whether they copy from each other.
  bool connected = false;
  bool has_fences = false;
  /// Whether they have memory for other processes to map, and whether they can map another's.
  bool shares_memory = true;
  bool maps_memory = true;
  /// Allocations fail this often, however much is free.
  unsigned refuse_one_in = 0;
  std::size_t capacity = std::numeric_limits<std::size_t>::max();
  /// If set, that of the last device.
  std::optional<std::size_t> capacity_of_last{};
  /// The memory that each device says it has; none means no limit. `capacity` is what it really gives.
  std::vector<std::size_t> memories{};
  /// The cores that CPU workers and the threads of streams are taken to share.
  int lent_cores = 0;
  /// What timed events report for a copy.
  double copy_latency_ns = 1000;
  double copy_bytes_per_ns = 20;

  /// If set, any thread asks it before each operation of the devices, and each allocation on the host.
  std::function<bool(hazard)> fails{};

  /// If set, it says which of the test's own memory passes for a device's. Otherwise all does.
  std::function<bool(int device, const void* address)> holds{};

  /// While set, the streams stand still.
  std::atomic<bool> frozen{false};
  /// The same for kernels alone.
  std::atomic<bool> kernels_frozen{false};
  /// Downloads stand still while this is 0.
  std::atomic<int> downloads_allowed{std::numeric_limits<int>::max()};
  /// Once set, every poll reports a fault.
  std::atomic<bool> broken{false};

  std::atomic<int> kernels_enqueued{0};
  std::atomic<int> polls{0};
  std::atomic<int> failed_polls{0};
  std::atomic<int> uploads{0};
  std::atomic<int> downloads{0};
  std::atomic<int> local_copies{0};
  std::atomic<int> peer_copies{0};
  std::atomic<int> stream_waits{0};
  std::atomic<int> fences{0};
  std::atomic<int> allocations{0};
  std::atomic<int> live_allocations{0};
  /// Those of the program's own memory.
  std::atomic<int> pinned_blocks{0};
};

/// What passes for a CUDA event of the program's.
struct simulated_event {
  [[nodiscard]] CUevent_st* native() { return reinterpret_cast<CUevent_st*>(this); }

  std::atomic<bool> complete{false};
  std::atomic<bool> faulty{false};
};

/// Simulated devices pass for CUDA devices, and hand their bodies one of these.
class simulated_queue : public cuda_queue {
 public:
  virtual void enqueue(std::function<void()> kernel) = 0;
  /// Adds to the time that events report for this body's work, which is otherwise 1 µs a kernel.
  virtual void charge(std::chrono::nanoseconds length) = 0;
  [[nodiscard]] virtual int device() const = 0;

 protected:
  ~simulated_queue() = default;
};

/// One device without a runtime. `world` must outlive it.
[[nodiscard]] std::unique_ptr<detail::accelerator> simulate_device(simulation& world);

/// A runtime with simulated devices in place of real ones. `world` must outlive it. It stores no
/// models unless `wanted` names a directory for them.
[[nodiscard]] std::unique_ptr<runtime> simulate(simulation& world, settings wanted = {});

}  // namespace sidus::test
