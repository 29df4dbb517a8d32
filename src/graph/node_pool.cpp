#include "graph/node_pool.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <utility>

namespace sidus::detail {
namespace {

constexpr std::size_t first_slab_bytes = std::size_t{512} << 10;
constexpr std::size_t slab_bytes = std::size_t{16} << 20;
constexpr std::size_t magazine_bytes = std::size_t{16} << 10;

std::size_t block_bytes(unsigned size_class) {
  if (size_class == 0) return sizeof(edge_block);
  return size_class <= 16 ? size_class * cache_line : std::size_t{1} << (size_class - 6);
}

}  // namespace

node_pool::~node_pool() {
  for (const std::span<std::byte> slab : slabs_) munmap(slab.data(), slab.size());
}

magazine* node_pool::refill(unsigned size_class, magazine* empty) {
  std::unique_lock held(lock_);
  if (magazine* full = full_[size_class]) {
    full_[size_class] = full->next;
    if (empty != nullptr) empty->next = std::exchange(empty_, empty);
    held.unlock();
    for (std::size_t slot = 0; slot < full->blocks.size(); slot += cache_line / sizeof(void*)) {
      __builtin_prefetch(&full->blocks[slot]);
    }
    return full;
  }

  magazine* fresh = empty != nullptr ? empty : take_empty(size_class);
  const std::size_t bytes = block_bytes(size_class);
  std::byte* memory = carve(fresh->capacity * bytes);
  held.unlock();
  // Blocks leave from the top, so this order hands out rising addresses.
  for (std::uint32_t slot = fresh->capacity; slot-- != 0; memory += bytes) {
    if (size_class == 0) {
      ::new (memory) edge_block{};
    } else {
      (::new (memory) node)->size_class = static_cast<std::uint8_t>(size_class);
    }
    fresh->blocks[slot] = memory;
  }
  fresh->count = fresh->capacity;
  return fresh;
}

magazine* node_pool::unload(unsigned size_class, magazine* full) {
  const std::lock_guard held(lock_);
  if (full != nullptr) full->next = std::exchange(full_[size_class], full);
  return take_empty(size_class);
}

magazine* node_pool::take_empty(unsigned size_class) {
  magazine* empty = empty_ != nullptr ? std::exchange(empty_, empty_->next) : &magazines_.emplace_back();
  empty->capacity = static_cast<std::uint32_t>(
      std::clamp<std::size_t>(magazine_bytes / block_bytes(size_class), 1, empty->blocks.size()));
  return empty;
}

std::byte* node_pool::carve(std::size_t bytes) {
  if (fresh_.size() < bytes) {
    const std::size_t size = std::max(bytes, slabs_.empty() ? first_slab_bytes : slab_bytes);
    slabs_.reserve(slabs_.size() + 1);
    void* slab = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slab == MAP_FAILED) throw std::bad_alloc();
    // With small pages, a long queue of tasks costs more in page faults than in anything else.
    if (!slabs_.empty()) madvise(slab, size, MADV_HUGEPAGE);
    fresh_ = slabs_.emplace_back(static_cast<std::byte*>(slab), size);
  }
  return std::exchange(fresh_, fresh_.subspan(bytes)).data();
}

}  // namespace sidus::detail
