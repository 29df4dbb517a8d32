#pragma once

#include <cstdint>

#include <sidus/task.hpp>

#include "sched/thread_registry.hpp"

namespace sidus::detail {

/// The hook through which a recording takes a thread's tasks, in place of the graph.
class submission_capture {
 public:
  [[nodiscard]] virtual task take(const submission& wanted) = 0;

 protected:
  ~submission_capture() = default;
};

/// Stands for the runtime in the `task` that such a submission returns.
inline constexpr std::uint64_t recorded_task_serial = ~std::uint64_t{0};

/// Null unless the thread is recording. A callback that happens to run on it is no part of that.
[[nodiscard]] inline submission_capture* capture_of(const thread_state& me) {
  return me.capture != nullptr && !this_thread.inside_runtime ? me.capture : nullptr;
}

/// Throws `error` for a call that a recording cannot keep.
[[noreturn]] SIDUS_INTERNAL void refuse_in_recording(const label& call);
inline void require_not_recording(const thread_state& me, const label& call) {
  if (capture_of(me) != nullptr) [[unlikely]]
    refuse_in_recording(call);
}
/// Throws `error` for a task that a recording has returned.
SIDUS_INTERNAL void require_not_recorded(const task& submitted, const label& call);

}  // namespace sidus::detail
