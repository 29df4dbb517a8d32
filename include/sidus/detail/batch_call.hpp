#pragma once

// A batch with its types erased: what the compiled engine hands to a batch body.

#include <cstddef>
#include <span>

#include <sidus/view.hpp>

namespace sidus::detail {

/// Where a batch keeps the arrays that its kernels read.
class array_store {
 public:
  /// Enqueues a copy of the bytes in the batch's stream, and returns the device's buffer. Throws `error` if
  /// the device has no room.
  [[nodiscard]] virtual void* upload(std::span<const std::byte> bytes) = 0;

 protected:
  ~array_store() = default;
};

struct batch_call {
  /// One for each task. The first one's batch body is called.
  std::span<void* const> closures;
  /// `uses` for each task, one task after another.
  const binding* const* bindings = nullptr;
  std::size_t uses = 0;
  array_store* arrays = nullptr;
};

struct batch_type {
  /// `queue` is the driver's queue object.
  void (*run)(void* queue, const batch_call& call);
  /// Writes the `capture_bytes` of a task's batch body, which are equal among the tasks of a batch. It is
  /// called only if there are any.
  void (*copy_captures)(void* closure, void* to);
  std::size_t capture_bytes;
};

}  // namespace sidus::detail
