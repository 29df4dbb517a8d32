#pragma once

#include <map>
#include <memory_resource>

#include "data/upcoming_uses.hpp"

namespace sidus::detail {

/// The tasks that wait for a device, in the order of their turns. Not thread-safe.
class task_backlog {
 public:
  [[nodiscard]] bool empty() const { return tasks_.empty(); }
  void push(node& task) { tasks_.emplace_hint(tasks_.end(), turn::of(task), &task); }
  node& pop() {
    node& task = *tasks_.begin()->second;
    tasks_.erase(tasks_.begin());
    return task;
  }

  [[nodiscard]] auto begin() const { return tasks_.begin(); }
  [[nodiscard]] auto end() const { return tasks_.end(); }

 private:
  std::pmr::unsynchronized_pool_resource memory_;
  std::pmr::multimap<turn, node*> tasks_{&memory_};
};

}  // namespace sidus::detail
