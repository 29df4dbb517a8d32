#pragma once

// The threads that wait for the disk, so that no worker does. They start when there is work and end when
// there is none. All the runtimes of a process share them.

#include <functional>
#include <memory>

#include "runtime/engine.hpp"

namespace sidus::detail::checkpoint {

/// Runs a job, which must not throw. Until it is over the runtime counts as busy, so a slow disk is taken for
/// neither a stall nor a deadlock. If the system refuses a thread, the job runs on the caller's.
void run_on_io_thread(std::shared_ptr<engine> runtime, std::function<void()> job);

}  // namespace sidus::detail::checkpoint
