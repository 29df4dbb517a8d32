#pragma once

// One thread for the checks that no task triggers: whether tasks that wait for memory are stuck, whether a
// policy keeps tasks from idle workers, and the like. It starts at the first `wake`, so most programs never
// have it. Checks run one at a time, so none may wait for another.

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "base/runtime_thread.hpp"
#include "base/sync.hpp"

namespace sidus::detail {

/// Thread-safe.
class SIDUS_INTERNAL watchdog {
 public:
  /// Returns the time until its next call, or nothing if there need be none before the next `wake`.
  using function = std::function<std::optional<nanoseconds>()>;

  /// Has the watchdog call a function, from the first `wake` until this object ends.
  class check {
   public:
    check(watchdog& owner, function periodic);
    /// Waits for a call that is under way.
    ~check();
    check(const check&) = delete;
    check& operator=(const check&) = delete;

    /// Has the function called after this delay at the latest. Returns false if the watchdog has stopped, or
    /// the system refuses its thread.
    bool wake(nanoseconds delay = {});

   private:
    friend class watchdog;

    watchdog& owner_;
    const function call_;
    /// Under the owner's lock.
    clock::time_point due_ = never;
  };

  watchdog() = default;
  ~watchdog() { stop(); }
  watchdog(const watchdog&) = delete;
  watchdog& operator=(const watchdog&) = delete;

  /// No check is called after this.
  void stop();

 private:
  static constexpr clock::time_point never = clock::time_point::max();

  void run();

  std::mutex lock_;
  /// For the thread, when a check is due sooner.
  std::condition_variable woken_;
  std::condition_variable call_ended_;
  std::vector<check*> checks_;
  const check* being_called_ = nullptr;
  bool stopping_ = false;
  runtime_thread thread_;
};

}  // namespace sidus::detail
