#pragma once

// Workers, and the task parts that say which of them, and how many, run a task.

#include <compare>
#include <memory>
#include <optional>
#include <source_location>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <sidus/detail/export.hpp>
#include <sidus/detail/submission.hpp>
#include <sidus/label.hpp>
#include <sidus/settings.hpp>

namespace sidus {

class runtime;

/// A CPU worker or a device. `index` counts those of one kind, from 0 to `runtime::workers(kind)` less one.
struct worker {
  processor kind;
  int index;

  friend auto operator<=>(const worker&, const worker&) = default;
};

/// In a body, the worker that runs it. Empty on the program's own threads.
[[nodiscard]] SIDUS_API std::optional<worker> this_worker() noexcept;

/// A named set of one runtime's workers. Groups may overlap, and reserve nothing: other tasks still run on
/// their workers. A group lasts as long as its runtime; this object only refers to it, and may outlive both.
class SIDUS_API worker_group {
 public:
  /// Creates the group, or refers to the one that has this name and these members, in any order. Throws
  /// `error` if there is no member, if one does not exist, or if the name belongs to other members.
  worker_group(runtime& owner, const label& name, std::vector<worker> members);
  // A move copies, so that the object always refers to a group.
  worker_group(const worker_group&) = default;
  worker_group& operator=(const worker_group&) = default;

  [[nodiscard]] static std::optional<worker_group> find(runtime& owner, std::string_view name);

  [[nodiscard]] std::string_view name() const noexcept;
  /// In ascending order, each once.
  [[nodiscard]] std::span<const worker> members() const noexcept;

  /// Waits until none of the tasks submitted `in_group` this one is left, nor their callbacks. If any failed
  /// or was skipped since the last call, throws the `task_error` of the first of them to end.
  void wait(std::source_location where = std::source_location::current()) const;

 private:
  friend class in_group;
  explicit worker_group(std::shared_ptr<detail::team> found) : state_(std::move(found)) {}

  std::shared_ptr<detail::team> state_;
};

/// The task runs on this worker, which needs a body of its kind.
class SIDUS_API on_worker {
 public:
  static constexpr detail::part role = detail::part::workers;
  explicit on_worker(worker chosen, std::source_location where = std::source_location::current())
      : chosen_(chosen), where_(where) {}
  void narrow(detail::worker_choice& choice) const;

 private:
  worker chosen_;
  std::source_location where_;
};

/// The task belongs to the group and runs on one of its members, which `on_worker` may choose.
class SIDUS_API in_group {
 public:
  static constexpr detail::part role = detail::part::workers;
  explicit in_group(const worker_group& chosen, std::source_location where = std::source_location::current())
      : chosen_(chosen), where_(where) {}
  void narrow(detail::worker_choice& choice) const;

 private:
  worker_group chosen_;
  std::source_location where_;
};

/// The task's CPU body runs with a *team* of this many CPU workers, or of all that its group or the runtime
/// has if those are fewer. One of them calls the body once the others have ended their tasks, and they sleep
/// until it returns. The body's thread, the threads that it starts and its OpenMP threads may use all their
/// cores, and OpenMP and MKL default to that many threads. Throws `error` for a count below 1.
class SIDUS_API cores {
 public:
  static constexpr detail::part role = detail::part::workers;
  explicit cores(int count, std::source_location where = std::source_location::current())
      : count_(count), where_(where) {}
  void narrow(detail::worker_choice& choice) const;

 private:
  int count_;
  std::source_location where_;
};

/// On the thread of a CPU body that asked for `cores`, how many it got. Anywhere else, 1.
[[nodiscard]] SIDUS_API int team_size() noexcept;

}  // namespace sidus
