#pragma once

// Polling for the layers above, such as MPI, whose work moves only while somebody calls in.
//
// While work is outstanding, one idle worker has the duty to poll, and runs the tasks that it thereby
// releases, so a message and its consumer stay on one thread. It keeps the duty through short tasks; another
// idle worker takes over when the polls stop. A backup thread looks in a few thousand times a second, for
// when every worker is busy or asleep. It has no core of its own, so it does not spin while they are busy.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/runtime_thread.hpp"
#include "base/sync.hpp"
#include "sched/parking.hpp"
#include "sched/wait_room.hpp"

namespace sidus::detail {

class progress_source {
 public:
  /// Called by one thread at a time. Returns whether calling again at once is worthwhile.
  virtual bool poll() noexcept = 0;
  /// Waits, for a destructor that an exception has called, until `over` or until the source has no work. What
  /// it waits for may never come, since the rest of the program will not run; then the source ends the
  /// process.
  virtual void wait_while_unwinding(const std::function<bool()>& over) noexcept = 0;
  [[nodiscard]] virtual bool has_open_work() const noexcept = 0;
  /// The runtime is stopping. The source finishes its work and removes itself.
  virtual void close() noexcept = 0;

 protected:
  ~progress_source() = default;
};

class SIDUS_INTERNAL progress {
 public:
  progress(parking& workers, wait_room& room) : workers_(workers), room_(room) {}
  ~progress() { stop(); }
  progress(const progress&) = delete;
  progress& operator=(const progress&) = delete;

  /// With `caller_only`, the source is polled by the calling thread alone, during its waits.
  void add(progress_source& source, bool caller_only);
  /// Nobody is in the source's `poll` afterwards.
  void remove(progress_source& source);
  /// Newest first.
  [[nodiscard]] std::vector<progress_source*> sources() const;
  [[nodiscard]] bool has_open_work_beside(const progress_source& one) const {
    const std::lock_guard held(changing_);
    return std::ranges::any_of(
        sources_, [&](const entry& each) { return each.source != &one && each.source->has_open_work(); });
  }
  void stop();

  /// A source that any thread may poll brackets its outstanding work with these.
  void work_begins();
  void work_ends() { outstanding_.fetch_sub(1); }
  [[nodiscard]] bool wanted() const { return outstanding_.load(std::memory_order_relaxed) != 0; }
  /// While a source listens, the backup polls a few hundred times a second even if nothing is outstanding.
  void listen(bool on) {
    listeners_ += on ? 1 : -1;
    backup_bell_.ring();
  }
  /// The caller has left something for the next poll.
  void posted(thread_state& me);

  /// A thread that does not poll has finished something that the next poll will find.
  void hurry() {
    if (on_duty_.load(std::memory_order_relaxed) == nullptr || workers_.all_busy()) backup_bell_.ring();
  }

  /// Polls unless another thread is doing so.
  bool poll();
  void poll_if_posted(thread_state& me) {
    if (!me.posted) return;
    me.posted = false;
    poll();
  }
  /// Whether there is a source that only the calling thread may poll.
  [[nodiscard]] bool needs_caller() const;

  /// A worker's view of the duty.
  class duty {
   public:
    explicit duty(progress& polled) : progress_(polled) {}
    /// Whether this worker should poll now.
    [[nodiscard]] bool mine(clock::time_point now);
    void resign();

   private:
    progress& progress_;
    std::uint64_t polls_seen_ = 0;
    clock::time_point next_look_;
  };

 private:
  struct entry {
    progress_source* source;
    std::thread::id only;
  };

  void back_up();
  /// Returns whether anything was moving.
  bool poll_as_backup(thread_state& me);

  parking& workers_;
  wait_room& room_;

  alignas(cache_line) std::atomic<int> outstanding_{0};
  std::atomic<const duty*> on_duty_{nullptr};
  std::atomic<int> caller_only_sources_{0};
  std::atomic<int> listeners_{0};
  std::atomic<bool> backup_asleep_{false};
  std::atomic<bool> stopping_{false};

  alignas(cache_line) spin_lock polling_;
  std::atomic<std::uint64_t> polls_{0};
  /// Changed under both `polling_` and `changing_`, so either lets a thread read it.
  std::vector<entry> sources_;

  alignas(cache_line) mutable std::mutex changing_;
  doorbell backup_bell_;
  runtime_thread backup_;
};

}  // namespace sidus::detail
