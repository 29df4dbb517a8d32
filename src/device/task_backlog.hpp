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

  /// A task's place in the order.
  [[nodiscard]] static turn order_of(node& task) {
    constexpr std::uint64_t middle = std::uint64_t{1} << 63;
    turn order = turn::of(task);
    order.sequence = task.depth > 1 ? middle - order.sequence : middle + order.sequence;
    return order;
  }
  /// Settles that place for a task that joins a queue of this length, and returns it.
  [[nodiscard]] static turn admit(node& task, std::size_t length) {
    if (task.depth > 1 && length < short_queue) task.depth = 1;
    return order_of(task);
  }

  void push(node& task) try {
    const turn order = admit(task, tasks_.size());
    if (spare_count_ == 0) return void(tasks_.emplace_hint(tasks_.end(), order, &task));
    task_map::node_type& entry = spare_[--spare_count_];
    entry.key() = order;
    entry.mapped() = &task;
    tasks_.insert(tasks_.end(), std::move(entry));
  } catch (const std::bad_alloc&) {
    out_of_memory();
  }
  node& pop() { return remove(tasks_.begin()); }
  /// The task is here.
  void erase(node& task) {
    auto found = tasks_.lower_bound(order_of(task));
    while (found->second != &task) ++found;
    remove(found);
  }

  [[nodiscard]] auto begin() const { return tasks_.begin(); }
  [[nodiscard]] auto end() const { return tasks_.end(); }

 private:
  using task_map = std::multimap<turn, node*>;

  node& remove(task_map::iterator entry) {
    node& task = *entry->second;
    if (spare_count_ == spare_.size()) {
      tasks_.erase(entry);
    } else {
      spare_[spare_count_++] = tasks_.extract(entry);
    }
    return task;
  }

  task_map tasks_;
  /// Entries are reused, so that a steady flow of tasks allocates nothing.
  std::array<task_map::node_type, 256> spare_;
  std::size_t spare_count_ = 0;
};

}  // namespace sidus::detail
