#pragma once

#include <exception>
#include <stdexcept>
#include <string>

#include <sidus/detail/export.hpp>

namespace sidus {

/// Everything that Sidus throws. For a task or a handle, the text names the caller's source line and labels.
class SIDUS_API error : public std::runtime_error {
 public:
  explicit error(const std::string& message);
};

/// Thrown at submission when none of a task's bodies has a worker. The runtime stays usable.
class SIDUS_API no_worker_error : public error {
 public:
  using error::error;
};

/// Thrown by a wait when a task or a transfer failed, or was skipped because one of its inputs had failed.
class SIDUS_API task_error : public error {
 public:
  task_error(const std::string& message, std::exception_ptr cause);

  /// What the body threw. Null when the failure came from another rank or from the runtime.
  [[nodiscard]] std::exception_ptr cause() const noexcept { return cause_; }
  /// Whether the program's own `cancel()` is the reason, on this rank or another.
  [[nodiscard]] bool cancelled() const noexcept;

 private:
  std::exception_ptr cause_;
};

}  // namespace sidus
