#pragma once

// Keeps tasks that commute on a handle from running at once.
//
// A task *enters* by taking all of its handles or none, so one that waits holds nothing up. It keeps them
// until it has finished, or until its work is in a device's streams. The next to enter may then be issued
// behind it on that device, whose streams order the uses of a replica. Anywhere else, it has to wait until
// all such tasks have finished.
//
// The functions that return a list give the caller the tasks that have thereby entered.

#include <mutex>

#include "data/data.hpp"

namespace sidus::detail {

class exclusion {
 public:
  [[nodiscard]] static bool concerns(node& task) {
    return task.slow_path && std::ranges::any_of(task.accesses(), excludes);
  }

  /// Returns false if the task must wait, and is no longer the caller's. Entering again changes nothing.
  [[nodiscard]] bool enter(node& task);
  /// For a task that has entered: the device on which earlier commuters are unfinished, or `several_devices`,
  /// or the host if there are none.
  [[nodiscard]] memory_id device_to_follow(node& task);
  /// The task has entered but cannot follow those. It enters again once they have finished.
  [[nodiscard]] node_list wait_for_issued(node& task);
  /// Comes before the task is marked as issued.
  [[nodiscard]] node_list hand_on(node& task, memory_id device);
  /// The task has finished, or will not start yet after all.
  [[nodiscard]] node_list leave(node& task);

 private:
  /// The contributions to a reduction in place all run on one device, which keeps them apart.
  [[nodiscard]] static bool excludes(node_access access) { return access.commutes() && !access.reduces(); }
  template <class Visit>
  static void for_each_handle(node& task, Visit visit) {
    for (const node_access access : task.accesses()) {
      if (excludes(access)) visit(data_of(access));
    }
  }
  [[nodiscard]] static bool try_enter(node& task);
  [[nodiscard]] static node_list release(node& task);

  spin_lock lock_;
};

}  // namespace sidus::detail
