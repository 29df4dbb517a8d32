#pragma once

// Keeps tasks that commute on a handle from running at once. A ready task takes all of its handles or none,
// so one that waits holds nothing up.

#include <mutex>

#include "data/data.hpp"

namespace sidus::detail {

class exclusion {
 public:
  /// Returns false if the task must wait, and is no longer the caller's. Entering again changes nothing.
  [[nodiscard]] bool enter(node& task) {
    if (!has_commutes(task)) return true;
    const std::lock_guard held(lock_);
    return try_enter(task);
  }

  /// Returns the tasks that have thereby entered.
  [[nodiscard]] node_list leave(node& task) {
    node_list entered;
    if (!has_commutes(task)) return entered;
    const std::lock_guard held(lock_);
    assign(task, nullptr);
    for (const node_access access : task.accesses()) {
      data& target = data_of(access);
      while (access.commutes() && target.commuter == nullptr && !target.waiting_commuters.empty()) {
        node& next = *target.waiting_commuters.pop();
        if (try_enter(next)) entered.push(next);
      }
    }
    return entered;
  }

 private:
  [[nodiscard]] static bool has_commutes(node& task) {
    return std::ranges::any_of(task.accesses(), &node_access::commutes);
  }

  static void assign(node& task, node* user) {
    for (const node_access access : task.accesses()) {
      if (access.commutes()) data_of(access).commuter = user;
    }
  }

  static bool try_enter(node& task) {
    for (const node_access access : task.accesses()) {
      data& target = data_of(access);
      if (access.commutes() && target.commuter != nullptr && target.commuter != &task) {
        target.waiting_commuters.push(task);
        return false;
      }
    }
    assign(task, &task);
    return true;
  }

  spin_lock lock_;
};

}  // namespace sidus::detail
