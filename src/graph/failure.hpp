#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <sidus/error.hpp>

#include "graph/node.hpp"

namespace sidus::detail {

/// One thing that went wrong. The values and the tasks that it spoils all share it.
struct SIDUS_INTERNAL failure {
  failure(std::string text, std::exception_ptr thrown) : message(std::move(text)), cause{std::move(thrown)} {}

  /// The exception for the program, which thereby knows of the failure.
  [[nodiscard]] task_error report();

  [[nodiscard]] bool is_cancellation() const;

  const std::string message;
  const std::exception_ptr cause;
  /// Set if all that is wrong is that this handle has no value.
  const void* absent_from = nullptr;
  /// The tasks that it strikes are being dropped on purpose.
  bool abandons = false;
  std::atomic<bool> reported{false};
  /// The first log that has listed it, whose lock guards the rest.
  std::atomic<const void*> log{nullptr};
  /// The last period between waits for everything in which it struck.
  std::uint64_t period = 0;
  /// Whether it is still among the recent failures of that period.
  bool is_listed = false;
  /// Whether it has struck a task, whose submitter will hear of it.
  bool has_submitter = false;
};
using failure_ptr = std::shared_ptr<failure>;

/// Keeps the first failure, but lets no cancellation hide a real one. Either may be null.
SIDUS_INTERNAL void keep_gravest(failure_ptr& kept, const failure_ptr& later);

/// Remembers failures until the program has heard of them. Thread-safe.
///
/// Nothing counts the references to a task, so a wait may ask about any that ever failed. The latest keep
/// their failure. Of older ones that have been reported, only a bit remains.
class SIDUS_INTERNAL failure_log {
 public:
  [[nodiscard]] failure_ptr add(std::string message, std::exception_ptr cause = nullptr);
  /// For a failure that another rank tells of. It may have struck here already, or come by several messages,
  /// so one of this period with the same text is taken to be the same: catching it once is enough.
  [[nodiscard]] failure_ptr add_received(std::string message, std::exception_ptr cause = nullptr);
  /// The failure of a task that `cause` or, without one, `reason` brought down.
  [[nodiscard]] failure_ptr add_for(node& task, const std::exception_ptr& cause);
  [[nodiscard]] failure_ptr add_for(node& task, std::string_view reason);
  /// For a task that has no node of its own.
  [[nodiscard]] failure_ptr add_for(const label& task, const std::exception_ptr& cause);

  // A future reports its task's failure. A wait for everything does so only if the program has not heard of
  // it.

  [[nodiscard]] failure_ptr add_for_call(const label& name, const std::exception_ptr& cause);
  void add_for_future(const failure_ptr& why);
  /// Throws a `task_error`. If a body lets that escape, its task fails for the same reason, so a failure
  /// keeps its text through any depth of recursion. Unless it is a task's failed input, the program has heard
  /// of it for as long as it has not escaped.
  [[noreturn]] static void throw_for_future(const failure_ptr& why, bool is_input);
  [[noreturn]] static void pass_on(const failure_ptr& why) { throw_for_future(why, true); }

  /// Notes that a task, which the caller holds, failed or was skipped.
  void blame(task_ref task, const failure_ptr& why);
  /// The same for a node that loses no work, so that a failure which the program has caught is not news
  /// again.
  void blame_unless_reported(task_ref task, const failure_ptr& why);
  [[nodiscard]] failure_ptr failure_of(task_ref task);
  /// Throws if the task, which is done, failed.
  void rethrow(task_ref done) {
    if (const failure_ptr why = failure_of(done)) throw_for_future(why, false);
  }

  /// Gives a cluster its own memory of the first failure, which other waits leave alone.
  void add_listener(const void* listener);
  void remove_listener(const void* listener);

  /// For a wait for everything. Returns the first failure since the listener's last call, or else among the
  /// tasks of this thread since its last call, or else that no other thread has heard of. The caller reports
  /// it for all of them.
  [[nodiscard]] failure_ptr take(const void* listener = nullptr);
  /// A cancellation is no news to the program.
  [[nodiscard]] failure_ptr unreported();

 private:
  struct entry {
    failure_ptr why;
    /// The value of `strikes_` when it was made.
    std::uint64_t strike = 0;
  };
  /// Which of 32 consecutive generations of a block failed, and which of those were cancelled.
  struct old_failures {
    task_ref first;
    std::uint32_t failed;
    std::uint32_t cancelled;
  };
  /// Failures that the log has let go of. They end after its lock is dropped, since their causes are the
  /// program's objects.
  using dropped_failures = std::vector<failure_ptr>;

  /// The failure that an exception passes on, if it is one of this log's.
  [[nodiscard]] failure_ptr passed_on_by(const std::exception_ptr& thrown);
  void note(const failure_ptr& struck, bool has_future = false);
  void drop_reported(dropped_failures& dropped);
  void record(task_ref task, const failure_ptr& why, bool is_news);
  void compact(dropped_failures& dropped);

  std::mutex lock_;
  std::uint64_t period_ = 1;
  std::uint64_t strikes_ = 0;
  /// Those of this period.
  std::vector<failure_ptr> recent_;
  /// The latest of those with each text.
  std::map<std::string_view, failure_ptr> recent_by_text_;
  std::map<const void*, failure_ptr> listeners_;
  /// For each thread, the first failure among its tasks since its last wait for everything.
  std::map<std::uint32_t, entry> submitters_;
  std::map<task_ref, entry> tasks_;
  /// Sorted.
  std::vector<old_failures> old_tasks_;
  /// The size of `tasks_` at which compacting is worth its cost.
  std::size_t compact_at_ = 0;
  /// The same for `recent_`.
  std::size_t shorten_at_ = 0;
};

}  // namespace sidus::detail
