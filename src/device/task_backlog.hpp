#pragma once

#include <array>
#include <map>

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

  void push(node& task) try {
    constexpr std::uint64_t middle = std::uint64_t{1} << 63;
    if (task.depth > 1 && tasks_.size() < short_queue) task.depth = 1;
    turn order = turn::of(task);
    order.sequence = task.depth > 1 ? middle - order.sequence : middle + order.sequence;
    if (spare_count_ == 0) return void(tasks_.emplace_hint(tasks_.end(), order, &task));
    task_map::node_type& entry = spare_[--spare_count_];
    entry.key() = order;
    entry.mapped() = &task;
    tasks_.insert(tasks_.end(), std::move(entry));
  } catch (const std::bad_alloc&) {
    out_of_memory();
  }
  node& pop() {
    node& task = *tasks_.begin()->second;
    if (spare_count_ == spare_.size()) {
      tasks_.erase(tasks_.begin());
    } else {
      spare_[spare_count_++] = tasks_.extract(tasks_.begin());
    }
    return task;
  }

  [[nodiscard]] auto begin() const { return tasks_.begin(); }
  [[nodiscard]] auto end() const { return tasks_.end(); }

 private:
  using task_map = std::multimap<turn, node*>;

  task_map tasks_;
  /// Entries are reused, so that a steady flow of tasks allocates nothing.
  std::array<task_map::node_type, 256> spare_;
  std::size_t spare_count_ = 0;
};

}  // namespace sidus::detail
