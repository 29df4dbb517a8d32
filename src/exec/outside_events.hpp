#pragma once

// What the graph waits for from outside: the program's events, those that must be polled, and its pauses.
//
// Each is a node without accesses, whose operation stays open. Whoever takes it off the list of open events
// holds it, and ends it.
//
// An edge carries no failure, so an event that fails has `cancellation` refuse its followers. It lists itself
// as failed and then reads its edges, while a submitter adds an edge and then reads that list. Both lock the
// event's node in between, so at least one of them sees the other.

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "diagnose/stall_report.hpp"
#include "exec/executor.hpp"
#include "exec/node_builder.hpp"

namespace sidus::detail {

/// Thread-safe.
class SIDUS_INTERNAL outside_events {
 public:
  struct collaborators {
    node_builder& builder;
    executor& flow;
    scheduler& scheduling;
    wait_room& room;
    failure_log& failures;
    /// Whether the checking mode is on.
    bool checks;
  };
  explicit outside_events(const collaborators& with);

  enum class source : std::uint8_t {
    /// A wait for everything does not wait for such an event.
    program,
    cuda,
    mpi,
  };
  [[nodiscard]] task open(const label& name, source from);
  /// The same for one that the watchdog sets once a function returns true, or fails if that throws.
  [[nodiscard]] task open_polled(const label& name, source from, std::function<bool()> has_happened);

  // These three do nothing to an event that has ended.
  void set(task_ref event) noexcept;
  void fail(task_ref event, std::string_view reason, const std::exception_ptr& cause = nullptr) noexcept;
  /// Fails an event that nobody can set any more. The program hears of that only if it depends on the event.
  void abandon(task_ref event) noexcept;

  /// For a node that has just been linked behind these, and is not launched.
  void note_follower(node& fresh, std::span<const task_ref> after) noexcept {
    // Relaxed: the lock of the event's node orders it.
    if (any_failed_.load(std::memory_order_relaxed)) refuse_if_failed(fresh, after);
  }

  void pause(std::source_location where);
  /// Returns false if there is no pause of the program's to end.
  bool resume();

  /// Whether a wait for everything may have to wait for some event, or for the end of a pause.
  [[nodiscard]] bool holds_up_work();
  void report_stall(stall_report& report);
  /// Ends the events that are left, once no task is.
  void stop();

 private:
  struct open_event {
    std::string name;
    source from;
  };
  struct polled_event {
    task_ref event;
    std::function<bool()> has_happened;
    clock::time_point opened_at;
  };

  /// Makes the caller the event's holder, unless it has ended.
  [[nodiscard]] std::optional<open_event> take(task_ref event);
  void end_as_failed(task_ref event, const failure_ptr& why);
  void refuse_if_failed(node& fresh, std::span<const task_ref> after) noexcept;
  [[nodiscard]] std::optional<nanoseconds> poll();

  const collaborators with_;
  std::atomic<bool> any_failed_{false};

  std::mutex lock_;
  std::map<task_ref, open_event> open_;
  std::set<task_ref> failed_;
  std::vector<polled_event> polled_;
  /// Where each pause was asked for, and the node that shows them in a trace.
  std::vector<std::source_location> pauses_;
  node* pause_node_ = nullptr;
  watchdog::check poller_;
};

}  // namespace sidus::detail
