#pragma once

// What a handle points to. coherence.hpp says how its copies are kept.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <source_location>
#include <string>
#include <vector>

#include <sidus/view.hpp>

#include "base/settings.hpp"
#include "data/buffer_pool.hpp"
#include "data/layout.hpp"
#include "graph/failure.hpp"
#include "graph/node.hpp"
#include "graph/ordering.hpp"

namespace sidus::detail {

/// A packed copy on a device. The device's thread owns it.
struct replica {
  binding copy;
  std::array<std::size_t, max_rank> strides{};
  /// Whether copies reach the host buffer without staging; unknown until the first.
  std::optional<bool> direct;
  /// The last write, and the last read on each stream, as points in the device's streams.
  std::size_t written_on = 0;
  std::uint64_t written_at = 0;
  std::array<std::uint64_t, max_streams + 2> read_at{};
};

/// What a layer above the engine keeps with a handle.
struct attachment {
  virtual ~attachment() = default;
};

class data : public resource {
 public:
  /// The bits of `status`, after one for each memory that holds the value.
  static constexpr std::uint32_t on_host = 1, homebound = 1U << 30, failed = 1U << 31;
  static_assert(max_devices < 30);

  data(std::shared_ptr<engine> runtime, const label& named, const layout& elements)
      : owner(std::move(runtime)), shape(elements), name(named.text), where(named.where) {
    host.extents = shape.extents();
    host.strides = shape.strides();
  }

  [[nodiscard]] std::byte* host_bytes() const { return static_cast<std::byte*>(host.address); }

  /// The packed size of the value. It is settled for a task that is ready.
  [[nodiscard]] std::size_t bytes() const { return shape.packed_bytes(); }

  // This line is all that a CPU task reads, and in a run without devices it is rarely written.
  alignas(cache_line) std::atomic<std::uint32_t> status{0};
  /// For the scheduler: the NUMA node of the host buffer, or -1 until that is known.
  std::atomic<std::int16_t> numa_node{-1};
  binding host;
  const std::shared_ptr<engine> owner;
  std::unique_ptr<attachment> extra;

  const layout shape;
  const std::string name;
  const std::source_location where;
  /// Whether the host buffer is the caller's.
  bool borrowed = false;
  bool pinned = false;
  /// One slot for each device.
  std::vector<std::unique_ptr<replica>> replicas;

  /// Guards what follows, every change of `status`, and the allocation of the host buffer.
  std::mutex lock;
  /// Whether the value has changed since the copy that is homebound set out.
  bool homebound_is_stale = false;
  failure_ptr why_failed;
  node_list waiting_for_host;

  // The owner's list of live handles.
  data* previous_live = nullptr;
  data* next_live = nullptr;
};

[[nodiscard]] inline data& data_of(node_access access) { return static_cast<data&>(access.target()); }

/// What a task needs of a device's memory at once.
struct footprint {
  std::size_t total = 0;
  std::size_t largest = 0;

  [[nodiscard]] bool fits(const footprint& room) const {
    return total <= room.total && largest <= room.largest;
  }
};

[[nodiscard]] inline footprint footprint_of(node& task) {
  footprint needed;
  for (const node_access access : task.accesses()) {
    const std::size_t bytes = access.repeats() ? 0 : buffer_pool::rounded(data_of(access).bytes());
    needed.total += std::min(bytes, ~needed.total);
    needed.largest = std::max(needed.largest, bytes);
  }
  return needed;
}

[[nodiscard]] constexpr std::uint32_t status_bit(memory_id memory) {
  return 1U << static_cast<unsigned>(memory);
}

}  // namespace sidus::detail
