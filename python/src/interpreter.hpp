#pragma once

// How the engine's threads and the interpreter's lock get along.
//
// The engine takes the lock only to call a body, when it holds no lock of its own. So a Python thread may
// call the engine without giving the lock up, which keeps a submission cheap. In return, whatever the engine
// may destroy holds Python objects through a `retiring_pointer`.

#include <nanobind/nanobind.h>

#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <source_location>

#include "base/wait_listener.hpp"

namespace sidus::python {

namespace nb = nanobind;

/// Something that only a thread with the lock may destroy.
struct python_state {
  python_state() = default;
  virtual ~python_state() = default;
  python_state(const python_state&) = delete;
  python_state& operator=(const python_state&) = delete;

  python_state* next_retired = nullptr;
};

/// Leaves its object to the next `delete_retired`. Any thread may use it, under any lock.
struct retirer {
  void operator()(python_state* ended) const noexcept;
};
template <class State>
using retiring_pointer = std::unique_ptr<State, retirer>;

/// The caller has the interpreter's lock, and none of the engine's.
void delete_retired();

/// Holds the interpreter's lock for a body.
class body_lock {
 public:
  body_lock();
  ~body_lock();
  body_lock(const body_lock&) = delete;
  body_lock& operator=(const body_lock&) = delete;

 private:
  PyGILState_STATE before_;
  std::chrono::steady_clock::time_point began_;
};

/// For a CPU worker between two tasks. Passing the lock from thread to thread takes far longer than a short
/// body. So a worker that has just run one while others waited sleeps, and soon one of them runs all the
/// tasks. It wakes when bodies start less often, since they may then be releasing the lock.
void step_aside();

enum class on_signal : std::uint8_t {
  /// Its handler runs at once, and what that raises ends the wait.
  interrupt,
  /// The same, even if each of the call's waits is short. None of them may be a collective of MPI's.
  interrupt_short_waits,
  /// Its handler runs after the call.
  carry_on,
};

/// Around a call from Python into the engine. If the engine waits, the lock is given up until the end of the
/// scope.
class engine_call : public detail::wait_listener {
 public:
  explicit engine_call(on_signal policy) : policy_(policy) {}
  virtual ~engine_call() { lock(); }

  void unlock() {
    if (saved_ == nullptr) saved_ = PyEval_SaveThread();
  }
  void lock() {
    if (saved_ != nullptr) PyEval_RestoreThread(std::exchange(saved_, nullptr));
  }
  /// Has a wait raise `TimeoutError` after so many seconds.
  void limit(std::optional<double> seconds);
  [[nodiscard]] bool was_interrupted() const { return was_interrupted_; }

 private:
  void begin_wait() override;
  void check() override;

  const on_signal policy_;
  PyThreadState* saved_ = nullptr;
  std::optional<std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<double>>> deadline_;
  std::chrono::steady_clock::time_point checked_at_{};
  bool was_interrupted_ = false;
};

/// The line of the innermost Python frame outside the package.
[[nodiscard]] std::source_location python_line();

/// An attribute of the module `sidus._callbacks`, which has the Python half of calling a body.
[[nodiscard]] nb::object callback(const char* name);

/// What the engine is to keep for an exception that a body has raised.
[[nodiscard]] std::exception_ptr as_failure(const nb::python_error& raised);

/// Runs a destructor as if an exception were leaving its scope.
template <class Pointer>
void reset_while_unwinding(Pointer& owner) {
  try {
    const Pointer ending = std::move(owner);
    throw std::exception();
  } catch (const std::exception&) {
  }
}

void bind_errors(nb::module_& core);

}  // namespace sidus::python
