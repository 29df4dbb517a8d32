#pragma once

// An unbounded first-in, first-out queue with one producer and any number of consumers.
//
// `head` and `tail` only rise, so no position is ever reused. The producer fills slots, then publishes the
// tail. A consumer copies slots out, then claims them by moving the head; if another has moved it, the copies
// may be rubbish and are dropped. The producer overwrites a slot only after it has seen the head pass it.
// When the ring is full it publishes a larger one, and keeps the old ones for consumers that still read them.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/sync.hpp"

namespace sidus::detail {

template <class Item>
class ready_queue {
 public:
  /// `capacity` is a power of two.
  explicit ready_queue(std::size_t capacity = 256) {
    ring_.store(rings_.emplace_back(std::make_unique<ring>(capacity)).get(), std::memory_order_relaxed);
  }

  /// For the producer alone.
  void push(std::span<Item* const> items) {
    ring* slots = rings_.back().get();
    const std::uint64_t end = own_tail_ + items.size();
    if (end - known_head_ > slots->size()) slots = make_room(end);
    for (Item* item : items) slots->at(own_tail_++).store(item, std::memory_order_relaxed);
    // Sequentially consistent: the parking protocol pairs this with a look at who sleeps.
    tail_.store(end);
  }
  void push(Item* item) { push({&item, 1}); }

  /// Takes the older half of the items, rounded up, or as many as fit. Returns how many.
  [[nodiscard]] std::size_t take(std::span<Item*> taken) {
    std::uint64_t head = head_.load(std::memory_order_acquire);
    for (;;) {
      const std::uint64_t tail = tail_.load();
      if (head >= tail) return 0;
      ring* slots = ring_.load(std::memory_order_acquire);
      const std::size_t count = std::min<std::size_t>((tail - head + 1) / 2, taken.size());
      for (std::size_t i = 0; i != count; ++i) taken[i] = slots->at(head + i).load(std::memory_order_relaxed);
      // Release: the producer may reuse the slots only after these reads.
      if (head_.compare_exchange_strong(head, head + count, std::memory_order_acq_rel)) return count;
    }
  }
  [[nodiscard]] Item* pop() {
    Item* item = nullptr;
    return take({&item, 1}) != 0 ? item : nullptr;
  }

  [[nodiscard]] bool empty() const {
    const std::uint64_t head = head_.load(std::memory_order_acquire);
    return head >= tail_.load();
  }

 private:
  class ring {
   public:
    explicit ring(std::size_t capacity) : slots_(capacity) {}
    [[nodiscard]] std::size_t size() const { return slots_.size(); }
    std::atomic<Item*>& at(std::uint64_t position) { return slots_[position & (slots_.size() - 1)]; }

   private:
    std::vector<std::atomic<Item*>> slots_;
  };

  ring* make_room(std::uint64_t end) {
    known_head_ = head_.load(std::memory_order_acquire);
    ring& old = *rings_.back();
    std::size_t capacity = old.size();
    if (end - known_head_ <= capacity) return &old;
    while (end - known_head_ > capacity) capacity *= 2;
    ring& larger = *rings_.emplace_back(std::make_unique<ring>(capacity));
    for (std::uint64_t position = known_head_; position != own_tail_; ++position) {
      larger.at(position).store(old.at(position).load(std::memory_order_relaxed), std::memory_order_relaxed);
    }
    ring_.store(&larger, std::memory_order_release);
    return &larger;
  }

  alignas(cache_line) std::atomic<std::uint64_t> head_{0};
  alignas(cache_line) std::atomic<std::uint64_t> tail_{0};
  std::atomic<ring*> ring_;
  // The producer's own.
  alignas(cache_line) std::uint64_t own_tail_ = 0;
  std::uint64_t known_head_ = 0;
  std::vector<std::unique_ptr<ring>> rings_;
};

}  // namespace sidus::detail
