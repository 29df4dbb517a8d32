#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "cluster/cluster_state.hpp"
#include "cluster/deadlock.hpp"
#include "transport/device_context.hpp"

namespace sidus::detail {

/// One rank of a cluster that runs over MPI, whether or not its ranks start and close together.
class SIDUS_INTERNAL mpi_endpoint : public cluster_state {
 public:
  ~mpi_endpoint() override;

  /// Over any communicator. Messages keep moving meanwhile.
  void barrier(MPI_Comm ranks, std::source_location where);
  /// Whether the calling thread is inside a poll, as in the callback of a transfer, where no message can
  /// move.
  [[nodiscard]] static bool is_polling();
  /// Failures that the program has not heard of draw a warning, and will not end it.
  void forgive_failures();

 protected:
  /// Throws `error` if this thread may not create a cluster, or not over that communicator.
  mpi_endpoint(const std::shared_ptr<engine>& runtime, MPI_Comm ranks, port_client* client);

  bool poll() noexcept override;

  /// Starts a non-blocking collective, and polls until `ends(is_over)` says so. Both are called under
  /// `mpi_lock`. Returns whether the collective is over.
  template <class Start, class Ends>
  bool run_collective(Start start, Ends ends);

  /// False if it is closed, or must stay as it is: in a forked child, and when a body has called `exit`. Ends
  /// the process if this thread may not close it.
  [[nodiscard]] bool may_close();
  /// Comes last, when nothing is open.
  void finish_closing(const std::set<std::string>& reported = {});
  void keep_for_ever();

  /// Under `mpi_lock`.
  watched_cluster watch_;
};

template <class Start, class Ends>
bool mpi_endpoint::run_collective(Start start, Ends ends) {
  const recorder::waiting traced(runtime_->trace(), true);
  // A rank that has not got here yet may need us to take its messages first.
  std::optional<transport::activity> listening;
  if (port_.has_carrier()) listening.emplace(port_.carrier());
  const stall_reporter reporter(runtime_->stalls(), [this](stall_report& report) {
    if (!runtime_->threads().all_finished()) return;
    report.note(
        "this rank waits for the others to make the same call; one of them is elsewhere, busy or stalled");
  });
  MPI_Request request = MPI_REQUEST_NULL;
  bool started = false;
  int over = 0;
  try {
    runtime_->waits().until(
        [&] {
          const std::lock_guard held(mpi_lock());
          if (is_paused()) return false;
          with_context_of(*runtime_, context_for_mpi(*runtime_), [&] {
            if (!std::exchange(started, true)) start(&request);
            MPI_Test(&request, &over, MPI_STATUS_IGNORE);
          });
          return ends(over != 0);
        },
        wait_style::polling);
  } catch (...) {
    note_job_is_lost();  // The wait was interrupted, and MPI cannot take a collective back.
    throw;
  }
  return over != 0;
}

}  // namespace sidus::detail
