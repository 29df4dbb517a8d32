#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "base/sync.hpp"
#include "device/copier.hpp"

namespace sidus::detail {

/// A task that waits for memory which nothing on its device will free.
struct memory_shortage {
  task_ref task;
  std::string text;
};

/// What a device's thread makes known. Any thread may read it.
class device_status {
 public:
  [[nodiscard]] std::optional<memory_shortage> shortage() {
    const std::lock_guard held(lock_);
    return shortage_;
  }
  void set_shortage(std::optional<memory_shortage> found) {
    const std::lock_guard held(lock_);
    shortage_ = std::move(found);
  }

  traffic copied;
  std::atomic<bool> has_failed{false};

 private:
  spin_lock lock_;
  std::optional<memory_shortage> shortage_;
};

}  // namespace sidus::detail
