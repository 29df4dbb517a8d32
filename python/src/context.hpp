#pragma once

// What a runtime and a cluster have in common, and the objects that they make.

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <sidus/sidus.hpp>

#include "views.hpp"

namespace sidus::python {

class python_runtime;

/// Somewhere to submit tasks. Its calls are those of the public classes, without the types.
class context {
 public:
  virtual ~context() = default;

  [[nodiscard]] virtual python_runtime& local() = 0;
  [[nodiscard]] virtual bool is_distributed() const = 0;
  /// Throws `error` if it cannot be used any more.
  virtual void require_open(std::source_location where) = 0;
  /// A signal has ended one of its waits.
  virtual void note_interruption() {}

  virtual task submit(const detail::submission& wanted) = 0;
  /// The use then names the handle that has the value. Given a rank, only that one gets the access.
  [[nodiscard]] virtual detail::access_guard acquire(detail::use& wanted, std::optional<int> only_on,
                                                     std::source_location where) = 0;
  [[nodiscard]] virtual detail::partition_parts partition(detail::data* parent,
                                                          std::span<const detail::cut> cuts,
                                                          std::source_location where) = 0;
  virtual void copy(detail::use to, detail::use from, std::source_location where) = 0;
  virtual void discard(detail::use target, std::source_location where) = 0;
  virtual void wait(std::source_location where) = 0;
  [[nodiscard]] virtual recording record(const std::function<void()>& submit_round,
                                         std::source_location where) = 0;
  virtual void replay(const recording& round, std::size_t rounds, std::source_location where) = 0;

  /// How many threads are in a `context_call`. The interpreter's lock guards it.
  int callers = 0;

 protected:
  /// Returns when no thread is in a call.
  void wait_for_callers() const;
};

/// An `engine_call` that keeps its context from closing.
class context_call final : public engine_call {
 public:
  explicit context_call(context& used, on_signal policy = on_signal::interrupt);
  ~context_call() override;

  const std::source_location where = python_line();

 private:
  context& used_;
};

/// Owns something of a runtime's. Python may destroy it on any thread, at any time and in a forked child, so
/// the runtime decides when its `state` ends.
class runtime_object {
 public:
  runtime_object(context& maker, std::shared_ptr<void> state);
  ~runtime_object();
  runtime_object(const runtime_object&) = delete;
  runtime_object& operator=(const runtime_object&) = delete;

  /// For a state that is safe to end anywhere.
  void end_now() noexcept { state_.reset(); }

  /// Empty after `end_now`.
  template <class State>
  [[nodiscard]] State* state() const {
    return static_cast<State*>(state_.get());
  }

  /// It ends after this one.
  nb::object parent;
  const wrapped<python_runtime> runtime;
  const bool is_distributed;

 private:
  std::shared_ptr<void> state_;
};

/// A handle of any kind.
struct python_handle {
  detail::data* target;
  wrapped<value_format> format;
  /// It has the handle, or the partition or the array that this is a piece of.
  wrapped<runtime_object> owner;
};

/// Gives a new object to Python.
template <class T, class... Arguments>
[[nodiscard]] nb::object make_object(Arguments&&... arguments) {
  return nb::cast(new T{std::forward<Arguments>(arguments)...}, nb::rv_policy::take_ownership);
}

/// What the engine needs to make a handle. The spans and the format outlive the result.
[[nodiscard]] detail::registration describe_handle(const label& name, const value_format& format,
                                                   std::span<const std::size_t> extents);
[[nodiscard]] python_handle own_handle(context& maker, detail::data_pointer made, nb::handle format);
/// Throws `error` unless tasks of that context may use the handle in that way.
[[nodiscard]] detail::use checked_use(context& user, const python_handle& handle, detail::mode how,
                                      const label& name);

void bind_context(nb::module_& core);

}  // namespace sidus::python
