#pragma once

// Gets each ready task to a worker that may run it, as the runtime's policy says. The caller of any function
// that takes a node holds it.

#include <cstdint>
#include <vector>

#include "driver/driver.hpp"
#include "graph/failure.hpp"
#include "machine/core_budget.hpp"
#include "placement/placement.hpp"
#include "sched/cpu_workers.hpp"

namespace sidus::detail {

/// The hook through which tasks reach a device. Any thread may call it.
class device_queue {
 public:
  virtual void push(const thread_state& from, node& task) = 0;
  /// Makes the device call `scheduler::pull` as soon as it has room, and until that returns null.
  virtual void wake() = 0;

 protected:
  ~device_queue() = default;
};

/// The parts of the runtime that a scheduler works with.
struct scheduler_context {
  task_flow& flow;
  wait_room& room;
  parking& beds;
  progress& polled;
  failure_log& failures;
};

class scheduler {
 public:
  /// Throws `error` for a setting that it does not accept.
  scheduler(const settings& wanted, const scheduler_context& context, const device_info& host,
            const core_plan& plan);

  /// In the order of their memories, before `start`. `room` is the most that a task may need there.
  void add_device(const device_info& about, footprint room, device_queue& queue);
  void start(const core_plan& plan);
  /// No task is left.
  void stop();

  /// Whether tasks that have only a CPU body and no team may go straight to `cpus()`.
  [[nodiscard]] bool allows_shortcut() const { return true; }
  [[nodiscard]] cpu_workers& cpus() { return cpus_; }
  [[nodiscard]] placement& places() { return placement_; }

  /// The team for a submission that names workers. Takes the kinds that it lacks out of `processors`, and
  /// throws if none is left or if the workers do not exist.
  [[nodiscard]] team* team_for(const submission& /*wanted*/, std::uint8_t& /*processors*/) { return nullptr; }
  /// A task of the team is about to be launched, or is wholly done.
  void joined(team& /*workers*/) {}
  void left(team& /*workers*/, task_ref /*done*/) {}

  /// The task is ready. A task that fits on none of its devices still goes to one, which fails it.
  void push(thread_state& me, node& task);
  /// Sends the task to the device that has its unfinished predecessors, if that is where it belongs.
  [[nodiscard]] bool push_ahead(thread_state& me, node& task, memory_id device);
  /// A task that reached its place and then had to wait for data goes there again.
  void resume(thread_state& me, node& task);
  /// The task leaves its place. `took` is how long it ran, or negative. A CPU task that has no `node::model`
  /// is neither timed nor reported.
  void finished(thread_state& me, node& task, nanoseconds took);
  /// A task for a device that was woken, with its place set, or null.
  [[nodiscard]] node* pull(thread_state& /*me*/, memory_id /*device*/) { return nullptr; }

  /// Whether a task that a device cannot run may be pushed again for the CPUs alone.
  [[nodiscard]] bool may_fall_back(node& task) const { return (task.processors & bit(processor::cpu)) != 0; }
  /// After a fault, a device gets only the tasks that nothing else can run.
  void retire(memory_id device) { placement_.retire(device); }

 private:
  struct device_entry {
    processor kind;
    footprint room;
    device_queue* queue;
  };

  [[nodiscard]] placement::options options_of(node& task) const;

  int cpu_count_;
  std::vector<device_entry> devices_;
  placement placement_;
  cpu_workers cpus_;
};

}  // namespace sidus::detail
