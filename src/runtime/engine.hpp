#pragma once

// One runtime. It owns the parts, starts them and stops them, and does nothing else: the public API, the C
// interface and the MPI layer work with the parts, and each part is given only the others that it uses.

#include <functional>
#include <memory>
#include <string>

#include <sidus/runtime.hpp>

#include "base/process.hpp"
#include "exec/back_pressure.hpp"
#include "exec/calls.hpp"
#include "exec/copy_task.hpp"
#include "exec/handle_registry.hpp"
#include "exec/internal_tasks.hpp"
#include "exec/outside_events.hpp"
#include "exec/subtasks.hpp"
#include "runtime/discovery.hpp"
#include "runtime/statistics.hpp"

namespace sidus::detail {

class recording_registry;

/// Lets the C API change what a runtime is about to start with. Any may be empty.
struct start_hooks {
  /// After the environment has been applied.
  std::function<void(settings&)> change_settings;
  std::function<void(hardware&)> choose_devices;
  std::function<void(core_plan&)> change_plan;
};

class SIDUS_INTERNAL engine final : public std::enable_shared_from_this<engine> {
 public:
  [[nodiscard]] static std::shared_ptr<engine> start(const settings& given, const driver_set& drivers = {},
                                                     const start_hooks& hooks = {});
  /// For `start` alone.
  engine(const settings& wanted, hardware found, const core_plan& plan);
  ~engine();

  /// Ends all work and threads. Handles may outlive this, but only to be destroyed.
  void stop() noexcept;
  [[nodiscard]] bool stopped() const { return handles_.has_detached(); }
  /// Whether this is a forked child, or a body is in `exit` on this thread. The engine can then neither
  /// finish its work nor stop, and its objects are left as they are.
  [[nodiscard]] bool is_abandoned() const { return threads_.is_inherited() || is_exiting_from_body(); }

  /// Gives a runtime without a disk one, for the handles that are created from now on. No task or copy is
  /// under way. Returns false if it has one.
  bool add_disk(std::unique_ptr<disk> backing, std::string name, std::size_t space);
  [[nodiscard]] bool has_disk() const { return pager_ != nullptr; }

  [[nodiscard]] const settings& configured() const { return settings_; }
  [[nodiscard]] const core_plan& plan() const { return plan_; }

  // Putting work in.
  [[nodiscard]] task_submitter& submissions() { return submitter_; }
  [[nodiscard]] internal_tasks& own_tasks() { return internal_tasks_; }
  [[nodiscard]] graph_planner& plans() { return planner_; }
  [[nodiscard]] subtasks& nested() { return subtasks_; }
  [[nodiscard]] outside_events& events() { return events_; }
  [[nodiscard]] calls& forks() { return calls_; }
  [[nodiscard]] node_builder& builder() { return builder_; }
  [[nodiscard]] back_pressure& pace() { return back_pressure_; }
  [[nodiscard]] recording_registry& recordings() { return *recordings_; }

  // Running it.
  [[nodiscard]] executor& flow() { return executor_; }
  [[nodiscard]] admission& admissions() { return admission_; }
  [[nodiscard]] scheduler& scheduling() { return scheduler_; }
  [[nodiscard]] const worker_inventory& workers() const { return workers_; }
  [[nodiscard]] thread_registry& threads() { return threads_; }
  [[nodiscard]] progress& polled() { return progress_; }

  // Data.
  [[nodiscard]] handle_registry& handles() { return handles_; }
  [[nodiscard]] handle_factory& factory() { return factory_; }
  [[nodiscard]] coherence& values() { return values_; }
  [[nodiscard]] host_memory& host() { return host_; }

  // Getting results out.
  [[nodiscard]] program_waits& waits() { return waits_; }
  [[nodiscard]] wait_room& room() { return room_; }
  [[nodiscard]] host_accesses& accesses() { return accesses_; }
  [[nodiscard]] held_accesses& accesses_held() { return held_accesses_; }
  [[nodiscard]] write_backs& updates() { return write_backs_; }
  [[nodiscard]] failure_log& failures() { return failures_; }

  // Looking on.
  [[nodiscard]] statistics& counts() { return statistics_; }
  [[nodiscard]] stall_watch& stalls() { return stalls_; }
  /// Null unless the runtime is traced.
  [[nodiscard]] recorder* trace() const { return trace_.get(); }
  /// Null unless the checking mode is on.
  [[nodiscard]] checker* checks() const { return checker_.get(); }

 private:
  void start_devices();
  void stop_threads();
  /// The engine's own part of a stall report.
  void report_stall(stall_report& report);

  // In the order of construction. A part only keeps references to later ones until all exist.
  settings settings_;
  core_plan plan_;
  hardware hardware_;
  const std::unique_ptr<recorder> trace_;
  const std::unique_ptr<checker> checker_;
  thread_registry threads_;
  stall_watch stalls_;
  failure_log failures_;
  host_memory host_;
  std::unique_ptr<pager> pager_;
  coherence values_;
  wait_room room_;
  parking parking_;
  progress progress_;
  alignas(cache_line) worker_inventory workers_;
  alignas(cache_line) subtask_registry scopes_;
  held_accesses held_accesses_;
  executor executor_;
  scheduler scheduler_;
  admission admission_;
  node_builder builder_;
  outside_events events_;
  alignas(cache_line) handle_factory factory_;
  alignas(cache_line) const graph_parts parts_;
  alignas(cache_line) graph_planner planner_;
  alignas(cache_line) task_submitter submitter_;
  alignas(cache_line) body_waits body_waits_;
  alignas(cache_line) subtasks subtasks_;
  calls calls_;
  internal_tasks internal_tasks_;
  program_waits waits_;
  alignas(cache_line) host_accesses accesses_;
  write_backs write_backs_;
  handle_registry handles_;
  alignas(cache_line) back_pressure back_pressure_;
  const std::unique_ptr<recording_registry> recordings_;
  statistics statistics_;
  stall_reporter reporter_;
};

}  // namespace sidus::detail
