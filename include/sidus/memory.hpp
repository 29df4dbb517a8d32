#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>

#include <sidus/detail/export.hpp>

namespace sidus {

class runtime;

namespace detail {

class pinned_blocks;

SIDUS_API std::shared_ptr<pinned_blocks> pinned_blocks_of(runtime& owner);
/// Throws `std::bad_alloc`.
SIDUS_API void* allocate_pinned(pinned_blocks& from, std::size_t count, std::size_t element_bytes,
                                std::size_t alignment);
SIDUS_API void free_pinned(pinned_blocks& from, void* block) noexcept;

}  // namespace detail

/// How one memory has been used since the runtime started. Sizes are in bytes.
struct memory_usage {
  /// "host", a device's name, or "disk".
  std::string name;
  std::size_t budget = 0;
  /// What Sidus holds there for handles, now and at most. Borrowed memory does not count.
  std::size_t used = 0;
  std::size_t peak = 0;
  /// What was copied to and from a device or the disk. The host's are 0.
  std::uint64_t bytes_in = 0;
  std::uint64_t bytes_out = 0;
  /// How many buffers were given up to make room.
  std::uint64_t evictions = 0;
};

/// Allocates host memory that a runtime's CUDA devices copy to and from without staging:
/// `std::vector<float, pinned_allocator<float>> values(size, rt);`. Without such a device, or if the system
/// refuses to pin more, it gives ordinary memory. The allocator and its memory may outlive the runtime, and
/// count against no budget.
template <class T>
class pinned_allocator {
 public:
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  pinned_allocator(runtime& owner) : blocks_(detail::pinned_blocks_of(owner)) {}
  template <class Other>
  pinned_allocator(const pinned_allocator<Other>& other) noexcept : blocks_(other.blocks_) {}
  // A move copies, as containers expect.
  pinned_allocator(const pinned_allocator&) = default;
  pinned_allocator& operator=(const pinned_allocator&) = default;

  [[nodiscard]] T* allocate(std::size_t count) {
    return static_cast<T*>(detail::allocate_pinned(*blocks_, count, sizeof(T), alignof(T)));
  }
  void deallocate(T* block, std::size_t /*count*/) noexcept { detail::free_pinned(*blocks_, block); }

  template <class Other>
  bool operator==(const pinned_allocator<Other>& other) const noexcept {
    return blocks_ == other.blocks_;
  }

 private:
  template <class Other>
  friend class pinned_allocator;

  std::shared_ptr<detail::pinned_blocks> blocks_;
};

}  // namespace sidus
