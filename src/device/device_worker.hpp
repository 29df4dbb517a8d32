#pragma once

// The thread that feeds one device, whatever its driver.
//
// It issues a task's uploads and body without waiting for either, and tells the graph, which may send the
// task's successors here at once. Only a bounded amount of work is in the streams, so priorities keep their
// meaning. Between issues it polls for finished work.

#include <atomic>
#include <cstddef>
#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "data/buffer_pool.hpp"
#include "data/coherence.hpp"
#include "device/copier.hpp"
#include "device/lanes.hpp"
#include "driver/driver.hpp"
#include "machine/core_budget.hpp"
#include "sched/priority_heap.hpp"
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
};

class device_worker final : public device_memory, public device_queue {
 public:
  /// Starts the device on its own thread. Throws if it cannot.
  device_worker(accelerator& device, memory_id memory, const device_context& context, const thread_plan& plan,
                std::size_t streams);
  ~device_worker() { stop(); }
  device_worker(const device_worker&) = delete;
  device_worker& operator=(const device_worker&) = delete;

  /// No task is left, and no handle has a replica.
  void stop();

  void push(const thread_state& from, node& task) override;
  void wake() override;
  void request_write_back(data& target) override;
  void free_buffer(void* buffer) override { buffers_.free(buffer); }

 private:
  struct flight {
    node* task;
    std::uint64_t point = 0;
    event began = nullptr;
    event ended = nullptr;
    nanoseconds host_time{};
  };

  void run(const thread_plan& plan, std::size_t streams, std::promise<void>& started);
  bool step();
  void idle(const thread_plan& plan, clock::duration quiet);
  void read_inbox();
  void announce();
  [[nodiscard]] node* next_task();

  [[nodiscard]] bool has_room() const;
  void issue(node& task);
  [[nodiscard]] const data* allocate_replicas(node& task);
  void launch(node& task);
  [[nodiscard]] lane& choose_lane(node& task);
  void run_body(flight& flying, lane& chosen);
  /// Returns whether anything off this device waits for the task.
  bool serve_host_readers(node& task);
  bool retire(lane& compute);
  void finish_oldest(lane& compute, nanoseconds took);
  void give_up();
  void reject(node& task, const failure_ptr& why);

  [[nodiscard]] std::unique_ptr<replica>& replica_of(data& target) const {
    return target.replicas[static_cast<std::size_t>(memory_) - 1];
  }

  accelerator& device_;
  const memory_id memory_;
  const device_context context_;
  buffer_pool buffers_;

  // The device thread's own.
  thread_state* me_ = nullptr;
  std::unique_ptr<lane_set> lanes_;
  std::unique_ptr<copier> copier_;
  priority_heap ready_;
  /// For each compute lane, oldest first, and how long they should take.
  std::vector<std::deque<flight>> flights_;
  std::vector<double> lane_load_ns_;
  std::size_t flying_ = 0;
  std::vector<const binding*> bindings_;
  node_list resumed_;
  bool may_pull_ = false;
  /// Not empty after a fault.
  std::string fault_;

  alignas(cache_line) spin_lock inbox_lock_;
  node_list arrived_;
  std::vector<data*> wanted_on_host_;
  std::atomic<bool> has_mail_{false};
  std::atomic<bool> woken_{false};
  std::atomic<bool> stopping_{false};
  doorbell bell_;
  std::thread thread_;
};

}  // namespace sidus::detail
