#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <source_location>
#include <type_traits>
#include <utility>
#include <vector>

#include <sidus/detail/outcome.hpp>
#include <sidus/task.hpp>

namespace sidus {
namespace detail {

struct future_releaser {
  void operator()(outcome* awaited) const noexcept { drop_future(*awaited); }
};

}  // namespace detail

/// The result of a task that `spawn` has submitted. It can be moved but not copied.
///
/// A task with nothing but a function is a *call*, and may refer to its caller's local variables: the
/// destructor of its future waits for it, unless the future has been given to another task. While an
/// exception unwinds the caller, the destructor cancels the call and always waits. Any other future is free
/// to drop.
template <class T>
class future {
 public:
  /// An empty future.
  future() = default;

  explicit operator bool() const noexcept { return state_ != nullptr; }
  /// Whether the task and its children have ended, well or not.
  [[nodiscard]] bool done() const { return !state_ || detail::has_ended(*state_); }

  /// Waits until `done()`. Throws `task_error` if the task failed or was skipped, and `runtime::wait` then
  /// does not report that failure again. A CPU body may wait for its own children, and its worker runs other
  /// tasks meanwhile.
  void wait(std::source_location where = std::source_location::current()) const {
    detail::await(state_.get(), where);
  }
  /// Waits, and returns the value, which lasts as long as the future.
  decltype(auto) get(std::source_location where = std::source_location::current()) const& {
    wait(where);
    if constexpr (!std::is_void_v<T>) return std::as_const(value(where));
  }
  /// The same, but it moves the value out, or copies it if other tasks have been given the future.
  T get(std::source_location where = std::source_location::current()) && {
    wait(where);
    if constexpr (!std::is_void_v<T>) {
      if ((state_->flags.load(std::memory_order_relaxed) & detail::outcome::given_to_task) == 0)
        return std::move(value(where));
      if constexpr (std::is_copy_constructible_v<T>) {
        return value(where);
      } else {
        detail::refuse_future("has been given to a task, so its value cannot be moved out", where);
      }
    }
  }

  /// As `task::cancel`.
  void cancel(std::source_location where = std::source_location::current()) const {
    if (state_) detail::cancel(*state_, where);
  }
  /// For `after`.
  operator task() const { return detail::task_of(state_.get(), {}); }

 private:
  friend struct detail::door;
  explicit future(detail::result<T>* state) : state_(state) {}

  [[nodiscard]] auto& value(std::source_location where) const {
    if (!state_->value) detail::refuse_future("has no value, since its task failed", where);
    return *state_->value;
  }

  std::unique_ptr<detail::result<T>, detail::future_releaser> state_;
};

namespace detail {

/// For a task whose input has ended.
template <class T>
const T& value_of(const result<T>& input) {
  require_success(input);
  if (!input.value) refuse_future("has no value, since its task failed", {});
  return *input.value;
}

/// A future as a task's input. It has no handle: the task follows the producer by an edge.
template <class T>
struct future_access {
  static_assert(!std::is_void_v<T>, "sidus: this future has no value to read; give it to after()");
  static constexpr part role = part::access;
  static constexpr bool distributed = false;
  static constexpr std::size_t width = 0;

  struct binder {
    explicit binder(const future_access& from) : input(from.input) {}
    [[nodiscard]] static constexpr std::size_t count() { return 0; }
    template <class Processor>
    [[nodiscard]] const T& bind(const binding* const* /*bindings*/) const {
      return value_of(*input);
    }
    shared_result<result<T>> input;
  };

  future_access(const future<T>& from, std::source_location where)
      : producer(task_of(door::inside(from), where)), input(*door::inside(from)) {}
  [[nodiscard]] static constexpr std::size_t count() { return 0; }
  void list(use*& /*next*/) const {}
  void list_producers(std::vector<task>& producers) const { producers.push_back(producer); }

  task producer;
  shared_result<result<T>> input;
};

template <class T>
struct future_list_access {
  static constexpr part role = part::access;
  static constexpr bool distributed = false;
  static constexpr std::size_t width = 0;

  struct binder {
    explicit binder(const future_list_access& from) : inputs(from.inputs) {}
    [[nodiscard]] static constexpr std::size_t count() { return 0; }
    template <class Processor>
    [[nodiscard]] std::vector<std::reference_wrapper<const T>> bind(
        const binding* const* /*bindings*/) const {
      std::vector<std::reference_wrapper<const T>> values;
      values.reserve(inputs.size());
      for (const future_access<T>& each : inputs) values.emplace_back(value_of(*each.input));
      return values;
    }
    std::vector<future_access<T>> inputs;
  };

  [[nodiscard]] static constexpr std::size_t count() { return 0; }
  void list(use*& /*next*/) const {}
  void list_producers(std::vector<task>& producers) const {
    for (const future_access<T>& each : inputs) each.list_producers(producers);
  }

  std::vector<future_access<T>> inputs;
};

}  // namespace detail

/// The task starts when the future is done, and its body gets the value as a `const T&` in host memory,
/// whichever processor runs it. If the future's task fails or is cancelled, this one fails for that reason.
template <class T>
[[nodiscard]] detail::future_access<T> read(const future<T>& input,
                                            std::source_location where = std::source_location::current()) {
  return {input, where};
}
/// The same for several. The body gets a `std::vector<std::reference_wrapper<const T>>`.
template <class T>
[[nodiscard]] detail::future_list_access<T> read(
    const std::vector<future<T>>& inputs, std::source_location where = std::source_location::current()) {
  detail::future_list_access<T> made;
  made.inputs.reserve(inputs.size());
  for (const future<T>& each : inputs) made.inputs.emplace_back(each, where);
  return made;
}

}  // namespace sidus
