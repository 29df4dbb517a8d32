#pragma once

#include <atomic>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <sidus/error.hpp>

#include "graph/node.hpp"

namespace sidus::detail {

/// One thing that went wrong. The values and the tasks that it spoils all share it.
struct failure {
  failure(std::string text, std::exception_ptr thrown) : message(std::move(text)), cause{std::move(thrown)} {}

  /// The exception for the program, which thereby knows of the failure.
  [[nodiscard]] task_error report();

  [[nodiscard]] bool is_cancellation() const;

  const std::string message;
  const std::exception_ptr cause;
  /// Set if all that is wrong is that this handle has no value.
  const void* absent_from = nullptr;
  /// The tasks that it strikes are being dropped on purpose.
  bool abandons = false;
  std::atomic<bool> reported{false};
  /// Whether the log has it among those since the last wait for everything. Under the log's lock.
  bool recent = false;
};
using failure_ptr = std::shared_ptr<failure>;

/// Keeps the first failure, but lets no cancellation hide a real one. Either may be null.
void keep_gravest(failure_ptr& kept, const failure_ptr& later);

/// Remembers failures until the program has heard of them. Thread-safe.
class failure_log {
 public:
  [[nodiscard]] failure_ptr add(std::string message, std::exception_ptr cause = nullptr);
  /// The failure of a task that `cause` or, without one, `reason` brought down.
  [[nodiscard]] failure_ptr add_for(node& task, const std::exception_ptr& cause);
  [[nodiscard]] failure_ptr add_for(node& task, std::string_view reason);

  /// Notes that a task failed or was skipped.
  void blame(task_ref task, const failure_ptr& why);
  [[nodiscard]] failure_ptr failure_of(task_ref task);

  /// Gives a cluster its own memory of the first failure, which other waits leave alone.
  void add_listener(const void* listener);
  void remove_listener(const void* listener);

  /// The first failure that struck since the last call, or since the listener's last. The caller reports it
  /// for all of them.
  [[nodiscard]] failure_ptr take(const void* listener = nullptr);
  /// A cancellation is no news to the program.
  [[nodiscard]] failure_ptr unreported();

 private:
  void note(const failure_ptr& struck);

  std::mutex lock_;
  std::vector<failure_ptr> recent_;
  std::map<const void*, failure_ptr> listeners_;
  std::map<task_ref, failure_ptr> tasks_;
};

}  // namespace sidus::detail
