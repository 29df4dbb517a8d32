#pragma once

#include <map>
#include <memory_resource>

#include "base/diagnostics.hpp"
#include "data/upcoming_uses.hpp"
#include "sched/priority_heap.hpp"

namespace sidus::detail {

/// The tasks that wait for a device, in the order of their turns. Once there are many, those of a recursion
/// come first within their priority, and newest first, so that it needs memory only for its depth. Not
/// thread-safe.
class task_backlog {
 public:
  [[nodiscard]] bool empty() const { return tasks_.empty(); }
  [[nodiscard]] node& front() const { return *tasks_.begin()->second; }
  /// Compares the first tasks. Neither backlog is empty.
  [[nodiscard]] bool comes_before(const task_backlog& other) const {
    return tasks_.begin()->first < other.tasks_.begin()->first;
  }

  void push(node& task) {
    constexpr std::uint64_t middle = std::uint64_t{1} << 63;
    if (task.depth > 1 && tasks_.size() < short_queue) task.depth = 1;
    turn order = turn::of(task);
    order.sequence = task.depth > 1 ? middle - order.sequence : middle + order.sequence;
    tasks_.emplace_hint(tasks_.end(), order, &task);
  }
  node& pop() {
    node& task = *tasks_.begin()->second;
    tasks_.erase(tasks_.begin());
    return task;
  }

  [[nodiscard]] auto begin() const { return tasks_.begin(); }
  [[nodiscard]] auto end() const { return tasks_.end(); }

 private:
  /// GCC's pool swallows a `bad_alloc` from its source, and then crashes.
  class unfailing_source final : public std::pmr::memory_resource {
    void* do_allocate(std::size_t bytes, std::size_t alignment) override try {
      return std::pmr::new_delete_resource()->allocate(bytes, alignment);
    } catch (const std::bad_alloc&) {
      out_of_memory();
    }
    void do_deallocate(void* block, std::size_t bytes, std::size_t alignment) override {
      std::pmr::new_delete_resource()->deallocate(block, bytes, alignment);
    }
    [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
      return this == &other;
    }
  };

  unfailing_source source_;
  std::pmr::unsynchronized_pool_resource memory_{&source_};
  std::pmr::multimap<turn, node*> tasks_{&memory_};
};

}  // namespace sidus::detail
