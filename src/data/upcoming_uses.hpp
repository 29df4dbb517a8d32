#pragma once

// The known future of a handle: the submitted tasks that may want it on a device.

#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "base/sync.hpp"
#include "graph/node.hpp"

namespace sidus::detail {

/// A device takes tasks by falling priority and then in the order of submission, so this predicts their
/// order.
struct turn {
  int priority = 0;
  std::uint64_t sequence = 0;

  [[nodiscard]] static turn of(node& task) { return {task.priority, task.notes().sequence}; }
  /// Sooner.
  bool operator<(const turn& other) const {
    return std::tie(other.priority, sequence) < std::tie(priority, other.sequence);
  }
};

/// Thread-safe.
class SIDUS_INTERNAL upcoming_uses {
 public:
  void add(task_ref task, turn when, bool writes, std::uint8_t processors);
  /// The program has said that it has no more use for the value, beyond those so far.
  void close();

  struct outlook {
    std::optional<turn> next;
    bool closed;
    /// The kinds that can run that task.
    std::uint8_t processors;
  };
  [[nodiscard]] outlook look();

 private:
  struct entry {
    task_ref task;
    turn when;
    bool writes;
    std::uint8_t processors;
  };

  spin_lock lock_;
  bool closed_ = false;
  /// Those before it have started.
  std::size_t first_ = 0;
  std::vector<entry> entries_;
};

}  // namespace sidus::detail
