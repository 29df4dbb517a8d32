#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <string>

#include <sidus/mpi/cluster.hpp>

#include "runtime/engine.hpp"

namespace sidus::detail {

/// The program's own MPI requests that tasks may wait for. They are tested whenever the cluster is polled,
/// and so by the threads that its thread level allows. Thread-safe.
class program_requests {
 public:
  /// With `in_background`, any thread may poll.
  program_requests(engine& runtime, bool in_background) : runtime_(runtime), in_background_(in_background) {}

  /// It does not call MPI.
  [[nodiscard]] task add(const label& name, MPI_Request started, MPI_Status* status);
  /// Relaxed: a poll that misses a request is followed by others.
  [[nodiscard]] bool any() const { return count_.load(std::memory_order_relaxed) != 0; }
  /// Returns whether any has ended. The caller does not hold `mpi_lock`.
  bool poll() { return any() && test_some(); }
  /// Fails those that are left. Nobody polls any more.
  void shut();

 private:
  struct watched_request {
    MPI_Request request;
    MPI_Status* status;
    task_ref event;
    /// What MPI has said is wrong with it.
    std::string problem{};
  };

  bool test_some();
  void end(const watched_request& over);

  engine& runtime_;
  const bool in_background_;
  std::atomic<std::size_t> count_{0};
  /// It is taken after `mpi_lock`.
  std::mutex lock_;
  /// They take turns to be tested.
  std::deque<watched_request> open_;
};

}  // namespace sidus::detail
