// Starting and stopping the MPI layer, its waits, its ranks and its counts.

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "distribution.hpp"
#include "host_neighbours.hpp"

namespace sidus::detail::capi {

namespace {

// What the shutdown owes. The core may have stopped before it.
bool is_shutdown_due = false;
bool finalizes_mpi = false;
bool stops_core = false;

std::atomic<int> coop_sends{0};
std::atomic<int> communication_tag{42};

void stop_layer();

int start_layer(int* argc, char*** argv, bool may_start_mpi, MPI_Comm initial,
                const char* function = __builtin_FUNCTION()) {
  require_may_block(function);
  session& core = current(function);
  if (running_layer != nullptr) refuse(function, "the MPI layer is started already");
  int started = 0;
  MPI_Initialized(&started);
  if (started == 0) {
    if (!may_start_mpi) refuse(function, "MPI is not initialised, and initialize_mpi is 0");
    start_mpi(argc, argv, core.runtime->configured());
    finalizes_mpi = true;
  }
  running_layer = guarded([&] { return new layer(core.runtime, initial); }, function);
  guarded([&] { share_host_with_neighbours(*core.runtime); }, function);
  if (running_layer->evicts) {
    core.runtime->admissions().shedders().add(
        running_layer, [](std::size_t missing_bytes, bool at_submission) {
          // A task that is starved already cannot wait for the readers of a copy, which may come after it.
          return evict_copies(*running_layer, missing_bytes, !at_submission);
        });
  }
  core.before_shutdown = [] {
    stops_core = false;
    stop_layer();
  };
  is_shutdown_due = true;
  return 0;
}

void report_bytes(const layer& ending) {
  if (ending.bytes_spared)
    warn(located_on_rank(fmt::format("the cache spared sending {} bytes", *ending.bytes_spared)));
  if (!is_counting_asked_for()) return;
  for (std::size_t peer = 0; peer != ending.bytes_sent.size(); ++peer) {
    if (const std::size_t bytes = ending.bytes_sent[peer]; bytes != 0)
      warn(located_on_rank(fmt::format("sent {} bytes to rank {}", bytes, peer)));
  }
}

void stop_layer() {
  if (running_layer == nullptr) return;
  layer& ending = *running_layer;
  if (!ending.cluster->messages().is_closed()) {
    settle_all(ending, "starpu_mpi_shutdown");
    close_distributions(ending);
  }
  for (const c_cluster* each : {ending.cluster.get(), ending.outer_cluster.get()}) {
    if (each == nullptr) continue;
    const bool was_sound = !ending.runtime.failures().unreported();
    each->endpoint().close();
    // A message that nobody asked for has spoiled no result.
    if (was_sound) each->endpoint().forgive_failures();
  }
  if (!is_switched_on("STARPU_SILENT")) report_bytes(ending);
  if (ending.evicts) ending.runtime.admissions().shedders().remove(&ending);
  forget_distributions(ending);
  delete std::exchange(running_layer, nullptr);
  std::destroy_at(&registered());
  std::construct_at(&registered());
}

const communicator* known_communicator(MPI_Comm ranks) {
  return running_layer != nullptr ? running_layer->communicators.find(ranks) : nullptr;
}

}  // namespace

SIDUS_BEGIN_C_API

int starpu_mpi_init_conf(int* argc, char*** argv, int initialize_mpi, MPI_Comm comm, starpu_conf* conf) {
  if (const int problem = starpu_init(conf); problem != 0) return problem;
  stops_core = true;
  return start_layer(argc, argv, initialize_mpi != 0, comm);
}

int starpu_mpi_init_comm(int* argc, char*** argv, int initialize_mpi, MPI_Comm comm) {
  return start_layer(argc, argv, initialize_mpi != 0, comm);
}

int starpu_mpi_init(int* argc, char*** argv, int initialize_mpi) {
  return start_layer(argc, argv, initialize_mpi != 0, MPI_COMM_WORLD);
}

int starpu_mpi_initialize() { return start_layer(nullptr, nullptr, false, MPI_COMM_WORLD); }

int starpu_mpi_initialize_extended(int* rank, int* world_size) {
  start_layer(nullptr, nullptr, true, MPI_COMM_WORLD);
  *rank = starpu_mpi_world_rank();
  *world_size = starpu_mpi_world_size();
  return 0;
}

int starpu_mpi_shutdown() {
  require_may_block();
  if (!std::exchange(is_shutdown_due, false)) refuse(__func__, "call starpu_mpi_init first");
  stop_layer();
  if (std::exchange(stops_core, false)) starpu_shutdown();
  if (std::exchange(finalizes_mpi, false)) MPI_Finalize();
  return 0;
}

int starpu_mpi_shutdown_comm(MPI_Comm /*comm*/) { return starpu_mpi_shutdown(); }

int starpu_mpi_comm_register(MPI_Comm comm) {
  (void)current_layer().communicators.at(comm, __func__);
  return 0;
}

int starpu_mpi_comm_size(MPI_Comm comm, int* size) {
  const communicator* known = known_communicator(comm);
  if (known == nullptr) return MPI_Comm_size(comm, size);
  *size = known->local_size;
  return 0;
}

int starpu_mpi_comm_rank(MPI_Comm comm, int* rank) {
  const communicator* known = known_communicator(comm);
  if (known == nullptr) return MPI_Comm_rank(comm, rank);
  *rank = known->rank;
  return 0;
}

int starpu_mpi_world_size() {
  int size = 0;
  starpu_mpi_comm_size(MPI_COMM_WORLD, &size);
  return size;
}

int starpu_mpi_world_rank() {
  int rank = 0;
  starpu_mpi_comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

int starpu_mpi_barrier(MPI_Comm comm) {
  require_may_wait_for_ranks();
  layer& now = current_layer();
  const watched_wait watched(now.runtime.stalls(), __func__, nowhere);
  guarded([&] { now.cluster->endpoint().barrier(comm, nowhere); });
  now.leave_mpi();
  return 0;
}

int starpu_mpi_wait_for_all(MPI_Comm /*comm*/) {
  require_may_block();
  layer& now = current_layer();
  require_may_wait_for_ranks();
  settle_all(now, __func__);
  now.runtime.waits().for_all();
  now.leave_mpi();
  return 0;
}

void starpu_mpi_comm_stats_retrieve(size_t* bytes) { std::ranges::copy(current_layer().bytes_sent, bytes); }

void starpu_mpi_comm_amounts_retrieve(size_t* bytes) { starpu_mpi_comm_stats_retrieve(bytes); }

void starpu_mpi_comm_stats_enable() {
  if (running_layer != nullptr) running_layer->counts_bytes = true;
}

void starpu_mpi_comm_stats_disable() {
  if (running_layer != nullptr) running_layer->counts_bytes = false;
}

int starpu_mpi_get_thread_cpuid() { return -1; }

void starpu_mpi_coop_sends_set_use(int use) { coop_sends = use; }

int starpu_mpi_coop_sends_get_use() { return coop_sends; }

void starpu_mpi_coop_sends_data_handle_nb_sends(starpu_data_handle_t /*handle*/, int /*count*/) {}

void starpu_mpi_set_communication_tag(int tag) { communication_tag = tag; }

int starpu_mpi_get_communication_tag() { return communication_tag; }

SIDUS_END_C_API

}  // namespace sidus::detail::capi
