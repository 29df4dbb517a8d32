#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "base/runtime_thread.hpp"
#include "base/sync.hpp"

namespace sidus::detail::capi {

/// Calls a function again and again on a thread of its own, until it is destroyed.
class timer_thread {
 public:
  /// `tick` returns how long to sleep before the next call. Throws `error` if the system refuses the thread.
  timer_thread(const char* name, microseconds first_delay, std::function<microseconds()> tick)
      : thread_([this, name, first_delay, tick = std::move(tick)] {
          pthread_setname_np(pthread_self(), name);
          for (microseconds delay = first_delay; sleep_for(delay);) delay = tick();
        }) {}

  ~timer_thread() {
    {
      const std::lock_guard held(lock_);
      stopping_ = true;
    }
    stop_asked_.notify_one();
    thread_.join();
  }
  timer_thread(const timer_thread&) = delete;
  timer_thread& operator=(const timer_thread&) = delete;

 private:
  /// Returns false at the end.
  bool sleep_for(microseconds delay) {
    std::unique_lock held(lock_);
    return !stop_asked_.wait_for(held, delay, [&] { return stopping_; });
  }

  std::mutex lock_;
  std::condition_variable stop_asked_;
  bool stopping_ = false;
  runtime_thread thread_;
};

}  // namespace sidus::detail::capi
