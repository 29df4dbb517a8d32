#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <shared_mutex>

namespace sidus::detail {

/// The layers that keep copies which can be fetched again, and so can make room. Thread-safe.
class copy_shedders {
 public:
  /// Frees copies that can be fetched again, and returns whether it has freed or will free any. It is called
  /// with no lock of the engine's held: before a submission that would exceed the budget, and by the watchdog
  /// while a node is starved.
  using shedder = std::function<bool(std::size_t missing_bytes, bool at_submission)>;

  void add(const void* key, shedder added) {
    const std::lock_guard held(lock_);
    shedders_[key] = std::move(added);
    has_any_.store(true);
  }
  /// Waits for a call that is under way.
  void remove(const void* key) {
    const std::lock_guard held(lock_);
    shedders_.erase(key);
    has_any_.store(!shedders_.empty());
  }

  [[nodiscard]] bool empty() const { return !has_any_.load(); }
  bool shed(std::size_t missing_bytes, bool at_submission) {
    const std::shared_lock held(lock_);
    bool has_shed = false;
    for (const auto& [key, each] : shedders_) has_shed = each(missing_bytes, at_submission) || has_shed;
    return has_shed;
  }

 private:
  std::shared_mutex lock_;
  std::map<const void*, shedder> shedders_;
  std::atomic<bool> has_any_{false};
};

}  // namespace sidus::detail
