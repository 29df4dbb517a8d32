#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include <sidus/detail/erasure.hpp>
#include <sidus/detail/returning.hpp>
#include <sidus/future.hpp>
#include <sidus/task.hpp>

namespace sidus::detail {

/// The forms of `submit` and `spawn` that a runtime and a cluster share.
template <bool Distributed, class Derived>
class submitter {
 public:
  /// Submits a task and does not wait for it. The result is that of running all tasks one by one, in the
  /// order of submission; those that a body submits on its own data come right after that body. `parts`, in
  /// any order, are the accesses, a body for each kind of processor that may run the task, and optionally
  /// `priority`, `arguments`, `after`, `on_worker`, `in_group`, `cores` and `on_done`.
  template <class... Parts>
  task submit(const label& name, Parts&&... parts) {
    return submit_as<false>(name, std::forward<Parts>(parts)...);
  }

  /// The same, with the name and the bodies of a kernel.
  template <class... Bodies, class... Parts>
  task submit(const kernel<Bodies...>& code, Parts&&... parts) {
    return std::apply(
        [&](const auto&... bodies) {
          return this->submit(label(code.name_, code.where_), std::forward<Parts>(parts)..., bodies...);
        },
        code.bodies_);
  }

  /// As `submit`, but it returns a `future` for what the CPU body returns. In a body, the task is a *child*:
  /// the body may wait for it, and does not end before it has. A child may name only its parent's data,
  /// pieces of that, and handles that the parent has made, and may follow only its siblings.
  template <class... Parts>
    requires(!Distributed)
  auto spawn(const label& name, Parts&&... parts) {
    using value = returned_by<Parts...>;
    auto* const state = new result<value>;
    auto made = door::make<future<value>>(state);
    if constexpr (std::is_void_v<value>) {
      state->producer = submit_as<true>(name, std::forward<Parts>(parts)...);
    } else {
      const auto keep_value = [state]<class Function>(Function&& function) {
        return [kept = shared_result(*state),
                inner = std::forward<Function>(function)](auto&&... given) mutable {
          kept->value.emplace(inner(std::forward<decltype(given)>(given)...));
        };
      };
      state->producer =
          submit_as<true>(name, detail::wrap_cpu_body(std::forward<Parts>(parts), keep_value)...);
    }
    return made;
  }

  /// Spawns a *call*, which is a task with nothing but a function. In a CPU body it costs little more than
  /// calling the function. The future's destructor waits for it.
  template <class Function>
    requires(!Distributed && !task_part<std::decay_t<Function>> &&
             std::is_invocable_v<std::decay_t<Function>&>)
  [[nodiscard]] auto spawn(const label& name, Function&& function) {
    using value = std::decay_t<std::invoke_result_t<std::decay_t<Function>&>>;
    auto* const state = new call<value, std::decay_t<Function>>(name, std::forward<Function>(function));
    auto made = door::make<future<value>>(state);
    start_call(*door::inside(static_cast<Derived&>(*this)), *state);
    return made;
  }

  template <class... Bodies, class... Parts>
  auto spawn(const kernel<Bodies...>& code, Parts&&... parts) {
    return std::apply(
        [&](const auto&... bodies) {
          return static_cast<Derived*>(this)->spawn(label(code.name_, code.where_),
                                                    std::forward<Parts>(parts)..., bodies...);
        },
        code.bodies_);
  }

 private:
  template <bool HasFuture, class... Parts>
  task submit_as(const label& name, Parts&&... parts) {
    return detail::erase_task<Distributed, HasFuture>(
        [this](const submission& erased) { return static_cast<Derived*>(this)->submit_erased(erased); }, name,
        std::forward<Parts>(parts)...);
  }
};

}  // namespace sidus::detail
