#pragma once

// Notices a wait during which nothing runs and nothing ends, and says why.
//
// Tasks pay nothing for it, and there is no thread for it: a waiting thread wakes a few times in each timeout
// and adds up the counts that the threads keep anyway. A stall is reported once, by the first thread to
// notice; any activity starts afresh. stall_report.hpp says how to add to a report.
//
// A running body counts as activity. But a body may be waiting for a helper thread that waits for the
// runtime, so a thread other than the runtime's first also reports when every running body may be waiting for
// it.

#include <cstdint>
#include <functional>
#include <mutex>
#include <source_location>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <sidus/settings.hpp>

#include "base/sync.hpp"
#include "diagnose/stall_report.hpp"
#include "sched/thread_registry.hpp"
#include "sched/waiter.hpp"

namespace sidus::detail {

class stall_reporter;

/// Thread-safe.
class SIDUS_INTERNAL stall_watch {
 public:
  stall_watch(const thread_registry& threads, const settings& wanted);

  /// Zero if stalls are not watched for.
  [[nodiscard]] clock::duration timeout() const { return timeout_; }
  /// For work that ends no node: a chunk of a long message, or a peer's word that it is busy.
  void note_activity(clock::time_point when);
  /// The last time at which anything may have run or ended. Each call narrows it for the next.
  [[nodiscard]] clock::time_point last_activity(clock::time_point now);
  /// The nodes that wait for something outside the graph now.
  [[nodiscard]] std::vector<task_ref> held_nodes();
  /// The lines of a report, ready to print: the headline, the note if there is one, and what the reporters
  /// say.
  [[nodiscard]] std::string explain(std::string headline, task_ref awaited = {}, std::string note = {});

 private:
  friend class stall_reporter;
  friend class watched_wait;

  /// Returns false if the stall that began then has been claimed, or is over.
  [[nodiscard]] bool claim(clock::time_point quiet_since);
  /// How the running bodies stand to the calling thread.
  enum class body_relation : std::uint8_t {
    /// There is none, or one is getting on with its work.
    unrelated,
    /// All are blocked on a lock, a future or a join.
    blocked,
    /// The same, but for one whose worker started the calling thread.
    parent,
  };
  [[nodiscard]] body_relation relation_to_bodies() const;
  void report(std::string_view what, std::source_location where, task_ref awaited, body_relation bodies);

  const thread_registry& threads_;
  const clock::duration timeout_;
  const bool aborts_;
  const std::thread::id starter_ = std::this_thread::get_id();
  /// One more than the count of finished nodes when a helper thread last reported.
  std::atomic<std::uint64_t> helper_reported_{0};

  /// Nothing else is locked under it.
  spin_lock activity_lock_;
  std::uint64_t finished_ = 0;
  clock::time_point active_at_ = clock::now();
  clock::time_point claimed_at_{};

  /// Held throughout a report, so a reporter that has ended is not being asked.
  std::mutex reporters_lock_;
  std::vector<const stall_reporter*> reporters_;
};

/// Adds to every report while it lives. Make it the last member of its owner, and end it before the engine.
class SIDUS_INTERNAL stall_reporter {
 public:
  stall_reporter(stall_watch& watch, std::function<void(stall_report&)> report_stall);
  ~stall_reporter();
  stall_reporter(const stall_reporter&) = delete;
  stall_reporter& operator=(const stall_reporter&) = delete;

 private:
  friend class stall_watch;
  stall_watch& watch_;
  const std::function<void(stall_report&)> report_;
};

/// One wait of this thread. `program_waits::until` makes one itself. Put another around it to name the wait
/// in a report, or to make many short waits count as one: the outermost gives the name and keeps the time.
class SIDUS_INTERNAL watched_wait final : public wait_alarm {
 public:
  /// `what` names the call, as in "runtime::wait()", and outlives this.
  explicit watched_wait(stall_watch& watch, std::string_view what = {}, std::source_location where = {},
                        task_ref awaited = {});
  ~watched_wait();
  watched_wait(const watched_wait&) = delete;
  watched_wait& operator=(const watched_wait&) = delete;

  void ring(clock::time_point now) override;

 private:
  void look_at_bodies(clock::time_point now);

  stall_watch& watch_;
  watched_wait* const enclosing_;
  /// This, if no other encloses it.
  watched_wait& outermost_;
  const std::string_view what_;
  const std::source_location where_;
  const task_ref awaited_;
  clock::time_point began_{};
  clock::time_point looked_at_{};
  /// Since when every running body may have been waiting for this thread, and how many nodes had ended then.
  clock::time_point bodies_blocked_at_{};
  std::uint64_t finished_then_ = 0;
};

}  // namespace sidus::detail
