#pragma once

// Gets each ready task to a worker that may run it, as the runtime's policy says. The caller of any function
// that takes a node holds it.
//
// "default" and "earliest_finish" choose a place by `placement` and send the task there. The other policies
// leave it in `shared_queues`, or with a policy of the program's (policy_host.hpp), until a worker comes for
// it.

#include <atomic>
#include <cstdint>
#include <memory>

#include "driver/driver.hpp"
#include "graph/failure.hpp"
#include "machine/core_budget.hpp"
#include "placement/placement.hpp"
#include "sched/cpu_workers.hpp"
#include "sched/gang_scheduler.hpp"
#include "sched/places.hpp"
#include "sched/policy_host.hpp"
#include "sched/shared_queues.hpp"
#include "sched/teams.hpp"
#include "sched/watchdog.hpp"

namespace sidus::detail {

class own_policy;

/// What a scheduler uses of the runtime.
struct scheduler_context {
  task_flow& flow;
  wait_room& room;
  parking& parking_slots;
  progress& polled;
  failure_log& failures;
};

class SIDUS_INTERNAL scheduler {
 public:
  enum class policy : std::uint8_t { standard, work_stealing, earliest_finish, eager, by_priority, own };

  /// Throws `error` for a setting that it does not accept.
  scheduler(const settings& wanted, const scheduler_context& context, const device_info& host,
            const core_plan& plan);
  ~scheduler();

  /// In the order of their memories, before `start`. `room` is the most that a task may need there.
  void add_device(const device_info& about, footprint room, device_queue& queue);
  /// Wakes each device, and waits until it has called `pull`.
  void start(const core_plan& plan);
  /// No task is left.
  void stop();

  /// Whether tasks that have only a CPU body and no team may go straight to `cpus()`.
  [[nodiscard]] bool allows_shortcut() const {
    return policy_ == policy::standard || policy_ == policy::work_stealing;
  }
  [[nodiscard]] cpu_workers& cpus() { return cpus_; }
  [[nodiscard]] watchdog& checks() { return checks_; }
  [[nodiscard]] policy_host& policies() { return policies_; }
  [[nodiscard]] gang_scheduler& gangs() { return gangs_; }
  /// Whether a ready task waits for a CPU worker, or in a shared queue.
  [[nodiscard]] bool has_ready_tasks() const;
  [[nodiscard]] placement& places() { return placement_; }
  [[nodiscard]] team_registry& teams() { return teams_; }

  /// The team for a submission that names workers. Takes the kinds that it lacks out of `processors`, and
  /// throws if none is left or if the workers do not exist.
  [[nodiscard]] team* team_for(const submission& wanted, std::uint8_t& processors) {
    return &teams_.team_for(wanted, processors);
  }
  /// A task of the team is about to be launched, or is wholly done but not yet recycled.
  void joined(team& workers) { team_registry::joined(workers); }
  void left(team& workers, task_ref done) { teams_.left(workers, done); }

  /// The task is ready. A task that fits on none of its devices still goes to one, which fails it.
  void push(thread_state& me, node& task);
  /// Sends the task to the device that has its unfinished predecessors, if that is where it belongs.
  [[nodiscard]] bool push_ahead(thread_state& me, node& task, memory_id device);
  /// A task that reached its place and then had to wait for data goes there again.
  void resume(thread_state& me, node& task);
  /// Has a CPU worker run the task next, whatever the policy.
  void interrupt(worker_index cpu_worker, node& task);
  /// Takes out the tasks that wait for exactly the CPU workers of this team. The caller must `resume` each.
  [[nodiscard]] node_list withdraw(team& workers);
  /// The task leaves its place. `took` is how long it ran, or negative. A CPU task that has no `node::model`
  /// is neither timed nor reported.
  void finished(thread_state& me, node& task, nanoseconds took);
  /// A task for a device that was woken, with its place set, or null.
  [[nodiscard]] node* pull(thread_state& me, memory_id device);

  /// Notes that a device cannot run the task. Returns whether it may be pushed again, for some other place.
  [[nodiscard]] bool turn_away(node& task, memory_id device);
  /// After a fault, a device gets only the tasks that nothing else can run.
  void retire(memory_id device);

 private:
  [[nodiscard]] bool uses_models() const {
    return policy_ == policy::standard || policy_ == policy::earliest_finish;
  }
  [[nodiscard]] team& team_of(node& task) { return task.has_team ? *task.workers() : teams_.everyone(); }
  [[nodiscard]] place_set places_for(node& task) { return table_.places_for(task, team_of(task).places); }
  [[nodiscard]] memory_id last_resort(node& task) { return table_.last_resort(task, team_of(task).places); }
  [[nodiscard]] placement::options options_of(node& task);
  void send_to_cpus(thread_state& me, node& task);
  /// Without a model.
  void send_to_device(thread_state& me, node& task, memory_id device);
  /// Leaves the task for the members of its team in these places.
  void share(node& task, place_set places);

  const policy policy_;
  place_table table_;
  std::atomic<std::size_t> devices_met_{0};
  shared_queues queues_;
  team_registry teams_;
  placement placement_;
  watchdog checks_;
  policy_host policies_;
  gang_scheduler gangs_;
  std::unique_ptr<own_policy> own_;
  cpu_workers cpus_;
};

}  // namespace sidus::detail
