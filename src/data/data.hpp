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

#include <sidus/packing.hpp>
#include <sidus/view.hpp>

#include "base/settings.hpp"
#include "data/buffer_pool.hpp"
#include "data/data_interface.hpp"
#include "data/layout.hpp"
#include "data/upcoming_uses.hpp"
#include "graph/failure.hpp"
#include "graph/node.hpp"
#include "graph/ordering.hpp"

namespace sidus::detail {

struct handle_plan;
struct page;
class reduction_group;

/// A packed copy on a device. The device's thread owns it.
struct replica {
  data* of = nullptr;
  std::size_t bytes = 0;
  binding copy;
  std::array<std::size_t, max_rank> strides{};
  /// Whether copies reach the host buffer without staging; unknown until the first.
  std::optional<bool> direct;
  /// The last write, and the last read on each stream, as points in the device's streams.
  std::size_t written_on = 0;
  std::uint64_t written_at = 0;
  std::array<std::uint64_t, max_streams + 2> read_at{};
  /// How many copies other devices are making of it. It rises under the handle's lock.
  std::atomic<int> loans{0};
  /// How many bodies that use it are running on their streams' threads.
  int in_bodies = 0;

  // For eviction.
  std::size_t position = 0;
  std::size_t condemned_at = 0;
  std::uint64_t last_use = 0;
  /// A hint fetched it, and no task has used it yet.
  bool awaited = false;
};

/// What a layer above the engine keeps with a handle.
struct attachment {
  virtual ~attachment() = default;
  /// The program is ending the handle, which may still be used. It may be called twice.
  virtual void before_release(data& target) noexcept = 0;
};

/// The time of the tasks that work on a handle, for rebalancing (exec/task_meter.hpp). Relaxed: it is read
/// after a wait for those tasks.
struct time_meter {
  /// Tasks are timed only while this is not 0.
  std::atomic<int> watchers{0};
  std::atomic<std::int64_t> cpu_ns{0};
  std::atomic<std::int64_t> device_ns{0};
};

class data : public resource {
 public:
  /// The bits of `status`, after one for each memory that holds the value.
  static constexpr std::uint32_t on_host = 1, stranded = 1U << 29, writing_back = 1U << 30, failed = 1U << 31;
  static_assert(max_devices < 29);

  data(std::shared_ptr<engine> runtime, const label& named, const layout& elements,
       const object_type* packed_as)
      : slow_path(packed_as != nullptr),
        is_array(packed_as == nullptr),
        owner(std::move(runtime)),
        interface(is_array ? static_cast<const data_interface*>(&plain_arrays) : &packed_objects),
        shape(elements),
        object(packed_as),
        name(named.text),
        where(named.where) {
    host.extents = shape.extents();
    host.strides = shape.strides();
  }

  [[nodiscard]] std::byte* host_bytes() const { return static_cast<std::byte*>(host.address); }
  /// The packed size of the value. It is settled for a task that is ready.
  [[nodiscard]] std::size_t bytes() const {
    return object != nullptr ? object_bytes.load(std::memory_order_relaxed) : shape.packed_bytes();
  }

  /// Whether the program will look for its last value in memory of its own, on the host or on a device.
  [[nodiscard]] bool leaves_value() const { return borrowed || home != memory_id::host; }
  /// Whether its root has a host buffer now, the program's or one of Sidus's.
  [[nodiscard]] bool has_host_buffer() const { return root->borrowed || (root->buffers & on_host) != 0; }
  /// No node uses the handle, or the new interface treats its buffers as the old one does.
  void set_interface(const data_interface& chosen) {
    interface = &chosen;
    if (is_array != chosen.is_array) is_array = chosen.is_array;
  }

  // This line is all that a CPU task reads, and in a run without devices it is rarely written.
  alignas(cache_line) std::atomic<std::uint32_t> status{0};
  /// For the scheduler: the NUMA node of the host buffer, or -1 until that is known.
  std::atomic<std::int16_t> numa_node{-1};
  /// Whether the host buffer needs care around each use: the value is an object, or is paged.
  bool slow_path;
  /// The interface's own, where it costs a task no other cache line.
  bool is_array;
  binding host;
  const std::shared_ptr<engine> owner;
  std::unique_ptr<interface_state> description;
  std::unique_ptr<attachment> extra;

  /// Only `set_interface` changes it.
  const data_interface* interface;
  /// For an object, that of one `T`.
  const layout shape;
  const object_type* const object;
  std::atomic<std::size_t> object_bytes{0};
  std::string name;
  const std::source_location where;

  /// A partition's child has no host buffer of its own, but lies this many bytes into its root's.
  data* root = this;
  std::size_t offset = 0;
  /// On a root: a task on one of its views has been issued before those on another had finished.
  std::atomic<bool> views_run_ahead{false};
  /// Whether the host buffer is the caller's.
  bool borrowed = false;
  bool pinned = false;
  /// Whether a C program's allocator gave an array its host buffer.
  bool from_own_allocator = false;
  /// A bit for each device whose replica is the program's own buffer, and so is never evicted or freed.
  std::uint32_t borrowed_on = 0;
  /// For a C++ handle over the program's buffer on a device: that device. `borrowed_at` is the buffer.
  memory_id home = memory_id::host;
  /// A bit for each memory where Sidus has allocated it a buffer. A layout's functions may ask for this
  /// whatever locks their caller holds.
  std::atomic<std::uint32_t> buffers{0};
  /// Its value is never worth saving.
  bool scratch = false;
  /// What the host buffer counts for in the budget.
  std::size_t charged_bytes = 0;
  /// Set on a root whose host buffer may go to disk.
  std::shared_ptr<page> paging;
  /// Whether it goes to the program's own buffer, on a disk or a device, in place of swap space.
  bool swaps_to_home = false;
  /// One slot for each device.
  std::vector<std::unique_ptr<replica>> replicas;
  upcoming_uses future;

  /// Guards what follows, every change of `status`, and a host buffer that is not paged.
  std::mutex lock;
  /// Set while a thread allocates or frees that buffer without the lock. The buffer is then that thread's.
  bool buffer_is_changing = false;
  /// The device that wrote the value, which keeps it until the host has it.
  memory_id origin{};
  /// Whether the value has changed since the copy in flight to the host set out.
  bool write_back_is_stale = false;
  /// How much of it has arrived, in packed order. It is kept up piece by piece once the handle is `streamed`.
  std::atomic<std::size_t> arrived_bytes{0};
  std::atomic<bool> streamed{false};
  /// A hint that messages take the value straight from its device, so that no copy home should start early.
  std::atomic<bool> is_sent_from_device{false};
  failure_ptr why_failed;
  /// Set, with its bit, if the host could not take the value. Only what needs it there fails.
  failure_ptr why_stranded;
  /// Why a contribution to a reduction in place is missing, until that reduction ends.
  failure_ptr deferred_failure;
  node_list waiting_for_host;

  // The exclusion's.
  node* commuter = nullptr;
  node_list waiting_commuters;
  /// The commuters that are in a device's streams, that device, and the others that cannot follow them there.
  std::uint32_t issued_commuters = 0;
  memory_id commuters_on{};
  node_list waiting_for_issued;

  // The planner's.
  std::shared_ptr<handle_plan> plan;
  /// Set on a reduction's token and on its private copies.
  reduction_group* contributes_to = nullptr;
  /// Set on a private copy that a device can start by itself, where it would otherwise fetch the value.
  const reduction_rule* started_by = nullptr;

  // For borrowed_memory: where the handle starts, since its address may change, and whether it is const.
  std::uintptr_t borrowed_at = 0;
  bool read_only = false;

  /// Set on a C++ handle over the caller's memory and, if that is on the host, on its children.
  bool updated_by_waits = false;
  /// Its place in `outdated_handles` or one of these two, under that list's lock.
  static constexpr std::size_t up_to_date = ~std::size_t{0}, ending = up_to_date - 1;
  std::size_t outdated_index = up_to_date;

  /// The serial of the body that made a root, for as long as only that body's children use it; otherwise 0.
  std::atomic<std::uint64_t> made_by{0};

  time_meter meter;

  /// Whether it has outlived its runtime.
  bool is_detached = false;
  // The owner's list of live handles.
  data* previous_live = nullptr;
  data* next_live = nullptr;
};

[[nodiscard]] inline data& data_of(node_access access) { return static_cast<data&>(access.target()); }

/// Packs an object that is on the host. A size that has changed behind Sidus's back must not overrun
/// `packed`.
inline void pack_object(const data& target, std::span<std::byte> packed) {
  if (target.object->size(target.host.address) != packed.size()) {
    throw error("the size of \"" + target.name +
                "\" has changed without a write, or by being packed and unpacked");
  }
  target.object->pack(target.host.address, packed);
}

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
    if (access.repeats() || data_of(access).borrowed_on != 0) continue;
    const std::size_t bytes = buffer_pool::rounded(data_of(access).bytes());
    needed.total += std::min(bytes, ~needed.total);
    needed.largest = std::max(needed.largest, bytes);
  }
  return needed;
}

[[nodiscard]] constexpr std::uint32_t status_bit(memory_id memory) {
  return 1U << static_cast<unsigned>(memory);
}

}  // namespace sidus::detail
