#pragma once

// The thread that feeds one device, whatever its driver.
//
// It issues a task's uploads and body without waiting for either, and tells the graph, which may send the
// task's successors here at once. Only a bounded amount of work is in the streams, so priorities keep their
// meaning. Between issues it polls for finished work, and fetches the inputs of the tasks that are next. A
// task that must wait for memory holds up those behind it, so that it cannot starve.
//
// A C program's kernel may read its data in any stream, so unless it promises otherwise it is called only
// once that data is ready. While its inputs are on their way it steps aside (input_waits.hpp). Only in a
// chain of short kernels is it called sooner, behind a fence that every stream of the device obeys.

#include <atomic>
#include <cstddef>
#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/runtime_thread.hpp"
#include "data/coherence.hpp"
#include "device/copier.hpp"
#include "device/input_waits.hpp"
#include "device/lanes.hpp"
#include "device/residency.hpp"
#include "device/stream_thread.hpp"
#include "device/task_backlog.hpp"
#include "driver/driver.hpp"
#include "machine/core_budget.hpp"
#include "sched/parking.hpp"
#include "sched/progress.hpp"
#include "sched/scheduler.hpp"
#include "sched/task_flow.hpp"
#include "sched/wait_room.hpp"

namespace sidus::detail {

/// The parts of the runtime that a device works with.
struct device_context {
  task_flow& flow;
  coherence& values;
  failure_log& failures;
  scheduler& tasks;
  wait_room& room;
  progress& polled;
  const parking& parking_slots;
  recorder* trace;
};

/// When bodies are called on their stream's own thread.
enum class stream_threading : std::uint8_t { never, if_slow, always };

struct device_options {
  std::size_t streams;
  memory_budget budget;
  bool prefetches;
  /// Whether each body is waited for, and its inputs compared before and after.
  bool checks = false;
  stream_threading threading = stream_threading::never;
  lent_cores lent{};
};

class device_worker final : public device_memory, public device_queue {
 public:
  /// Starts the device on its own thread. Throws if it cannot.
  device_worker(accelerator& device, memory_id memory, const device_context& context, const thread_plan& plan,
                const device_options& options);
  ~device_worker() { stop(); }
  device_worker(const device_worker&) = delete;
  device_worker& operator=(const device_worker&) = delete;

  /// Before the first task: lets this device copy straight from the other, if it can.
  void connect(device_worker& other);
  /// No task is left, and no handle has a replica.
  void stop();

  void push(const thread_state& from, node& task) override;
  void wake() override;
  void request_write_back(data& target) override;
  void drop(data& target) override { replicas_.drop(target); }
  [[nodiscard]] bool reaches(memory_id other) const override { return (peers_ & status_bit(other)) != 0; }
  [[nodiscard]] bool has_failed() const override { return failed_.load(); }
  [[nodiscard]] processor kind() const override { return device_.info.kind; }
  void expect(inflow& arriving) override;
  void while_current(const std::function<void()>& function) override { device_.while_current(function); }

  [[nodiscard]] footprint room() const { return replicas_.room(); }
  [[nodiscard]] memory_usage usage() const;
  struct memory_shortage {
    task_ref task;
    std::string text;
  };
  /// Set while a task waits for memory that nothing on this device will free. Any thread may ask.
  [[nodiscard]] std::optional<memory_shortage> shortage();
  [[nodiscard]] const traffic& copied() const { return traffic_; }
  /// Any thread may take buffers for itself, within the budget.
  [[nodiscard]] buffer_pool& buffers() { return replicas_.buffers(); }
  [[nodiscard]] accelerator& device() const { return device_; }
  void set_aim(std::size_t bytes) { replicas_.set_aim(bytes); }
  /// Only a body that has been given this stream may use it.
  [[nodiscard]] stream& compute_stream(std::size_t index) const { return (*lanes_)[index].queue(); }
  [[nodiscard]] std::size_t compute_streams() const { return options_.streams; }

 private:
  struct flight {
    node* task;
    std::uint64_t point = 0;
    event began = nullptr;
    event ended = nullptr;
    nanoseconds host_time{};
    /// Other devices' replicas that its inputs are copied from.
    std::vector<replica*> loans{};
    /// Whether its successors may be issued before it ends.
    bool lets_successors_follow = false;
  };

  // The thread's loop (device_worker.cpp)
  void run(const thread_plan& plan, std::promise<void>& started);
  bool step();
  bool issue_some();
  void idle(const thread_plan& plan, clock::duration quiet);
  void note_shortage(node* waiting);
  void read_inbox();
  void accept(node& task);
  void announce();
  void choose_head();
  [[nodiscard]] bool has_room() const;
  [[nodiscard]] bool is_time_to_poll();
  bool retire(lane& used);
  void finish_oldest(lane& used, nanoseconds took);
  void give_up();

  // One task (device_issue.cpp)
  /// Returns false if `head_` must wait for memory, for its data, or for a lane.
  bool issue_head();
  /// Finds room for the data of `head_` and starts fetching it, or else gets rid of the task.
  void prepare_head();
  [[nodiscard]] flight take_prepared();
  void turn_away(const std::string& reason);
  void reject(const failure_ptr& why);
  /// Whether all earlier work that conflicts with the task's accesses is known to be over.
  [[nodiscard]] bool has_ready_data(node& task) const;
  /// Whether `head_` may be called before its data is ready, behind a fence that holds up the whole device.
  [[nodiscard]] bool may_fence() const;
  void launch(flight prepared, bool fenced);
  /// `milestone` is null, or an event that follows the body.
  void end_launch(flight& flying, lane& chosen, event milestone = nullptr);
  void fetch(replica& copy, flight& user);
  void fetch_inputs(flight& user);
  [[nodiscard]] unsigned all_streams() const { return (1U << options_.streams) - 1; }
  /// A bit for each that `head_` may use now.
  [[nodiscard]] unsigned free_lanes() const;
  [[nodiscard]] lane& choose_lane();
  /// For the checking mode (device_checks.cpp).
  void run_and_check(flight& flying, lane& chosen);
  /// Returns whether anything off this device waits for the task.
  bool serve_host_readers(node& task);

  // Bodies (device_bodies.cpp)
  void open_thread(const lane& chosen);
  [[nodiscard]] bool belongs_on_thread(const node& task, const lane& chosen) const;
  [[nodiscard]] bool should_hand_over(node& task, const lane& chosen);
  /// Whether `head_` is a kernel of a C program that has asked for a thread for each worker.
  [[nodiscard]] bool head_prefers_thread() const;
  [[nodiscard]] std::size_t pending_on(std::size_t index) const {
    return (handed_ >> index & 1U) != 0 ? threads_[index]->pending() : 0;
  }
  void begin_body(flight& flying, lane& chosen, body_call& call);
  void end_body(flight& flying, lane& chosen, body_call& call);
  void run_body(flight& flying, lane& chosen);
  void hand_over(flight& flying, lane& chosen);
  /// Waits for the oldest body that the lane's thread has.
  std::pair<flight&, body_call&> take_back(std::size_t index);
  /// Ends the launches whose bodies have returned. Returns whether there were any.
  bool collect_bodies();

  // Prefetch (device_prefetch.cpp)
  void follow_hint(node& hint);
  bool fetch_ahead();
  bool follow_inflows();
  /// Returns the stage that it has reached.
  [[nodiscard]] inflow::stage follow(inflow& arriving, bool& moved);

  [[nodiscard]] kernel_traits traits_of(node& task) const {
    const task_type& type = *task.type;
    return type.is_programs && type.traits != nullptr ? type.traits(task.closure(), kind()) : kernel_traits{};
  }
  [[nodiscard]] bool holds(const data& target) const {
    return (target.status.load(std::memory_order_acquire) & status_bit(memory_)) != 0;
  }
  [[nodiscard]] replica& replica_of(node_access access) const {
    return *replicas_.replica_of(data_of(access));
  }

  accelerator& device_;
  const memory_id memory_;
  const device_context context_;
  const device_options options_;
  residency replicas_;
  traffic traffic_;
  std::uint32_t peers_ = 0;

  // The device thread's own.
  thread_state* me_ = nullptr;
  std::unique_ptr<lane_set> lanes_;
  std::unique_ptr<copier> copier_;
  task_backlog ready_;
  std::unique_ptr<input_waits> input_waits_;
  node_list hints_;
  std::vector<inflow*> inflows_;
  /// The task that is being issued. It stays here if a fault or a lack of memory interrupts that.
  node* head_ = nullptr;
  kernel_traits head_traits_;
  /// Set once it has its memory, and its inputs are on their way.
  std::optional<flight> prepared_;
  /// For each compute lane and then, for hints, the upload lane: oldest first, and how long they should take.
  std::vector<std::deque<flight>> flights_;
  std::vector<double> lane_load_ns_;
  /// On the compute lanes.
  std::size_t flying_ = 0;
  /// For each compute lane. Each starts when it is first needed.
  std::vector<std::unique_ptr<stream_thread>> threads_;
  /// For the bodies that this thread calls itself.
  body_call own_call_;
  /// A bit for each lane whose thread has a body, and for those of them that can take no further one.
  unsigned handed_ = 0;
  unsigned full_ = 0;
  /// A moving average of how long a body keeps its thread.
  nanoseconds launch_time_{};
  /// When the lanes were last polled.
  clock::time_point polled_at_;
  node_list resumed_;
  bool may_pull_ = false;
  /// Whether anything has changed since `fetch_ahead` last found nothing to do.
  bool may_fetch_ = false;
  /// Not empty after a fault.
  std::string fault_;
  /// The task that `shortage_` is about.
  task_ref short_of_memory_;

  alignas(cache_line) spin_lock inbox_lock_;
  node_list arrived_;
  std::vector<data*> wanted_on_host_;
  std::vector<inflow*> expected_;
  std::optional<memory_shortage> shortage_;
  std::atomic<bool> has_mail_{false};
  std::atomic<bool> woken_{false};
  std::atomic<bool> stopping_{false};
  std::atomic<bool> failed_{false};
  doorbell bell_;
  runtime_thread thread_;
};

}  // namespace sidus::detail
