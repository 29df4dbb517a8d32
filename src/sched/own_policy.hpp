#pragma once

// Runs the program's own policy, and trusts it with nothing.
//
// The policy holds tickets, not nodes, and a ticket gives up its node once. Whatever the policy does wrong
// therefore leaves every task here, to be handed to `fall_back`.
//
// Only the policy knows which worker it has a task for, so all are asked. `round_` rises, under the lock,
// whenever an answer may have changed, and then every worker is woken. A worker that was refused notes the
// round, and may sleep while it lasts. Both are sequentially consistent, as the parking protocol needs. The
// watchdog starts a new round now and then, and dismisses a policy that refuses many in a row while nothing
// runs.

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include <sidus/policy.hpp>

#include "graph/failure.hpp"
#include "placement/placement.hpp"
#include "sched/cpu_workers.hpp"
#include "sched/places.hpp"
#include "sched/watchdog.hpp"

namespace sidus::detail {

/// What a `ready_task` refers to. Under its owner's lock.
struct ticket {
  /// The worker's index, if the task is still held and can run there.
  [[nodiscard]] std::optional<worker_index> worker_for(worker candidate) const;

  std::string name;
  int priority;
  /// Null once the task has left, after which the rest means nothing.
  node* task;
  place_set places;
  own_policy* owner;
  std::list<std::shared_ptr<ticket>>::iterator position{};
};

class own_policy final : public task_source {
 public:
  struct context {
    const place_table& places;
    placement& models;
    parking& parking_slots;
    wait_room& room;
    failure_log& failures;
    watchdog& checks;
    /// Queues a task without the policy. It may be called under this object's lock.
    std::function<void(node&)> fall_back;
  };

  /// Throws `error` if another runtime is using the policy.
  own_policy(std::shared_ptr<scheduling_policy> policy, context parts);
  ~own_policy() { stop(); }
  own_policy(const own_policy&) = delete;
  own_policy& operator=(const own_policy&) = delete;

  /// After the last device is added.
  void start();
  /// No task is left. Lets go of the policy.
  void stop();

  /// `places` is not empty, and stays the task's choice even if one of them is retired.
  void push(node& task, place_set places);
  /// The task has its place, and is known to `placement`.
  [[nodiscard]] node* pop(worker_index me) override;
  [[nodiscard]] bool has_work(worker_index me) const override {
    return holding_.load() && refused_in_[me].load() != round_.load();
  }
  /// The worker that the policy gave an unfinished task to.
  [[nodiscard]] std::optional<worker_index> worker_of(node& task);
  void finished(node& task);

  [[nodiscard]] const context& parts() const { return parts_; }

 private:
  /// Calls the policy. Returns false if that got it dismissed.
  template <class Call>
  bool consult(const char* function, Call call);
  [[nodiscard]] node* redeem(ticket& offered, worker_index me);
  void dismiss(std::string_view offence, std::exception_ptr cause = nullptr);
  /// Releases the lock.
  void start_round(std::unique_lock<std::recursive_mutex>& held);
  void check_for_stall();

  const context parts_;

  /// Recursive, so that a policy that submits is caught and does not deadlock.
  std::recursive_mutex lock_;
  std::shared_ptr<scheduling_policy> policy_;
  /// Oldest first.
  std::list<std::shared_ptr<ticket>> held_;
  std::unordered_map<const node*, worker_index> given_;
  bool consulting_ = false;
  bool dismissed_ = false;

  std::atomic<bool> holding_{false};
  std::atomic<std::uint64_t> round_{1};
  std::vector<std::atomic<std::uint64_t>> refused_in_;

  // The watchdog's own: the round that it last started, and for how long all its rounds have been refused.
  std::uint64_t checked_round_ = 0;
  nanoseconds stalled_{};
  nanoseconds awaited_{};
  std::optional<watchdog::check> stall_check_;
};

}  // namespace sidus::detail
