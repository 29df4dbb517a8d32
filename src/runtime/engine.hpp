#pragma once

// One runtime: it owns the parts and carries nodes between them. The public API and the MPI layer are thin
// layers over it.

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <source_location>
#include <string>
#include <vector>

#include <sidus/runtime.hpp>

#include "data/borrowed_memory.hpp"
#include "data/coherence.hpp"
#include "data/exclusion.hpp"
#include "device/device_worker.hpp"
#include "diagnose/checker.hpp"
#include "diagnose/stall_watch.hpp"
#include "exec/admission.hpp"
#include "exec/cancellation.hpp"
#include "exec/held_accesses.hpp"
#include "exec/submission_limit.hpp"
#include "exec/subtasks.hpp"
#include "graph/failure.hpp"
#include "graph/operation.hpp"
#include "graph/ordering.hpp"
#include "plan/planner.hpp"
#include "runtime/discovery.hpp"
#include "sched/progress.hpp"
#include "sched/scheduler.hpp"
#include "sched/shuffler.hpp"
#include "sched/task_flow.hpp"
#include "sched/waiter.hpp"
#include "trace/recorder.hpp"

namespace sidus::detail {

class monitor;

[[nodiscard]] inline task_ref ref_of(const task& submitted) {
  const auto [block, generation] = door::identity(submitted);
  return {block, generation};
}

/// Throws `error` for a node that reads a handle before anything has written it.
[[noreturn]] void refuse_empty_value(const label& reader, bool is_task, const data& target);

/// Lets the C API change what a runtime is about to start with. Any may be empty.
struct start_hooks {
  /// After the environment has been applied.
  std::function<void(settings&)> change_settings;
  std::function<void(hardware&)> choose_devices;
  std::function<void(core_plan&)> change_plan;
};

class engine final : public std::enable_shared_from_this<engine>, private task_flow {
 public:
  // Life (lifecycle.cpp)

  [[nodiscard]] static std::shared_ptr<engine> start(const settings& given, const driver_set& drivers = {},
                                                     const start_hooks& hooks = {});
  /// The engine with this serial, if it is still running.
  [[nodiscard]] static std::shared_ptr<engine> find(std::uint64_t serial);
  /// Ends all work and threads. Handles may outlive this, but only to be destroyed.
  void stop() noexcept;
  /// Whether this is a forked child, or a body is in `exit` on this thread. The engine can then neither
  /// finish its work nor stop, and its objects are left as they are.
  [[nodiscard]] bool is_abandoned() const { return threads_.is_inherited() || is_exiting_from_body(); }
  /// False in this runtime's own bodies and callbacks. Those of another runtime may wait for this one.
  [[nodiscard]] bool may_wait() const { return !threads_.is_inside(); }
  /// Throws `error` if it may not, and in a forked child.
  void require_may_wait(std::source_location where) const {
    threads_.require_own_process(where);
    if (!may_wait()) detail::require_may_wait(where);
  }
  /// For `start` alone.
  engine(const settings& wanted, hardware found, const core_plan& plan);
  ~engine();

  [[nodiscard]] int workers(processor kind) const { return workers_[static_cast<std::size_t>(kind)]; }
  [[nodiscard]] const settings& configured() const { return settings_; }
  [[nodiscard]] const core_plan& plan() const { return plan_; }
  [[nodiscard]] bool has_disk() const { return pager_ != nullptr; }
  [[nodiscard]] bool has_host_accesses() const { return host_accesses_.load() != 0; }
  [[nodiscard]] std::size_t device_count() const { return devices_.size(); }
  /// How many private copies a reduction may have: one for each worker, or one if there is none.
  [[nodiscard]] std::size_t copy_slots() const {
    return std::max<std::size_t>(static_cast<std::size_t>(workers_[0]) + devices_.size(), 1);
  }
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
  [[nodiscard]] std::vector<memory_usage> memories() const;

  [[nodiscard]] device_worker& device_at(memory_id memory) const {
    return *devices_[static_cast<std::size_t>(memory) - 1];
  }
  /// Why there is no worker of a kind.
  [[nodiscard]] const std::string& lack_of(processor kind) const {
    return hardware_.reasons[static_cast<std::size_t>(kind)];
  }
  /// Gives a runtime without a disk one, for the handles that are created from now on. No task or copy is
  /// under way. Returns false if it has one.
  bool add_disk(std::unique_ptr<disk> backing, std::string name, std::size_t space);

  // Submission (submission.cpp). Whatever throws leaves the graph as it was.

  task submit(const submission& wanted);
  /// Throws what that would for the task's workers, edges, scratch and reductions, and leaves its closure
  /// alone.
  void check(const submission& wanted);

  /// Puts an operation in the graph, and leaves it to the caller to `launch`.
  template <class Operation>
  [[nodiscard]] linked_node link_operation(Operation operation, const label& name, std::span<const use> uses,
                                           std::span<const task> after = {}) {
    return link(threads_.mine(),
                {name, &type_of_operation<Operation>, &operation, uses, 0, {}, after.data(), after.size()},
                0);
  }
  /// The same for a task that can run on these kinds of processor, which have workers.
  [[nodiscard]] linked_node link(const submission& wanted, std::uint8_t processors) {
    return link(threads_.mine(), wanted, processors);
  }
  /// The same under a rule. Such a node is never issued ahead.
  [[nodiscard]] linked_node link_by_rule(const submission& wanted, std::uint8_t processors, link_rule& rule);
  /// The tasks that a submission is to run after. Throws `error` for those of another runtime.
  [[nodiscard]] std::vector<task_ref> edges_of(const submission& wanted) const;
  [[nodiscard]] task task_of(task_ref linked) const {
    return door::make<task>(threads_.serial(), linked.block, linked.generation);
  }
  /// Hands back a node that its `admit` took.
  void readmit(node& task);
  /// For the planner, and for handles that only the engine knows.
  [[nodiscard]] linked_node link_unchecked(const submission& wanted, std::uint8_t processors);
  task launch(linked_node linked);
  /// Ends an operation whose `start` returned false, and fails it if there is a reason.
  void complete(node& operation, const failure_ptr& why = nullptr);
  /// Has a task fail where it would have started. It is behind an operation that the caller has yet to end.
  void skip(node& blocked, const failure_ptr& why) {
    blocked.slow_path = blocked.failed = true;
    failures_.blame(ref_to(blocked), why);
  }
  /// Throws unless the handle is one of this engine's.
  void check_handle(const data* target, const label& user) const;
  void check_handles(std::span<const use> uses, const label& user) const {
    for (const use& each : uses) check_handle(each.target, user);
  }

  // Handles (handles.cpp)

  [[nodiscard]] data_pointer create(const registration& wanted);
  [[nodiscard]] data_pointer enlist(std::unique_ptr<data> fresh);
  /// A handle that only the engine knows, and that ends by `link_release` or, if nothing uses it,
  /// `destroy_private`.
  [[nodiscard]] std::unique_ptr<data> create_private(const registration& wanted);
  [[nodiscard]] std::unique_ptr<data> create_like(const data& model);
  [[nodiscard]] linked_node link_release(data& target);
  void destroy_private(data& target) noexcept;

  /// As a handle's destructor does, and without waiting.
  void release(data& target) noexcept;
  task release_later(data& target);
  /// The same for a caller that will not hear of a failed value.
  void end_handle(data& target);
  [[nodiscard]] std::vector<data*> live_handles();
  [[nodiscard]] access_guard acquire(std::span<const use> wanted, std::source_location where);
  void end_access(node& held) noexcept;
  void wait_for(data& target, bool writes_back, std::source_location where);

  // The engine's own tasks (internal_tasks.cpp)

  /// Checks a copy, and gives `sink` its submission.
  static task copy_through(const std::function<task(const submission&)>& sink, data& to, data& from,
                           std::source_location where);
  static void check_copy(std::span<const use> to, std::span<const use> from, std::source_location where);
  void prefetch(data& target, processor kind, int index, std::source_location where);
  /// A contribution that leaves a reduction as it is.
  void contribute_nothing(use total, std::source_location where);
  void wont_use(data& target, std::source_location where);
  /// A task that ends after all of these, and fails if one did. `done` follows the rules of `on_done`.
  task join(std::span<const task> parts, std::source_location where,
            std::function<void(const std::exception_ptr&)> done = {});
  /// Stands in for a task that cannot run: it fails with this message, as does what it would have written,
  /// and then calls its callback. The type may be null.
  task submit_failure(const submission& wanted, std::string message);
  task submit_failure(data& target, const label& name, std::string message) {
    const use what{&target, mode::write};
    return submit_failure({name, nullptr, nullptr, {&what, 1}, 0}, std::move(message));
  }

  // Traces and counters (observation.cpp)

  /// Null unless the runtime is traced.
  [[nodiscard]] recorder* trace() const { return trace_.get(); }
  [[nodiscard]] runtime_counters counters() const;
  [[nodiscard]] message_tallies& messages() { return messages_; }

  // Waits (waits.cpp). The caller may wait. A `watched_wait` around one gives it a name in a stall report.

  template <class Condition>
  void wait_until(Condition holds, wait_style style = wait_style::until_rung) {
    if (holds()) return;
    const recorder::waiting traced(trace(), false);
    watched_wait watched(stalls_);
    waiter(room_, progress_, style, spare_core_, watched).until(holds);
  }
  void wait_for(task_ref awaited, wait_style style = wait_style::until_rung);
  void wait_for_all();
  /// The same without sends and receives.
  void wait_for_tasks();
  void wait_for_all_but(std::uint64_t tasks);
  /// Comes before a submission by the program, with no lock held. A thread that may not wait does not
  /// (back_pressure.cpp).
  void respect_limit(const label& next) {
    keep_pace();
    if (limit_.most.load(std::memory_order_relaxed) >= 0) [[unlikely]]
      wait_at_limit(next);
  }
  /// The same before a send or a receive, which the program's own limit does not hold up.
  void keep_pace() {
    if (thread_state& me = threads_.mine(); me.pace.credit-- == 0) [[unlikely]]
      apply_back_pressure(me);
  }
  /// Comes before an allocation that the submitting thread makes itself. It waits for earlier tasks to free
  /// memory, if they hold too much and for as long as they make progress.
  void wait_for_room(std::size_t bytes);
  /// The watchdog's check.
  [[nodiscard]] std::optional<nanoseconds> check_memory();
  [[nodiscard]] submission_limit& limit() { return limit_; }
  /// Polls for the layers above, unless another thread is doing so.
  void poll_once();
  /// Throws if the task, which is done, failed.
  void rethrow_failure(task_ref done);

  /// Fails the task and the values that it writes.
  void fail(node& task, const failure_ptr& why) override;
  void resume(thread_state& me, node_list waiting) override;

  [[nodiscard]] thread_state& mine() { return threads_.mine(); }
  [[nodiscard]] wait_room& room() { return room_; }
  [[nodiscard]] progress& polled() { return progress_; }
  [[nodiscard]] scheduler& scheduling() { return scheduler_; }
  [[nodiscard]] bool stopped() const { return stopped_.load(); }
  [[nodiscard]] coherence& values() { return values_; }
  [[nodiscard]] host_memory& host() { return host_; }
  [[nodiscard]] admission& admissions() { return admission_; }
  [[nodiscard]] subtasks& nested() { return subtasks_; }
  [[nodiscard]] planner& plans() { return planner_; }
  [[nodiscard]] failure_log& failures() { return failures_; }
  [[nodiscard]] stall_watch& stalls() { return stalls_; }
  [[nodiscard]] held_accesses& accesses_held() { return held_accesses_; }
  [[nodiscard]] cancellation& cancellations() { return cancellations_; }
  /// Null unless the checking mode is on.
  [[nodiscard]] checker* checks() const { return checker_.get(); }

 private:
  class completion;
  struct release_operation;

  void start_devices(const settings& wanted, const core_plan& plan);
  void stop_threads();
  void start_observing();
  void stop_observing();
  /// Without the sums over the memories.
  [[nodiscard]] runtime_counters task_counters() const;
  [[nodiscard]] std::string worker_reasons(const task_type* type) const;

  [[nodiscard]] node& build(thread_state& me, const submission& wanted, std::uint8_t processors,
                            team* workers);
  [[nodiscard]] linked_node link(thread_state& me, const submission& wanted, std::uint8_t processors);
  [[nodiscard]] std::uint64_t link_with_care(thread_state& me, node& fresh, const submission& wanted,
                                             const link_rule* rule = nullptr);
  [[nodiscard]] std::unique_ptr<data> create_scratch(const use& wanted, std::source_location where);
  task launch(thread_state& me, linked_node linked);
  /// The node has no blocker left, or its submitter found it `issuable`.
  void let_go(thread_state& me, node& task, readiness state);

  [[nodiscard]] linked_node link_release(data& target, bool keep, bool reports);
  /// Links all that must come before the handle's release.
  void wind_up(data& target);
  void unlist(data& target);
  void detach_handles();
  void apply_back_pressure(thread_state& me);
  void wait_at_limit(const label& next);
  /// Whether any node may finish without the program's help.
  [[nodiscard]] bool may_progress();
  /// The engine's own part of a stall report.
  void report_stall(stall_report& report);

  // task_flow (flow.cpp)
  node* run_on_cpu(thread_state& me, node& task) override;
  failure_ptr veto(node& task) override;
  failure_ptr bind_copies(node& task, memory_id device) override;
  void issued(thread_state& me, node& task) override;
  void executed(thread_state& me, node& task, nanoseconds took) override;
  void decline(thread_state& me, node& task) override;

  /// Runs a task whose data may not be ready. Returns false if it now waits for a write-back, or for memory.
  [[nodiscard]] bool run_with_care(thread_state& me, node& task, holder who);
  /// Returns false if the gathered node now waits for memory, and is no longer the caller's.
  [[nodiscard]] bool has_buffers(node& task) { return !host_.is_strict() || admission_.allocate(task); }
  void call_on_cpu(thread_state& me, node& task);
  void call_and_check(thread_state& me, node& task);
  void send_hint(thread_state& me, node& hint);

  // Read by every submission, and written only at start and stop.
  std::uint8_t processors_ = 0;
  std::array<int, processor_kinds> workers_{};
  bool spare_core_;
  std::atomic<bool> stopped_{false};
  submission_limit limit_;
  std::unique_ptr<recorder> trace_;
  /// Whether tasks are checked or shuffled.
  const bool probes_tasks_;
  const std::unique_ptr<checker> checker_;
  /// Every task reads its flag, and only cancelling writes it.
  cancellation cancellations_;

  settings settings_;
  core_plan plan_;
  hardware hardware_;
  thread_registry threads_;
  stall_watch stalls_{threads_, settings_};
  failure_log failures_;
  host_memory host_;
  std::unique_ptr<pager> pager_;
  coherence values_;
  wait_room room_;
  parking parking_;
  progress progress_;
  scheduler scheduler_;
  std::vector<std::unique_ptr<device_worker>> devices_;

  alignas(cache_line) planner planner_{*this};
  admission admission_{*this};
  alignas(cache_line) subtasks subtasks_{*this};
  alignas(cache_line) exclusion commuters_;
  /// Numbers the tasks that have a device body.
  alignas(cache_line) std::atomic<std::uint64_t> device_tasks_{0};
  shuffler shuffler_{settings_.shuffle.value_or(0)};

  alignas(cache_line) std::mutex handles_lock_;
  data* live_handles_ = nullptr;
  /// That of the C++ handles.
  borrowed_memory borrowed_;
  std::atomic<int> host_accesses_{0};

  alignas(cache_line) message_tallies messages_;
  std::unique_ptr<monitor> monitor_;
  held_accesses held_accesses_;
  stall_reporter reporter_{stalls_, [this](stall_report& report) { report_stall(report); }};
};

}  // namespace sidus::detail
