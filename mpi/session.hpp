#pragma once

// MPI's lifetime in this process.

#include <cstdint>
#include <mutex>
#include <string_view>

#include <sidus/mpi/cluster.hpp>

#include "base/sync.hpp"
#include "sched/progress.hpp"

namespace sidus::detail {

enum class thread_support : std::uint8_t {
  /// Only the thread that started MPI may call it.
  funneled,
  /// Any thread may, but the application's calls must not overlap ours.
  serialized,
  multiple,
};

/// Starts MPI unless the program has. Throws `error` if it has been finalised, or this thread or this
/// runtime may not use it.
[[nodiscard]] thread_support join_mpi(const engine& runtime);

/// Held around every MPI call that may overlap another of ours, whichever cluster or runtime makes it.
[[nodiscard]] spin_lock& mpi_lock();

/// Takes that lock, once no `scoped_pause` lives.
[[nodiscard]] std::unique_lock<spin_lock> enter_mpi();

/// Whether a `scoped_pause` lives. The caller holds `mpi_lock`.
[[nodiscard]] bool is_paused();
[[nodiscard]] bool is_paused_by_this_thread();

/// An MPI that cannot be asked is taken at the user's word.
[[nodiscard]] bool is_known_not_to_take_cuda();

/// Tells this process from every other.
[[nodiscard]] std::uint64_t process_identity();

/// If the launcher has confined this process to one core of a larger machine, the flag that mends it;
/// otherwise null.
[[nodiscard]] const char* confinement_remedy();

/// Sources that are still listed when MPI is finalised are closed first, newest first.
void close_before_finalize(progress_source& cluster, const engine& runtime);
void forget_before_finalize(progress_source& cluster);

[[noreturn]] void abort_job();

}  // namespace sidus::detail
