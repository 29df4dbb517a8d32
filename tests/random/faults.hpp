#pragma once

// Makes one chosen operation of a run go wrong: an allocation on the host or a device, a copy, a launch, a
// stream's other calls, or a read or write of a file; or else a call of `operator new`.

#include <dlfcn.h>

#include <atomic>
#include <cstddef>

#include "support/simulated_device.hpp"

namespace sidus::test {

/// The function of this name and type that the tester has replaced. No two such have one type.
template <class Function>
Function* original(const char* name) {
  static const auto found = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
  return found;
}

/// One exists at a time, and outlives its runtime. It takes over the process's calls on files.
class fault_plan {
 public:
  /// Operations count from 1; with 0, none fails. If the fault `lasts`, so do all later ones of its kind.
  /// `on_heap` makes the calls of `operator new` the operations, in place of all others.
  fault_plan(long failing_operation, bool lasts, bool on_heap);
  ~fault_plan();
  fault_plan(const fault_plan&) = delete;
  fault_plan& operator=(const fault_plan&) = delete;

  /// Counts an operation. Thread-safe.
  [[nodiscard]] bool strikes(hazard kind);
  /// The same for the plan that exists, if any.
  [[nodiscard]] static bool strikes_now(hazard kind);
  /// Null until it has struck.
  [[nodiscard]] const char* struck() const;

  /// While this is set, operations neither count nor fail.
  std::atomic<bool> suspended{false};

 private:
  const long failing_operation_;
  const bool lasts_;
  const bool on_heap_;
  std::atomic<long> operations_{0};
  std::atomic<int> struck_kind_{-1};
};

}  // namespace sidus::test
