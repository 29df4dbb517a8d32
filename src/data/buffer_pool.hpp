#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

/// Keeps a driver's slow allocator off the task path. Buffers are cut by best fit from slabs that grow in
/// size, and merge again when they are freed. Thread-safe.
class SIDUS_INTERNAL buffer_pool {
 public:
  struct source {
    std::function<void*(std::size_t)> allocate;
    std::function<void(void*)> free;
    /// If not, each buffer is a slab, and is reused only at the same size.
    bool divisible = true;
    std::size_t limit = std::numeric_limits<std::size_t>::max();
  };

  explicit buffer_pool(source from) : source_(std::move(from)), ceiling_(source_.limit) {}
  ~buffer_pool();
  buffer_pool(const buffer_pool&) = delete;
  buffer_pool& operator=(const buffer_pool&) = delete;

  /// What a buffer takes of the limit.
  [[nodiscard]] static std::size_t rounded(std::size_t bytes) { return (bytes + 255) / 256 * 256; }

  /// Null when there is no room, even after idle slabs have gone back to the source.
  [[nodiscard]] void* allocate(std::size_t bytes);
  void free(void* buffer);
  /// Changes the limit. What is already held beyond it stays until it is freed.
  void set_limit(std::size_t bytes) {
    const std::lock_guard held(lock_);
    ceiling_ = source_.limit = bytes;
  }

  /// The last resort. While it lives, an allocation gives back the idle slabs and takes one of just its size,
  /// holding at most `limit` in all.
  class tightness {
   public:
    tightness(buffer_pool& pool, std::size_t limit) : pool_(pool) { pool.set_tight_limit(limit); }
    ~tightness() { pool_.set_tight_limit(std::nullopt); }
    tightness(const tightness&) = delete;
    tightness& operator=(const tightness&) = delete;

   private:
    buffer_pool& pool_;
  };

  struct usage {
    /// The limit, or less while the source is known to have less.
    std::size_t room;
    /// In buffers, in slabs, and the most in slabs ever.
    std::size_t live;
    std::size_t held;
    std::size_t peak;
  };
  [[nodiscard]] usage used() const;

 private:
  struct block {
    std::size_t bytes;
    void* slab;
    bool used;
  };
  using block_map = std::map<std::byte*, block>;

  void set_tight_limit(std::optional<std::size_t> limit);
  void* take(std::size_t bytes);
  bool grow(std::size_t bytes);
  bool add_slab(std::size_t bytes);
  void release_idle_slabs();
  void merge_with_next(block_map::iterator left);

  source source_;
  mutable std::mutex lock_;
  block_map blocks_;
  std::set<std::pair<std::size_t, std::byte*>> free_;
  std::map<void*, std::size_t> slabs_;
  std::size_t held_bytes_ = 0;
  std::size_t live_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
  /// A refusal is slow, so after one the source is spared requests beyond this for a while.
  std::size_t ceiling_;
  unsigned spared_ = 0;
  std::optional<std::size_t> tight_limit_;
};

}  // namespace sidus::detail
