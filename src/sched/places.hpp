#pragma once

// The workers of a runtime, the memories that they work in, and which of those can take a task.

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <sidus/workers.hpp>

#include "data/data.hpp"
#include "sched/thread_registry.hpp"

namespace sidus::detail {

/// The hook through which tasks reach a device. Any thread may call it.
class device_queue {
 public:
  virtual void push(const thread_state& from, node& task) = 0;
  /// Makes the device call `scheduler::pull` as soon as it has room, and until that returns null.
  virtual void wake() = 0;

 protected:
  ~device_queue() = default;
};

/// A bit for each memory.
using place_set = std::uint32_t;

[[nodiscard]] constexpr place_set only(memory_id place) { return 1U << static_cast<unsigned>(place); }
[[nodiscard]] constexpr memory_id first_of(place_set places) {
  return static_cast<memory_id>(std::countr_zero(places));
}

/// Numbers all the workers: the CPU workers, then the devices in the order of their memories.
using worker_index = std::size_t;

/// Set on the threads of CPU workers and devices.
SIDUS_INTERNAL inline constinit thread_local std::optional<worker> current_worker;

/// "CPU worker 2" or "CUDA device 0".
[[nodiscard]] std::string describe(worker which);

/// The bytes that a ready task reads and that this memory lacks.
[[nodiscard]] SIDUS_INTERNAL std::size_t missing_bytes(node& task, memory_id place);

/// Thread-safe once every device is added.
class SIDUS_INTERNAL place_table {
 public:
  explicit place_table(std::size_t cpu_workers);
  void add_device(processor kind, footprint room, device_queue& queue);

  /// By index.
  [[nodiscard]] const std::vector<worker>& workers() const { return workers_; }
  [[nodiscard]] std::size_t cpu_count() const { return cpu_count_; }
  [[nodiscard]] std::size_t device_count() const { return devices_.size(); }
  [[nodiscard]] int count(processor kind) const;

  [[nodiscard]] std::optional<worker_index> find(worker which) const;
  [[nodiscard]] worker_index index_of(memory_id device) const {
    return cpu_count_ + static_cast<std::size_t>(device) - 1;
  }
  [[nodiscard]] memory_id place_of(worker_index worker_id) const {
    return worker_id < cpu_count_ ? memory_id::host : static_cast<memory_id>(worker_id - cpu_count_ + 1);
  }
  [[nodiscard]] device_queue& device(memory_id place) const {
    return *devices_[static_cast<std::size_t>(place) - 1].queue;
  }

  /// Those of the `allowed` places that have a body for the task and room for its data. There may be none.
  [[nodiscard]] place_set places_for(node& task, place_set allowed) const;
  /// The device that is to fail a task with no place.
  [[nodiscard]] memory_id last_resort(node& task, place_set allowed) const {
    return first_of(usable(able_to_run(task, allowed)));
  }

  void retire(memory_id device) { retired_.fetch_or(only(device)); }
  /// Leaves out the retired devices, unless nothing else is left.
  [[nodiscard]] place_set usable(place_set places) const {
    const place_set live = places & ~retired_.load();
    return live != 0 ? live : places;
  }

 private:
  struct device_entry {
    processor kind;
    footprint room;
    device_queue* queue;
  };

  [[nodiscard]] place_set able_to_run(node& task, place_set allowed) const;

  const std::size_t cpu_count_;
  std::vector<worker> workers_;
  std::vector<device_entry> devices_;
  std::atomic<place_set> retired_{0};
};

}  // namespace sidus::detail
