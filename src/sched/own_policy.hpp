#pragma once

// Connects a C++ program's `scheduling_policy` to the policy host, and trusts it with nothing.
//
// The policy holds tickets, not nodes, and a ticket gives up its node once. Whatever the policy does wrong
// therefore leaves every task here, to be handed to `fall_back`.

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include <sidus/policy.hpp>

#include "graph/failure.hpp"
#include "placement/placement.hpp"
#include "sched/places.hpp"
#include "sched/policy_host.hpp"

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

class own_policy final : public hosted_policy {
 public:
  struct context {
    const place_table& places;
    placement& models;
    policy_host& host;
    failure_log& failures;
    /// Queues a task without the policy. It may be called under this object's lock.
    std::function<void(node&)> fall_back;
  };

  /// Throws `error` if another runtime is using the policy.
  own_policy(std::shared_ptr<scheduling_policy> policy, context with);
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
  /// Dismisses a policy that has kept its tasks from idle workers for too long.
  void review(standstill so_far) override;
  /// The worker that the policy gave an unfinished task to.
  [[nodiscard]] std::optional<worker_index> worker_of(node& task);
  void finished(node& task);

  [[nodiscard]] const context& collaborators() const { return with_; }

 private:
  /// Calls the policy. Returns false if that got it dismissed.
  template <class Call>
  bool consult(const char* function, Call call);
  [[nodiscard]] node* redeem(ticket& offered, worker_index me);
  void dismiss(std::string_view offence, std::exception_ptr cause = nullptr);
  /// Releases the lock, and asks every worker if the policy has a task.
  void ask_workers(std::unique_lock<std::recursive_mutex>& held);

  const context with_;

  /// Recursive, so that a policy that submits is caught and does not deadlock.
  std::recursive_mutex lock_;
  std::shared_ptr<scheduling_policy> policy_;
  /// Oldest first.
  std::list<std::shared_ptr<ticket>> held_;
  std::unordered_map<const node*, worker_index> given_;
  bool consulting_ = false;
  bool dismissed_ = false;
};

}  // namespace sidus::detail
