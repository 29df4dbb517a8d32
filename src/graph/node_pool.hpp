#pragma once

// Blocks for nodes and edges. One thread takes a block and another gives it back, so they circulate in
// magazines (Bonwick and Adams, 2001): a thread takes the pool's lock once for many blocks, and can prefetch
// the ones that it will use next.
//
// Blocks are cut from chunks, each of one size class for ever, since a `task_ref` may look at its block at
// any time. The pages of a chunk whose blocks are all free can go back to the system. Its states then read as
// generation 0, which no task has, and when it is used again they start above all that it has had.

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "base/sync.hpp"
#include "graph/edge_observer.hpp"
#include "graph/node.hpp"

namespace sidus::detail {

class link_rule;

struct alignas(cache_line) magazine {
  std::uint32_t count = 0;
  std::uint32_t capacity = 0;
  magazine* next = nullptr;
  std::array<void*, 62> blocks{};
};

/// Class 0 holds edge blocks, apart from nodes, whose first word must never be anything but a state.
/// Nodes go by lines up to 1 KiB, and by powers of two beyond.
inline constexpr unsigned size_classes = 70;

[[nodiscard]] inline unsigned size_class_of(std::size_t bytes) {
  return static_cast<unsigned>(bytes <= 1024 ? (bytes + cache_line - 1) / cache_line
                                             : std::bit_width(bytes - 1) + 6);
}

class SIDUS_INTERNAL node_pool {
 public:
  node_pool() = default;
  ~node_pool();
  node_pool(const node_pool&) = delete;
  node_pool& operator=(const node_pool&) = delete;

  /// Trades an empty magazine, or none, for a full one.
  [[nodiscard]] magazine* refill(unsigned size_class, magazine* empty);
  /// Trades a full magazine, or none, for an empty one.
  [[nodiscard]] magazine* unload(unsigned size_class, magazine* full);

  /// The memory that the blocks take, free ones included.
  [[nodiscard]] std::size_t held_bytes() const { return held_bytes_.load(std::memory_order_relaxed); }
  /// Whether that is more than the pool keeps for the next burst.
  [[nodiscard]] bool has_grown() const;
  /// Gives back the chunks that are free, beyond those that the pool keeps.
  void trim();
  /// For one thread to call now and then. It trims if many blocks have stayed free for a while, and returns
  /// the time until the next call, if one is needed.
  [[nodiscard]] std::optional<nanoseconds> trim_if_idle(bool has_tasks);

  /// Set before the first cache is made.
  edge_observer* observer = nullptr;

 private:
  /// What is left to cut of a chunk, and the generation that its nodes start from.
  struct chunk {
    std::span<std::byte> memory;
    std::uint64_t generation = 1;
  };

  magazine* take_empty(unsigned size_class);
  void put_full(unsigned size_class, magazine& full);
  [[nodiscard]] chunk take_chunk(unsigned size_class);
  [[nodiscard]] bool is_worth_trimming(std::size_t free_bytes) const;
  void trim(unsigned size_class, std::size_t& surplus_bytes);

  spin_lock lock_;
  std::array<magazine*, size_classes> full_{};
  magazine* empty_ = nullptr;
  std::deque<magazine> magazines_;
  std::vector<std::span<std::byte>> slabs_;
  std::span<std::byte> fresh_;
  std::array<chunk, size_classes> open_{};
  std::array<std::vector<chunk>, size_classes> given_back_;
  std::atomic<std::size_t> held_bytes_{0};
  /// In full magazines: now, at the least since the last look, and at the least since the last trim.
  std::size_t free_bytes_ = 0;
  std::size_t idle_bytes_ = 0;
  std::size_t untrimmable_bytes_ = 0;
  clock::time_point looked_at_;
};

/// One thread's magazines.
class node_cache {
 public:
  explicit node_cache(node_pool& pool) : observer(pool.observer), pool_(pool) {}

  edge_observer* const observer;
  link_rule* rule = nullptr;

  [[nodiscard]] node& take_node(std::size_t bytes) { return *static_cast<node*>(take(size_class_of(bytes))); }
  void give(node& finished) { give(finished.size_class, &finished); }
  [[nodiscard]] edge_block& take_edges() { return *static_cast<edge_block*>(take(0)); }
  void give(edge_block& finished) { give(0, &finished); }

 private:
  void* take(unsigned size_class) {
    magazine*& loaded = loaded_[size_class];
    if (loaded == nullptr || loaded->count == 0) loaded = pool_.refill(size_class, loaded);
    const std::uint32_t left = --loaded->count;
    constexpr std::uint32_t lookahead = 4;
    if (left >= lookahead) {
      const auto* later = static_cast<const std::byte*>(loaded->blocks[left - lookahead]);
      prefetch_for_write(later);
      prefetch_for_write(later + cache_line);
      if (size_class > 2) prefetch_for_write(later + 2 * cache_line);
    }
    return loaded->blocks[left];
  }

  void give(unsigned size_class, void* block) {
    magazine*& loaded = loaded_[size_class];
    if (loaded == nullptr || loaded->count == loaded->capacity) loaded = pool_.unload(size_class, loaded);
    loaded->blocks[loaded->count++] = block;
  }

  node_pool& pool_;
  std::array<magazine*, size_classes> loaded_{};
};

}  // namespace sidus::detail
