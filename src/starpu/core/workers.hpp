#pragma once

// Which worker the calling thread is.

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {

struct work;

struct calling_context {
  /// The task whose kernel or callback is running, and its node's closure. A light task has only the latter.
  starpu_task* task = nullptr;
  work* closure = nullptr;
  /// Which of its device's workers the thread is.
  unsigned stream_index = 0;
  /// A device's thread is working in host memory.
  bool on_host = false;
};

extern constinit thread_local calling_context calling;

/// Makes a task the one that starpu_task_get_current gives on this thread, for a scope.
class as_current {
 public:
  explicit as_current(starpu_task* task)
      : task_before_(std::exchange(calling.task, task)),
        work_before_(std::exchange(calling.closure, nullptr)) {}
  ~as_current() {
    calling.task = task_before_;
    calling.closure = work_before_;
  }
  as_current(const as_current&) = delete;
  as_current& operator=(const as_current&) = delete;

 private:
  starpu_task* task_before_;
  work* work_before_;
};

/// Makes a device's thread the worker that has this stream, for a scope. Null means the host's memory.
class on_stream {
 public:
  explicit on_stream(stream* line);
  ~on_stream() {
    calling.stream_index = stream_before_;
    calling.on_host = on_host_before_;
  }
  on_stream(const on_stream&) = delete;
  on_stream& operator=(const on_stream&) = delete;

 private:
  unsigned stream_before_ = calling.stream_index;
  bool on_host_before_ = calling.on_host;
};

void list_workers(session& fresh);

/// Those of the running session, or else of the last one. Then their pointers must not be followed.
[[nodiscard]] std::span<const worker_entry> known_workers();

[[nodiscard]] inline const worker_set& cpu_workers_of(const session& now) {
  return now.of_kind[static_cast<std::size_t>(processor::cpu)];
}
/// In ascending order.
[[nodiscard]] std::vector<int> ids_in(const worker_set& workers);
[[nodiscard]] worker_set set_of(std::span<const int> workers);
/// The set is not empty.
[[nodiscard]] std::size_t first_in(const worker_set& workers);

/// The engine has one worker for each device, and numbers the CPU workers first.
[[nodiscard]] worker_index engine_index_of(int worker);
/// The first id of the workers that one of the engine's stands for, and the id after their last.
[[nodiscard]] std::pair<int, int> workers_of_engine(worker_index index);

/// As `run_on_worker`, but no wait covers it, not even that of starpu_shutdown.
void run_uncounted_on_worker(int id, std::function<void()> function, int priority);

/// Gives a linked node that may run on a device its streams.
inline void set_streams(node& linked, const node::device_notes& streams) {
  if (!linked.has_device_body()) return;
  node::device_notes notes = linked.notes();
  notes.streams = streams.streams;
  linked.set_notes(notes);
}

}  // namespace sidus::detail::capi
