#pragma once

// MPI's lifetime in this process.

#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include <sidus/mpi/cluster.hpp>

#include "base/sync.hpp"
#include "sched/progress.hpp"

namespace sidus::detail {

/// Learns, as the process ends, whether the other ranks are about to finalise MPI too. The caller holds
/// `mpi_lock`.
class finalize_detector {
 public:
  virtual ~finalize_detector() = default;

  /// Ends the looking. Every rank must then `catch_up` with the greatest number that this has returned.
  [[nodiscard]] virtual std::uint64_t stop() = 0;
  /// Returns whether all ranks have got there, or one never will.
  [[nodiscard]] virtual bool look_before_finalize() = 0;
  /// The rank in MPI_COMM_WORLD that waits in vain for this one, or -1.
  [[nodiscard]] virtual int needed_by() const = 0;
  /// Returns whether so many rounds have ended, and the communicator is freed.
  [[nodiscard]] virtual bool catch_up(std::uint64_t rounds) = 0;
};

enum class thread_support : std::uint8_t {
  /// Only the thread that started MPI may call it.
  funneled,
  /// Any thread may, but the application's calls must not overlap ours.
  serialized,
  multiple,
};

/// Starts MPI, at the thread level that the settings ask for.
SIDUS_INTERNAL void start_mpi(int* argc, char*** argv, const settings& wanted);

/// Starts MPI unless the program has. Throws `error` if it has been finalised, or this thread or this
/// runtime may not use it.
[[nodiscard]] thread_support join_mpi(engine& runtime);

/// Held around every MPI call that may overlap another of ours, whichever cluster or runtime makes it.
[[nodiscard]] SIDUS_INTERNAL spin_lock& mpi_lock();

/// Drops that lock, which the caller holds, for a call of the program's own functions. They may call Sidus
/// and MPI. So no `scoped_pause` begins on another thread meanwhile, and unless MPI takes calls from many
/// threads at once, the other threads are paused.
class call_to_program {
 public:
  call_to_program();
  ~call_to_program();
  call_to_program(const call_to_program&) = delete;
  call_to_program& operator=(const call_to_program&) = delete;
};

/// Takes that lock, once this thread is not paused.
[[nodiscard]] SIDUS_INTERNAL std::unique_lock<spin_lock> enter_mpi();

/// Whether this thread must stay out of MPI, for a `scoped_pause` or a `call_to_program`. The caller holds
/// `mpi_lock`.
[[nodiscard]] SIDUS_INTERNAL bool is_paused();
[[nodiscard]] SIDUS_INTERNAL bool is_paused_by_this_thread();

/// An MPI that cannot be asked is taken at the user's word.
[[nodiscard]] SIDUS_INTERNAL bool is_known_not_to_take_cuda();
SIDUS_INTERNAL void warn_of_lacking_cuda();

/// Tells this process from every other.
[[nodiscard]] SIDUS_INTERNAL std::uint64_t process_identity();

/// If the launcher has confined this process to one core of a larger machine, the flag that mends it;
/// otherwise null.
[[nodiscard]] SIDUS_INTERNAL const char* confinement_remedy();
SIDUS_INTERNAL void warn_of_confinement();

/// Sources that are still listed when MPI is finalised are closed first, newest first.
SIDUS_INTERNAL void close_before_finalize(progress_source& cluster, const engine& runtime);
void forget_before_finalize(progress_source& cluster);

/// Whether this process is a child, by `fork`, of the one that joined MPI. It must leave MPI alone.
[[nodiscard]] bool is_forked_from_mpi();

/// Each rank of the communicator's group in MPI_COMM_WORLD, or MPI_UNDEFINED. The caller holds `mpi_lock`,
/// or is inside an MPI call of the program's.
[[nodiscard]] SIDUS_INTERNAL std::vector<int> world_ranks_of(MPI_Comm ranks);

/// True for the first caller, if MPI will be finalised at exit.
[[nodiscard]] bool claim_exit_detector();
/// Before it finalises MPI, the process waits with this for the other ranks, and so learns if they need it.
void set_exit_detector(std::unique_ptr<finalize_detector> detector);

/// This rank has left others waiting for it for ever. The program may still say why and choose its status,
/// but the process will end without finalising MPI, which makes the launcher end the job.
void note_job_is_lost();
[[nodiscard]] bool is_job_lost();

/// Says that an exception is unwinding this rank, with this `consequence`, and what it may be.
void explain_unwinding(std::string_view consequence);
/// With the status that the process is exiting with, or else 1.
[[noreturn]] void abort_job();
[[noreturn]] void abort_job_under_lock();

}  // namespace sidus::detail
