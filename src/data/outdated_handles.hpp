#pragma once

#include <mutex>
#include <vector>

#include "base/diagnostics.hpp"
#include "data/data.hpp"

namespace sidus::detail {

/// The C++ handles whose borrowed memory may lack their value, because a device has written it or a reduction
/// is open, and all whose memory is on a device. A wait for everything looks at these, and not at all
/// handles. Thread-safe.
class outdated_handles {
 public:
  /// Comes after the change that made the memory out of date, without the handle's lock.
  void add(data& target) try {
    if (!target.updated_by_waits) return;
    const std::lock_guard held(lock_);
    if (target.outdated_index != data::up_to_date) return;
    target.outdated_index = listed_.size();
    listed_.push_back(&target);
  } catch (const std::bad_alloc&) {
    out_of_memory();
  }

  /// For a handle that is ending: its remaining tasks do not list it again.
  void remove_for_good(data& target) {
    if (!target.updated_by_waits) return;
    const std::lock_guard held(lock_);
    if (target.outdated_index < listed_.size()) unlist(target);
    target.outdated_index = data::ending;
  }

  [[nodiscard]] bool empty() {
    const std::lock_guard held(lock_);
    return listed_.empty();
  }

  /// Calls `is_outdated` with each handle, and drops those for which it returns false. None ends meanwhile.
  template <class Visit>
  void filter(Visit is_outdated) {
    const std::lock_guard held(lock_);
    for (std::size_t index = 0; index != listed_.size();) {
      if (is_outdated(*listed_[index])) {
        ++index;
      } else {
        unlist(*listed_[index]);
      }
    }
  }

 private:
  void unlist(data& target) {
    listed_.back()->outdated_index = target.outdated_index;
    listed_[target.outdated_index] = listed_.back();
    listed_.pop_back();
    target.outdated_index = data::up_to_date;
  }

  std::mutex lock_;
  std::vector<data*> listed_;
};

}  // namespace sidus::detail
