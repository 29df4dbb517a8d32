#pragma once

// What happens to the process as a whole: `fork`, `exit` in a body, and the limit on the size of files.

#include <cstdint>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

/// How many calls of `fork` lie between the process that loaded Sidus and this one. Whatever was made at
/// another depth belongs to an ancestor, and its threads are not here.
[[nodiscard]] SIDUS_INTERNAL std::uint32_t fork_depth();

/// While one lives on a thread of ours, a call of `exit` on that thread is noticed before any exit handler or
/// static destructor runs.
class exit_detector {
 public:
  exit_detector();
  ~exit_detector();
  exit_detector(const exit_detector&) = delete;
  exit_detector& operator=(const exit_detector&) = delete;
};

/// Sets the function that is called at that moment.
void on_exit_in_body(void (*react)());

/// Whether the calling thread is inside `exit`, which a body, a callback or a thread that a body started has
/// called. That body never ends, so nothing may wait for it. It costs a system call.
[[nodiscard]] SIDUS_INTERNAL bool is_exiting_from_body();

/// For a call that must wait and may not. If one of our threads has called `exit`, and this is one of its
/// handlers, the rest of that handler is skipped, and the process goes on to end with its status. Otherwise
/// this returns.
SIDUS_INTERNAL void skip_exit_handler_in_body();

/// For a thread that is about to abort. If a body on another has called `exit`, the trouble may come of that,
/// and this sleeps until the process has ended with the body's status.
void give_way_to_exit_in_body();

/// Whether a body started the calling thread, and if so on which CPU worker; -1 otherwise. A thread inherits
/// its name, so one that has been renamed is not recognised.
[[nodiscard]] int worker_that_started_this_thread();

/// Whether a file may grow to this size under `ulimit -f`. A write beyond it raises a signal that ends the
/// process, so ask first and report `EFBIG`.
[[nodiscard]] SIDUS_INTERNAL bool is_allowed_file_size(std::uint64_t bytes);

}  // namespace sidus::detail
