#pragma once

// One runtime: it owns the parts and carries nodes between them. The public API and the MPI layer are thin
// layers over it.

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <source_location>
#include <string>
#include <vector>

#include <sidus/runtime.hpp>

#include "data/coherence.hpp"
#include "device/device_worker.hpp"
#include "graph/failure.hpp"
#include "graph/ordering.hpp"
#include "runtime/discovery.hpp"
#include "runtime/operation.hpp"
#include "sched/progress.hpp"
#include "sched/scheduler.hpp"
#include "sched/task_flow.hpp"
#include "sched/waiter.hpp"

namespace sidus::detail {

/// A node that is in the graph, but that cannot start before `engine::launch`.
struct linked_node {
  node& self;
  std::uint64_t hold;
};

[[nodiscard]] inline task_ref ref_of(const task& submitted) {
  const auto [block, generation] = door::identity(submitted);
  return {block, generation};
}

class engine final : public std::enable_shared_from_this<engine>, private task_flow {
 public:
  // Life (lifecycle.cpp)

  [[nodiscard]] static std::shared_ptr<engine> start(const settings& given, const driver_set& drivers = {});
  /// The engine with this serial, if it is still running.
  [[nodiscard]] static std::shared_ptr<engine> find(std::uint64_t serial);
  /// Ends all work and threads. Handles may outlive this, but only to be destroyed.
  void stop() noexcept;
  /// For `start` alone.
  engine(const settings& wanted, hardware found, const core_plan& plan);
  ~engine();

  [[nodiscard]] int workers(processor kind) const { return workers_[static_cast<std::size_t>(kind)]; }
  /// The kinds that have workers.
  [[nodiscard]] std::uint8_t processors() const { return processors_; }
  [[nodiscard]] static std::uint8_t bodies_of(const task_type& type) {
    std::uint8_t kinds = 0;
    for (std::size_t kind = 0; kind != processor_kinds; ++kind) {
      if (type.bodies[kind] != nullptr) kinds |= bit(static_cast<processor>(kind));
    }
    return kinds;
  }
  /// Throws `no_worker_error`, with the reason for each kind of processor.
  [[noreturn]] void refuse(const submission& wanted) const;

  // Submission (submission.cpp). Whatever throws leaves the graph as it was.

  task submit(const submission& wanted);

  /// Puts an operation in the graph, and leaves it to the caller to `launch`.
  template <class Operation>
  [[nodiscard]] linked_node link_operation(Operation operation, const label& name, use what,
                                           int priority = 0) {
    return link(threads_.mine(), {name, &type_of_operation<Operation>, &operation, {&what, 1}, priority}, 0);
  }
  task launch(linked_node linked);
  /// Ends an operation whose `start` returned false, and fails it if there is a reason.
  void complete(node& operation, const failure_ptr& why = nullptr);
  /// Throws unless the handle is one of this engine's.
  void check_handle(const data* target, const label& user) const;

  // Handles (handles.cpp)

  [[nodiscard]] data_pointer create(const registration& wanted);
  void release(data& target) noexcept;
  [[nodiscard]] acquired acquire(use wanted, std::source_location where);
  void end_access(node& held) noexcept;
  void wait_for(data& target, std::source_location where);

  // Waits (waits.cpp). The caller may wait.

  template <class Condition>
  void wait_until(Condition holds, wait_style style = wait_style::until_rung) {
    if (!holds()) waiter(room_, progress_, style, spare_core_).until(holds);
  }
  void wait_for(task_ref awaited, wait_style style = wait_style::until_rung);
  void wait_for_all();
  /// Polls for the layers above, unless another thread is doing so.
  void poll_once();
  /// Throws if the task, which is done, failed.
  void rethrow_failure(task_ref done);

  [[nodiscard]] thread_state& mine() { return threads_.mine(); }
  [[nodiscard]] wait_room& room() { return room_; }
  [[nodiscard]] progress& polled() { return progress_; }
  [[nodiscard]] scheduler& scheduling() { return scheduler_; }
  [[nodiscard]] bool stopped() const { return stopped_.load(); }
  [[nodiscard]] coherence& values() { return values_; }
  [[nodiscard]] failure_log& failures() { return failures_; }

 private:
  class completion;
  struct release_operation;

  void start_devices(const settings& wanted, const core_plan& plan);
  [[nodiscard]] std::string worker_reasons(const task_type* type) const;

  [[nodiscard]] linked_node link(thread_state& me, const submission& wanted, std::uint8_t processors);
  task launch(thread_state& me, linked_node linked);
  /// The node has no blocker left, or its submitter found it `issuable`.
  void let_go(thread_state& me, node& task, readiness state);

  task_ref submit_release(data& target, bool keep);
  void unlist(data& target);
  void detach_handles();

  // task_flow (flow.cpp)
  node* run_on_cpu(thread_state& me, node& task) override;
  void issued(thread_state& me, node& task) override;
  void executed(thread_state& me, node& task, nanoseconds took) override;
  void decline(thread_state& me, node& task) override;
  void resume(thread_state& me, node_list waiting) override;
  void fail(node& task, const failure_ptr& why) override;

  /// Returns false if the task now waits for a write-back.
  [[nodiscard]] bool prepare_on_host(node& task);
  void run_body_on_cpu(node& task);

  // Read by every submission, and written only at start and stop.
  std::uint8_t processors_ = 0;
  std::array<int, processor_kinds> workers_{};
  bool spare_core_;
  std::atomic<bool> stopped_{false};

  hardware hardware_;
  thread_registry threads_;
  failure_log failures_;
  coherence values_;
  wait_room room_;
  parking parking_;
  progress progress_;
  scheduler scheduler_;
  std::vector<std::unique_ptr<device_worker>> devices_;

  alignas(cache_line) std::mutex handles_lock_;
  data* live_handles_ = nullptr;
  std::atomic<int> host_accesses_{0};
};

}  // namespace sidus::detail
