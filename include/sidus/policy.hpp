#pragma once

// The interface for a program's own scheduling policy, which goes in `settings::own_policy`.

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include <sidus/detail/export.hpp>
#include <sidus/workers.hpp>

namespace sidus {
namespace detail {
class own_policy;
struct ticket;
}  // namespace detail

/// A task whose predecessors have ended. Copies refer to the same task. Use it only inside the policy's
/// functions. Once `pop` has returned it, it keeps its name and priority, and can run nowhere.
class SIDUS_API ready_task {
 public:
  // A move copies, so that the object always refers to a task.
  ready_task(const ready_task&) = default;
  ready_task& operator=(const ready_task&) = default;

  [[nodiscard]] std::string_view name() const noexcept;
  [[nodiscard]] int priority() const noexcept;
  /// Whether the worker has a body and room for the task, and `on_worker` and `in_group` allow it. True for
  /// at least one worker, and does not change while the policy holds the task.
  [[nodiscard]] bool can_run_on(worker candidate) const noexcept;
  /// The bytes that the task reads and that are not in the worker's memory now. 0 where it cannot run.
  [[nodiscard]] std::size_t bytes_missing_at(worker candidate) const;
  /// How long the body should take. Empty until tasks like it have been timed there, and where it cannot run.
  [[nodiscard]] std::optional<std::chrono::nanoseconds> expected_time_on(worker candidate) const;

  friend bool operator==(const ready_task&, const ready_task&) = default;

 private:
  friend class detail::own_policy;
  explicit ready_task(std::shared_ptr<detail::ticket> held) : state_(std::move(held)) {}

  std::shared_ptr<detail::ticket> state_;
};

/// Decides which ready task each worker runs next. It serves one runtime at a time, which calls it from many
/// threads but under one lock. It must not submit, wait or block.
///
/// A policy is dismissed if `push` or `pop` throws or submits, if it returns a task twice or to a worker that
/// cannot run it, or if it keeps tasks while every worker stays idle. The tasks then run as under "priority",
/// and `runtime::wait` throws a `task_error` that says why.
class SIDUS_API scheduling_policy {
 public:
  virtual ~scheduling_policy() = default;

  /// Comes first, with all the workers, CPUs before devices. The runtime's constructor throws what it throws.
  virtual void start(std::span<const worker> /*workers*/) {}
  /// Keeps the task until `pop` returns it.
  virtual void push(const ready_task& task) = 0;
  /// A task that the worker can run, or nothing. The worker asks again after any task is pushed, popped or
  /// finished. A device asks for several tasks before the first has ended.
  [[nodiscard]] virtual std::optional<ready_task> pop(worker asking) = 0;
};

}  // namespace sidus
