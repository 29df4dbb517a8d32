#include "cluster/mpi_endpoint.hpp"

#include "base/diagnostics.hpp"
#include "base/process.hpp"

namespace sidus::detail {
namespace {

constinit thread_local bool this_thread_polls = false;

}  // namespace

mpi_endpoint::mpi_endpoint(const std::shared_ptr<engine>& runtime, MPI_Comm ranks, port_client* client)
    : cluster_state(runtime, join_mpi(*runtime), client), watch_{*runtime} {
  if (this_thread.inside_runtime) throw error("a body or a callback may not create a cluster");
  if (is_paused_by_this_thread()) throw error("a thread that holds a scoped_pause may not create a cluster");
  const auto held = enter_mpi();
  int between_groups = 0;
  if (ranks != MPI_COMM_NULL) MPI_Comm_test_inter(ranks, &between_groups);
  if (ranks == MPI_COMM_NULL || between_groups != 0)
    throw error("a cluster needs an intra-communicator that this process is in");
  MPI_Comm_rank(ranks, &watch_.rank);
  watch_.world_ranks = world_ranks_of(ranks);
  start_watching(watch_);
}

mpi_endpoint::~mpi_endpoint() {
  if (port_.is_closed()) return;
  const std::lock_guard held(mpi_lock());  // Its constructor has thrown.
  stop_watching(watch_);
}

bool mpi_endpoint::poll() noexcept {
  const scoped_flag polling(this_thread_polls);
  return cluster_state::poll();
}

bool mpi_endpoint::is_polling() { return this_thread_polls; }

void mpi_endpoint::barrier(MPI_Comm ranks, std::source_location where) {
  port_.require_open(where);
  if (!port_.may_call_mpi())
    misuse(where, "at this MPI thread level, only the thread that started MPI may enter a barrier");
  if (is_paused_by_this_thread())
    misuse(where, "this thread holds a scoped_pause, so a barrier would never end");
  run_collective([&](MPI_Request* request) { MPI_Ibarrier(ranks, request); }, [](bool over) { return over; });
  port_.leave_mpi();
}

bool mpi_endpoint::may_close() {
  if (port_.is_closed()) return false;
  if (is_forked_from_mpi() || is_exiting_from_body()) {
    keep_for_ever();
    return false;
  }
  if (this_thread.inside_runtime) fatal("a body or a callback destroyed a cluster");
  if (is_paused_by_this_thread()) fatal("a cluster was destroyed by a thread that holds a scoped_pause");
  if (!port_.may_call_mpi())
    fatal("at this MPI thread level, only the thread that started MPI may destroy a cluster");
  return true;
}

void mpi_endpoint::finish_closing(const std::set<std::string>& reported) {
  {
    const std::lock_guard held(mpi_lock());
    stop_watching(watch_);
  }
  forget_before_finalize(*this);
  shut(reported);
}

void mpi_endpoint::keep_for_ever() {
  struct kept {
    std::shared_ptr<cluster_state> cluster;
    kept* next;
  };
  static constinit std::atomic<kept*> newest{nullptr};  // Reachable, so it is no leak.
  kept* const added = new kept{weak_from_this().lock(), nullptr};
  added->next = newest.exchange(added);
}

void mpi_endpoint::forgive_failures() {
  const failure_ptr unheard = runtime_->failures().unreported();
  if (!unheard) return;
  warn(unheard->message);
  (void)runtime_->failures().take();
}

}  // namespace sidus::detail
