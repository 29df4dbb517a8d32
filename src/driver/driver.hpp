#pragma once

// What a driver implements. A driver holds only its vendor's calls: ordering, coherence, pooling and staging
// are the engine's.

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <sidus/detail/arithmetic.hpp>
#include <sidus/detail/export.hpp>
#include <sidus/settings.hpp>

namespace sidus::detail {

/// Thrown by a stream when its device can no longer be trusted.
class device_fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A copy between the host and a device: `rows` runs of `row_bytes` each. A pitch is the distance from the
/// start of one row to the next, and is at least `row_bytes`.
struct copy_region {
  void* buffer = nullptr;
  std::size_t buffer_offset = 0;
  std::byte* host = nullptr;
  std::size_t row_bytes = 0;
  std::size_t rows = 1;
  std::size_t host_pitch = 0;
  std::size_t buffer_pitch = row_bytes;
};

/// A copy of rows from one device buffer to another. No byte is both read and written.
struct buffer_copy {
  struct side {
    void* buffer = nullptr;
    std::size_t offset = 0;
    std::size_t pitch = 0;
  };

  side to;
  side from;
  std::size_t row_bytes = 0;
  std::size_t rows = 1;
};

/// The same rows in each of several evenly spaced planes.
struct box_copy {
  buffer_copy first;
  std::size_t planes = 1;
  std::size_t to_plane_pitch = 0;
  std::size_t from_plane_pitch = 0;
};

/// A point in a stream's work.
using event = void*;

/// Work that a stream has captured. It ends before the stream's device does, on any thread.
class captured_work {
 public:
  virtual ~captured_work() = default;
  /// Enqueues all of it in that stream.
  virtual void launch() = 0;
};

/// An in-order queue of asynchronous work. One thread uses all the streams of a device, but may lend a CUDA
/// stream to another. Meanwhile it only looks at, waits for and recycles that stream's events, or drains it.
class stream {
 public:
  virtual ~stream() = default;

  /// Both return at once. The region is not empty, and stays valid until a later event has finished.
  virtual void upload(const copy_region& region) = 0;
  virtual void download(const copy_region& region) = 0;
  /// Copies from a buffer of this device, or of one that it is connected to. The region is not empty.
  virtual void copy_on_device(const buffer_copy& region) = 0;
  /// Copies the first bytes of one buffer to the start of another.
  void copy(void* to, void* from, std::size_t bytes) {
    copy_on_device({{to, 0, bytes}, {from, 0, bytes}, bytes});
  }
  /// Makes copies within this device, in any order. No box is empty, and none overlaps another.
  virtual void copy_boxes(std::span<const box_copy> boxes) {
    for (box_copy box : boxes) {
      for (; box.planes != 0; --box.planes) {
        copy_on_device(box.first);
        box.first.to.offset += box.to_plane_pitch;
        box.first.from.offset += box.from_plane_pitch;
      }
    }
  }
  /// Puts `count` copies, at least one, of a pattern of up to `most_pattern_bytes` at the start of a buffer.
  virtual void fill(void* buffer, std::span<const std::byte> pattern, std::size_t count) = 0;
  /// Combines each of the first `count` numbers of `into`, at least one, with its counterpart in `from`.
  virtual void combine(arithmetic how, void* into, void* from, std::size_t count) = 0;
  /// Keeps what a function enqueues, and runs none of it. Null if the function returns false, or if the work
  /// cannot be repeated as it is. The function does not throw. Only for a device that `has_graphs`.
  [[nodiscard]] virtual std::unique_ptr<captured_work> capture(const std::function<bool()>& /*enqueue*/) {
    return nullptr;
  }
  /// What bodies get: a `cuda_queue*` or an `opencl_queue*`.
  [[nodiscard]] virtual void* body_queue() = 0;

  /// Marks the work so far, and makes sure that it will start.
  [[nodiscard]] virtual event record(bool timed) = 0;
  /// Holds this stream's later work until an event of another stream has finished. The event may be recycled
  /// once it has.
  virtual void wait(event other) = 0;
  /// Holds the later work of every stream of the device, the program's own too, until this one's work so far
  /// has finished. Only for a device that `has_fences`.
  virtual void fence() {}
  [[nodiscard]] virtual bool finished(event recorded) = 0;
  /// Both events are timed and finished.
  [[nodiscard]] virtual std::chrono::nanoseconds between(event start, event end) = 0;
  virtual void recycle(event recorded, bool timed) noexcept = 0;
  /// Blocks until nothing more can run, even after a fault.
  virtual void drain() noexcept = 0;
};

struct device_info {
  processor kind = processor::cpu;
  std::string name;
  /// UUIDs and PCI addresses. Two devices that share one are the same hardware.
  std::vector<std::string> identities{};
  /// Whether buffers are plain addresses, so that one may be cut into several.
  bool flat_memory = true;
  /// Whether the device runs on the host's cores.
  bool on_host = false;
  /// The product's name, which identical devices share.
  std::string product{};
  std::size_t memory_bytes = std::numeric_limits<std::size_t>::max();
  std::size_t largest_buffer = std::numeric_limits<std::size_t>::max();
  /// The vendor's number for it, if it has one.
  int ordinal = -1;
  /// Whether its streams have `fence`.
  bool has_fences = false;
  /// Whether they have `capture`.
  bool has_graphs = false;
};

/// Names a `shared_buffer` to the other processes on its host.
struct shared_buffer_key {
  std::array<std::byte, 72> name{};
  std::uint64_t bytes = 0;

  auto operator<=>(const shared_buffer_key&) const = default;
};

/// Device memory that several processes on one host have mapped. Each may destroy its own at any time.
struct shared_buffer {
  virtual ~shared_buffer() = default;

  void* address = nullptr;
  shared_buffer_key key;
};

/// A processor with its memory. Any thread may allocate and free.
class device {
 public:
  explicit device(device_info about) : info(std::move(about)) {}
  virtual ~device() = default;

  /// Aligned to at least 64 bytes. Null when there is no room.
  [[nodiscard]] virtual void* allocate(std::size_t bytes) noexcept = 0;
  virtual void free(void* buffer) noexcept = 0;

  const device_info info;
};

/// A device that the host feeds through streams.
class accelerator : public device {
 public:
  using device::device;

  /// Makes the device ready, and current on the calling thread. Comes before every other call there.
  virtual void start() = 0;
  [[nodiscard]] virtual std::unique_ptr<stream> open_stream() = 0;
  /// Calls a function on any thread, for a library that needs the device to be current.
  virtual void while_current(const std::function<void()>& function) { function(); }
  /// Lets this device's streams copy from the buffers of another of its driver's. Returns whether they can.
  [[nodiscard]] virtual bool connect(accelerator& /*peer*/) { return false; }

  // Any thread may call these two, inside `while_current`. It may also open a stream there, and use it.

  /// Null if the driver cannot share memory, or has no room.
  [[nodiscard]] virtual std::unique_ptr<shared_buffer> allocate_shared(std::size_t /*bytes*/) { return {}; }
  /// Lets this device's streams copy from another process's buffer. Null unless it is surely that buffer.
  [[nodiscard]] virtual std::unique_ptr<shared_buffer> map_shared(const shared_buffer_key& /*key*/) {
    return {};
  }

  /// Host memory that copies reach without blocking. Null when there is none.
  [[nodiscard]] virtual void* allocate_pinned(std::size_t bytes) noexcept = 0;
  virtual void free_pinned(void* memory) noexcept = 0;
  /// Makes the program's own memory so, until `unpin`. Returns whether it could.
  [[nodiscard]] virtual bool pin(void* /*memory*/, std::size_t /*bytes*/) noexcept { return false; }
  virtual void unpin(void* /*memory*/) noexcept {}
  /// Whether copies reach this host memory without blocking. If not, the engine stages them.
  [[nodiscard]] virtual bool copies_directly(const void* memory, std::size_t bytes) = 0;

  // Any thread may ask these about the program's own objects. Only a CUDA device can be given any.

  /// Whether an address lies in this device's memory.
  [[nodiscard]] virtual bool holds(const void* /*address*/) { return false; }
  /// Whether an event has finished, on whichever device it was recorded. Throws `device_fault` for an error.
  [[nodiscard]] virtual bool has_reached(event /*recorded*/) {
    throw device_fault(info.name + " takes no event of the program's");
  }
};

/// Bytes that outlast their place in memory, but not the process. Thread-safe for ranges that do not overlap.
class disk {
 public:
  virtual ~disk() = default;

  /// Both throw `std::system_error`. What a write accepts is safe: a lack of space shows here or never.
  virtual void write(std::uint64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void read(std::uint64_t offset, std::span<std::byte> bytes) = 0;
  /// The range will not be read before it is written again.
  virtual void forget(std::uint64_t offset, std::size_t bytes) noexcept = 0;
};

struct discovery {
  /// The best first. All but the CPU are accelerators. Finding a device does not start it.
  std::vector<std::unique_ptr<device>> devices;
  /// If there are none: "no driver: ..." or "no device: ...".
  std::string reason;
};

/// A driver's one entry point. A module exports it under the name `driver_symbol`.
using driver_function = void (*)(const settings& wanted, discovery& found);
inline constexpr const char* driver_symbol = "sidus_driver_7";

/// The CPU and disk drivers, which are linked in. The latter throws `std::system_error`.
SIDUS_INTERNAL void discover_cpu(const settings& wanted, discovery& found);
[[nodiscard]] SIDUS_INTERNAL std::unique_ptr<disk> open_disk(const std::string& directory);

}  // namespace sidus::detail
