#pragma once

#include <cstddef>
#include <mutex>
#include <unordered_set>

#include "driver/driver.hpp"

namespace sidus::detail {

/// The host memory behind `pinned_allocator`. It is the system's, pinned in place, so it can outlive the
/// device that pinned it. Thread-safe.
class pinned_blocks {
 public:
  /// Only the first call counts: what one CUDA device has pinned is pinned for them all.
  void pin_with(accelerator& pinner);
  /// Unpins every block, and leaves later ones as they are.
  void stop() noexcept;

  /// Throws `std::bad_alloc`.
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment);
  void free(void* block) noexcept;

 private:
  std::mutex lock_;
  accelerator* pinner_ = nullptr;
  std::unordered_set<void*> pinned_;
};

}  // namespace sidus::detail
