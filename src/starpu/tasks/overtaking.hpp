#pragma once

// Lets a task without sequential consistency run before earlier ones on its handles, where no single job can
// lend it those (turns.hpp), and the earlier ones may be waiting for it.
//
// Ordered tasks take no lock on their handles, so the only proof that none of them is running is the graph.
// The search starts from the nodes that may be waiting for the outside: jobs at a barrier, held acquires,
// open transfers, CPU kernels that have been running for a while, and tasks that a context keeps while
// nothing ends. It ends them in thought, and with them every node that has no other unfinished predecessor.
// If that reaches the node that asks for a task's turn, everything before that node is standing still. Those
// of them that use the task's handles are then held until the task has run.
//
// A switch of views is passed only if the task's handle is on the side that has the value now. The node that
// closes a reduction is passed once the contributions that have finished are folded into the handle.
//
// Tasks pay two stores for this. While a request waits, the watchdog searches whenever the oldest request has
// not changed since its last look.

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {

/// What a CPU worker is running. Its thread sets these with release, and clears them before the nodes end.
struct alignas(cache_line) kernel_in_progress {
  std::atomic<node*> task{nullptr};
  /// The node that holds the turn of the task's loose handles.
  std::atomic<node*> turn{nullptr};
};
[[nodiscard]] kernel_in_progress& kernel_on(int worker);

/// A request for a turn has to wait.
void watch_for_overtaking();

/// Whether no task is ready, running or able to overtake. The caller may block.
[[nodiscard]] bool is_nothing_ready(engine& runtime);

}  // namespace sidus::detail::capi
