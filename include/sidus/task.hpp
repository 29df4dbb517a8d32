#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <source_location>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include <sidus/detail/erasure.hpp>
#include <sidus/detail/export.hpp>
#include <sidus/handle.hpp>
#include <sidus/label.hpp>

namespace sidus {
namespace detail {

struct task_origin {
  std::uint32_t cluster = 0;
  int rank = 0;
};

template <class Tasks>
struct predecessors {
  static constexpr part role = part::after;
  Tasks tasks;
};

}  // namespace detail

/// Refers to a submitted task. It is cheap to copy, free to drop, and may outlive the runtime.
class SIDUS_API task {
 public:
  /// Refers to nothing, and counts as done.
  task() = default;

  /// Whether the task and its callback have ended, well or not.
  [[nodiscard]] bool done() const;
  /// Waits until `done()`. Throws `task_error` if the task failed or was skipped.
  void wait(std::source_location where = std::source_location::current()) const;
  /// Unless the task has started, it is skipped when its turn comes, and fails as if its body had thrown.
  /// Returns at once. A copy, a release or a transfer is never cancelled, and a cluster's task only on the
  /// rank that runs it.
  void cancel(std::source_location where = std::source_location::current()) const;

 private:
  friend struct detail::door;
  task(std::uint64_t runtime, detail::node* node, std::uint64_t generation)
      : runtime_(runtime), node_(node), generation_(generation) {}

  std::uint64_t runtime_ = 0;
  detail::node* node_ = nullptr;
  std::uint64_t generation_ = 0;
  /// For a task of a cluster, on every rank: which cluster, and where the task runs.
  detail::task_origin origin_;
};

/// Among tasks that are ready, a higher level runs sooner. The default is 0.
struct priority {
  static constexpr detail::part role = detail::part::priority;
  explicit priority(int value) : level(value) {}
  int level;
};

/// The task starts only when these have ended, well or not; their callbacks may still be running. An edge
/// carries no failure but an `event`'s. A range must live until `submit` returns.
template <std::convertible_to<task>... Tasks>
[[nodiscard]] detail::predecessors<std::array<task, sizeof...(Tasks)>> after(const Tasks&... earlier) {
  return {{static_cast<task>(earlier)...}};
}
[[nodiscard]] inline detail::predecessors<std::span<const task>> after(std::span<const task> earlier) {
  return {earlier};
}

/// A body for CPU workers: `function(views..., arguments...)`. A bare function means the same.
template <class Function>
[[nodiscard]] detail::body<detail::cpu_processor, std::decay_t<Function>> on_cpu(Function&& function) {
  return {std::forward<Function>(function)};
}

/// Called once the task has ended and its successors are released, even if it failed. It takes nothing, or a
/// `std::exception_ptr` that is null on success. It runs on the thread that saw the end, and may submit but
/// not wait. Only `task::wait` and the waits for everything wait for it.
template <class Function>
[[nodiscard]] detail::callback<std::decay_t<Function>> on_done(Function&& function) {
  return {std::forward<Function>(function)};
}

/// Values that are copied into the task and passed to its body after the views.
template <class... Values>
[[nodiscard]] detail::argument_list<std::decay_t<Values>...> arguments(Values&&... values) {
  return {{std::forward<Values>(values)...}};
}

/// A name and a set of bodies, to submit many times. Each task gets its own copy of the bodies.
template <class... Bodies>
class kernel {
 public:
  template <class... Functions>
  explicit kernel(const label& name, Functions&&... bodies)
      : name_(name.text), where_(name.where), bodies_{Bodies{std::forward<Functions>(bodies)}...} {}

 private:
  template <bool Distributed, class Derived>
  friend class detail::submitter;

  std::string name_;
  std::source_location where_;
  std::tuple<Bodies...> bodies_;
};

template <class... Functions>
kernel(const label&, Functions&&...) -> kernel<detail::part_of<Functions>...>;

}  // namespace sidus
