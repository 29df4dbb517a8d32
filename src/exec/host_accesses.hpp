#pragma once

#include <atomic>
#include <functional>
#include <span>

#include <sidus/access.hpp>

#include "exec/program_waits.hpp"
#include "exec/task_submitter.hpp"

namespace sidus::detail {

/// A C++ program's `acquire`: a node that holds its handles on the host until the program ends it.
/// Thread-safe.
class SIDUS_INTERNAL host_accesses {
 public:
  struct collaborators {
    engine* owner;
    task_submitter& submitter;
    graph_planner& plans;
    executor& flow;
    program_waits& waits;
    wait_room& room;
    stall_watch& stalls;
    coherence& values;
    failure_log& failures;
    held_accesses& listed;
  };
  explicit host_accesses(const collaborators& with) : with_(with) {}

  /// Blocks until the values are on the host. Throws if one has failed.
  [[nodiscard]] access_guard acquire(std::span<const use> wanted, std::source_location where);
  /// The same, but returns null if another node comes first. The handles have been checked.
  [[nodiscard]] access_guard try_acquire(std::span<const use> wanted, std::source_location where);
  /// Returns a node whose callback hands the access over.
  task acquire_async(std::span<const use> wanted, std::function<void(access_guard)> granted,
                     std::source_location where);
  void end(node& held) noexcept;
  [[nodiscard]] bool any() const { return count_.load() != 0; }
  /// Counts too those that wait for their turn, which the program may then keep as long as it likes.
  [[nodiscard]] bool any_held_or_asked_for() const { return asked_for_.load() != 0 || any(); }

 private:
  struct acquire_request;
  struct acquire_operation;

  /// With `may_withdraw`, returns null unless the access is next.
  [[nodiscard]] access_guard link_and_wait(std::span<const use> wanted, std::source_location where,
                                           bool may_withdraw);
  /// For an access whose turn has come. Returns why the program cannot have it, or null.
  [[nodiscard]] failure_ptr begin(node& held, failure_ptr failed_input);
  /// Starts an asynchronous access. Returns true if that has failed, and so is over.
  [[nodiscard]] bool hand_over(node& held, const failure_ptr& failed_input);

  const collaborators with_;
  std::atomic<int> count_{0};
  /// An access leaves this count after it has joined the other.
  std::atomic<int> asked_for_{0};
};

}  // namespace sidus::detail
