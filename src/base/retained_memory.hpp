#pragma once

// Buffers that the program can still see, though Sidus is done with them. In a language with a garbage
// collector, an array that a body was given may outlive the body, its handle and its runtime. The binding
// then retains the array's address, and whoever would free the buffer around that address has it deferred.
//
// Any thread may call these functions. A forked child starts with nothing retained.

#include <cstddef>
#include <functional>

#include <sidus/detail/export.hpp>

namespace sidus::detail::retained_memory {

/// The caller has the right to the buffer, and keeps its engine alive until the matching `release`.
SIDUS_INTERNAL void retain(const void* address);
SIDUS_INTERNAL void release(const void* address);

/// It costs one load.
[[nodiscard]] bool any();

/// If an address in the block is retained, returns true and calls `free` once none is. Should a larger block
/// around it be deferred meanwhile, as a pool's slab is when the pool ends, `free` is never called.
[[nodiscard]] bool defer(const void* block, std::size_t bytes, std::function<void()> free);

/// While this lives, no other thread calls a deferred function.
class exclusion {
 public:
  exclusion();
  ~exclusion();
  exclusion(const exclusion&) = delete;
  exclusion& operator=(const exclusion&) = delete;
};

}  // namespace sidus::detail::retained_memory
