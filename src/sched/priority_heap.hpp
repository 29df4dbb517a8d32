#pragma once

#include <cstdint>
#include <queue>
#include <tuple>

#include "graph/node.hpp"

namespace sidus::detail {

/// Nodes by falling priority, and in the order of arrival within one. Not thread-safe.
class priority_heap {
 public:
  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] int top_priority() const { return entries_.top().priority; }
  [[nodiscard]] std::uint64_t top_arrival() const { return entries_.top().arrival; }
  void push(node& task) { push(task, task.priority, arrivals_++); }
  /// For a caller that ranks the tasks of several heaps together.
  void push(node& task, int priority, std::uint64_t arrival) { entries_.push({priority, arrival, &task}); }
  node& pop() {
    node& task = *entries_.top().task;
    entries_.pop();
    return task;
  }

 private:
  struct entry {
    int priority;
    std::uint64_t arrival;
    node* task;
    bool operator<(const entry& other) const {
      return std::tie(priority, other.arrival) < std::tie(other.priority, arrival);
    }
  };

  std::priority_queue<entry> entries_;
  std::uint64_t arrivals_ = 0;
};

}  // namespace sidus::detail
