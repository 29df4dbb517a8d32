#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "base/runtime_thread.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {

/// Makes the long copies between host memories, so that the poller stays free for other messages. Workers
/// cannot, since all may be in long tasks. A few threads start as they are needed, and sleep between copies.
/// They take a copy slice by slice, so that several can share it while cores are idle.
///
/// A rank with a single core has no thread, which would only take turns with a spinning poller. There the
/// poller copies a few slices at a time, between its other work.
class copy_threads {
 public:
  /// Copies so many bytes from an offset on. It does not throw, and several threads may call it at once.
  using slice_function = std::function<void(std::size_t offset, std::size_t bytes)>;

  /// Its destructor waits for a copy that has been started.
  class job {
   public:
    job() = default;
    ~job() {
      for (spinner spin; !is_over(); spin.pause()) copiers_->stand_in();
    }
    job(const job&) = delete;
    job& operator=(const job&) = delete;

    /// Acquire: the caller sees what the copy wrote.
    [[nodiscard]] bool is_over() const { return is_over_.load(std::memory_order_acquire); }

   private:
    friend copy_threads;
    copy_threads* copiers_ = nullptr;
    slice_function copy_;
    std::size_t bytes_ = 0;
    // Under the lock.
    std::size_t taken_bytes_ = 0;
    std::size_t copied_bytes_ = 0;
    std::atomic<bool> is_over_{true};
  };

  explicit copy_threads(engine& runtime) : runtime_(runtime) {}
  /// No job is left.
  ~copy_threads();
  copy_threads(const copy_threads&) = delete;
  copy_threads& operator=(const copy_threads&) = delete;

  /// For the poller. A job is started once, and there is at least one byte.
  void start(job& added, std::size_t bytes, slice_function copy);
  /// For a poller that waits for a job: copies a little, if there is no thread to do so.
  void stand_in();

 private:
  /// Returns false if the system refuses another thread.
  bool add_thread();
  void serve();
  /// Copies the next slice without the lock. Returns whether that has ended a job.
  bool copy_slice(std::unique_lock<std::mutex>& held);

  engine& runtime_;
  std::vector<runtime_thread> threads_;

  std::mutex lock_;
  std::condition_variable has_news_;
  std::deque<job*> waiting_;
  bool is_stopping_ = false;
};

}  // namespace sidus::detail
