#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>

#include "base/sync.hpp"
#include "graph/node.hpp"

namespace sidus::detail {

/// Ready tasks of a recursion. The owner takes the newest, and so goes depth first; thieves take the oldest,
/// which has the most work under it. Thread-safe.
class ready_stack {
 public:
  /// Sequentially consistent, as is the change of it: the parking protocol pairs the two.
  [[nodiscard]] std::size_t size() const { return size_.load(); }
  [[nodiscard]] bool empty() const { return size() == 0; }

  void push(node& task) {
    const std::lock_guard held(lock_);
    ++end_;
    tasks_.push_back(&task);
    size_.store(tasks_.size());
  }
  /// For the owner: the position of the next push. Thieves do not change it.
  [[nodiscard]] std::uint64_t end() const { return end_; }
  /// For the owner. It leaves the tasks whose position is below `floor`.
  [[nodiscard]] node* pop_newest(std::uint64_t floor = 0) {
    node* const task = empty() || end_ <= floor ? nullptr : pop(true);
    if (task != nullptr) --end_;
    return task;
  }
  [[nodiscard]] node* pop_oldest() { return empty() ? nullptr : pop(false); }

 private:
  node* pop(bool newest) {
    const std::lock_guard held(lock_);
    if (tasks_.empty()) return nullptr;
    node* task = newest ? tasks_.back() : tasks_.front();
    newest ? tasks_.pop_back() : tasks_.pop_front();
    size_.store(tasks_.size(), std::memory_order_release);
    return task;
  }

  alignas(cache_line) std::atomic<std::size_t> size_{0};
  spin_lock lock_;
  std::deque<node*> tasks_;
  std::uint64_t end_ = 0;
};

}  // namespace sidus::detail
