#pragma once

// Gathers gangs of CPU workers, for tasks that need several at once.
//
// Such a task is queued like any other, and the worker that gets it leads. Under one lock, a leader engages
// all its helpers at once, or waits until it can; each gets an invitation, and is summoned to look at it. A
// leader that waits is not engaged, and accepts invitations itself. So an invited worker is idle, or in a
// task that needs nobody, or waiting where it will see the invitation, and every gang that is engaged
// assembles.

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "sched/places.hpp"

namespace sidus::detail {

struct gang_plan {
  /// Empty if the calling thread is no CPU worker.
  std::optional<worker_index> leader;
  /// The helpers are chosen from these, which do not include the leader.
  std::vector<worker_index> candidates;
  std::size_t helpers = 0;
  /// Whether the helpers call the function too. Otherwise they sleep, and the leader is bound to all their
  /// cores meanwhile.
  bool all_call = false;
  /// Whether it waits until no other gang is at work.
  bool is_exclusive = false;
  /// Must make a helper call `gang_scheduler::join` before it starts another task.
  std::function<void(worker_index helper)> summon;
};

/// Thread-safe.
class SIDUS_INTERNAL gang_scheduler {
 public:
  /// The leader has rank 0, and `helpers[i]` has rank i + 1.
  using function = std::function<void(int rank, std::span<const worker_index> helpers)>;

  /// Blocks until the gang has assembled, has called the function, and has dispersed.
  void lead(const gang_plan& plan, const function& call);
  /// Serves the calling worker's invitation, if it still has one.
  void join(worker_index me);
  [[nodiscard]] bool is_helping(worker_index worker_id);

 private:
  struct gang;
  struct engagement {
    /// Null once the worker has seen it, and for a leader.
    gang* invited_to;
    int rank;
  };
  using guard = std::unique_lock<std::mutex>;

  void engage(gang& forming);
  /// Returns false if the worker has no invitation.
  bool accept_invitation(worker_index me, guard& held);

  std::mutex lock_;
  /// For leaders that wait: a worker has been freed or invited.
  std::condition_variable changed_;
  std::map<worker_index, engagement> engaged_;
};

}  // namespace sidus::detail
