#pragma once

// Gathers gangs of CPU workers, for tasks that need several at once.
//
// Such a task is queued like any other, and the worker that gets it leads. Under one lock, a leader engages
// all its helpers at once, or waits until it can; each gets an invitation, and is summoned to look at it. A
// leader that waits is not engaged, and accepts invitations itself. So an invited worker is idle, or in a
// task that needs nobody, or waiting where it will see the invitation, and every gang that is engaged
// assembles.

#include <sched.h>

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
  /// Must make a helper call `gang_scheduler::join` before it starts another task, and must not throw.
  std::function<void(worker_index helper)> summon;
};

/// Thread-safe.
class SIDUS_INTERNAL gang_scheduler {
 public:
  /// The leader has rank 0, and `helpers[i]` has rank i + 1.
  using function = std::function<void(int rank, std::span<const worker_index> helpers)>;

  /// A gang that is engaged for as long as this lives, on its leader's stack. Unless all call, the helpers
  /// are asleep by the time that it is made, and the leader is bound to their cores too.
  class gang {
   public:
    /// Both outlive it. Only a plan in which all call needs the function.
    gang(gang_scheduler& owner, const gang_plan& plan, const function* call = nullptr);
    /// Returns once every helper has left.
    ~gang();
    gang(const gang&) = delete;
    gang& operator=(const gang&) = delete;

    [[nodiscard]] std::span<const worker_index> helpers() const { return helpers_; }
    /// Those of all its members, unless all call.
    [[nodiscard]] const cpu_set_t& cores() const { return cores_; }

   private:
    friend class gang_scheduler;

    gang_scheduler& owner_;
    const gang_plan& plan_;
    const function* const call_;
    /// Settled before any of them is invited.
    std::vector<worker_index> helpers_;
    cpu_set_t leaders_cores_{};

    // The rest is under the owner's lock.
    std::size_t to_arrive_ = plan_.helpers;
    std::size_t to_leave_ = plan_.helpers;
    bool is_dismissed_ = false;
    /// Each helper adds its own as it arrives.
    cpu_set_t cores_{};
    std::condition_variable leader_bell_;
    std::condition_variable helper_bell_;
  };

  /// Blocks until the gang has assembled, has called the function, and has dispersed.
  void lead(const gang_plan& plan, const function& call);
  /// Serves the calling worker's invitation, if it still has one.
  void join(worker_index me);
  [[nodiscard]] bool is_helping(worker_index worker_id);

 private:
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
