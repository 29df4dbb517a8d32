#pragma once

// The counts behind `runtime_counters`, which are kept whether or not there is a trace.

#include <atomic>
#include <cstdint>

#include "graph/node.hpp"

namespace sidus::detail {

/// Whether a node counts as one of the program's tasks. A C program's sends and receives do not.
[[nodiscard]] inline bool is_programs_task(const node& task) {
  return task.is_users() && !task.is(node_kind::transfer);
}

/// One thread at a time adds to it, and any may read it.
class tally {
 public:
  void add(std::uint64_t amount = 1) {
    count_.store(count_.load(std::memory_order_relaxed) + amount, std::memory_order_release);
  }
  [[nodiscard]] std::uint64_t read() const { return count_.load(std::memory_order_acquire); }

 private:
  std::atomic<std::uint64_t> count_{0};
};

/// The program's tasks that one thread has handled. Reading the fields from last to first, no part exceeds
/// its whole.
struct task_tally {
  void count_finished(const node& task) {
    finished.add();
    if (task.failed) failed.add();
    if (task.place != memory_id::host) on_devices.add();
  }

  tally submitted;
  tally finished;
  tally failed;
  tally on_devices;
};

struct message_tally {
  void count(std::uint64_t size) {
    messages.add();
    bytes.add(size);
  }

  tally messages;
  tally bytes;
};

/// Written under the lock around MPI.
struct message_tallies {
  message_tally sent;
  message_tally received;
};

}  // namespace sidus::detail
