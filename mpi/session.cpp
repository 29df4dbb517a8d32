#include "session.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "base/diagnostics.hpp"
#include "machine/topology.hpp"

namespace sidus::detail {
namespace {

struct open_cluster {
  progress_source* cluster;
  const engine* runtime;
};

struct session {
  std::mutex lock;
  bool joined = false;
  std::vector<open_cluster> open;
};

/// Never destroyed, since it is needed at exit.
session& current() {
  static session& only = *new session;
  return only;
}

/// Under `mpi_lock`.
int pauses = 0;
thread_local int own_pauses = 0;

bool is_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

progress_source* newest_open() {
  const std::lock_guard held(current().lock);
  return current().open.empty() ? nullptr : current().open.back().cluster;
}

/// MPI_Finalize deletes the attributes of MPI_COMM_SELF before it does anything else.
int on_finalize(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*extra*/) {
  while (progress_source* cluster = newest_open()) cluster->close();
  return MPI_SUCCESS;
}

void finalize_at_exit(int status, void* /*unused*/) {
  // A rank that gives up in the middle of its work must not wait for the others: the launcher ends them.
  const bool gave_up = newest_open() != nullptr && (status != 0 || this_thread.inside_runtime);
  if (gave_up || is_finalized()) return;
  if (status != 0) {
    // If all ranks are failing, finalising lets each say why before the launcher ends the rest. If only this
    // one is, finalising never returns.
    std::fflush(nullptr);
    std::thread([status] {
      std::this_thread::sleep_for(std::chrono::seconds(3));
      std::_Exit(status);
    }).detach();
  }
  MPI_Finalize();
}

void join_once() {
  int started = 0;
  int level = 0;
  MPI_Initialized(&started);
  if (started == 0) {
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
    on_exit(finalize_at_exit, nullptr);  // MPI starts only once, and the program may make another cluster.
  }
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  MPI_Comm_free_keyval(&key);

  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  set_reported_rank(rank);
  MPI_Query_thread(&level);
  if (level == MPI_THREAD_SINGLE && rank == 0) {
    warn(
        "MPI was started with MPI_THREAD_SINGLE, so messages move only inside Sidus calls; ask "
        "MPI_Init_thread for MPI_THREAD_MULTIPLE or MPI_THREAD_SERIALIZED");
  }
}

}  // namespace

thread_support join_mpi(const engine& runtime) {
  if (is_finalized()) throw error("cannot create a cluster: MPI has been finalised");
  const std::lock_guard held(current().lock);
  int started = 0;
  int level = MPI_THREAD_MULTIPLE;
  int is_main = 1;
  MPI_Initialized(&started);
  if (started != 0) MPI_Query_thread(&level);
  if (level < MPI_THREAD_SERIALIZED) MPI_Is_thread_main(&is_main);
  if (is_main == 0)
    throw error("at this MPI thread level, only the thread that started MPI may create a cluster");

  // A wait polls only its own runtime's clusters, and at this level nobody else may poll the rest.
  if (level < MPI_THREAD_SERIALIZED && !current().open.empty() && current().open.back().runtime != &runtime) {
    throw error("at this MPI thread level, all open clusters must belong to one runtime");
  }

  if (!std::exchange(current().joined, true)) join_once();
  MPI_Query_thread(&level);
  if (level == MPI_THREAD_MULTIPLE) return thread_support::multiple;
  return level == MPI_THREAD_SERIALIZED ? thread_support::serialized : thread_support::funneled;
}

spin_lock& mpi_lock() {
  alignas(cache_line) static spin_lock lock;
  return lock;
}

std::unique_lock<spin_lock> enter_mpi() {
  for (;; std::this_thread::sleep_for(microseconds(50))) {
    std::unique_lock held(mpi_lock());
    if (pauses == 0) return held;
  }
}

bool is_paused() { return pauses != 0; }

bool is_paused_by_this_thread() { return own_pauses != 0; }

bool is_known_not_to_take_cuda() {
  const auto query = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support"));
  const auto held = enter_mpi();
  return query != nullptr && query() == 0;
}

std::uint64_t process_identity() {
  static const std::uint64_t identity = [] {
    std::random_device random;
    return (std::uint64_t{random()} << 32 | random()) ^ static_cast<std::uint64_t>(getpid());
  }();
  return identity;
}

const char* confinement_remedy() {
  static const char* const remedy = []() -> const char* {
    const machine_view machine = look_at_machine();
    if (machine.cores.size() != 1) return nullptr;
    const bool has_spare_cores = machine.host_cores > machine.share.ranks;
    if (std::getenv("OMPI_COMM_WORLD_LOCAL_RANK") != nullptr)
      return has_spare_cores ? "mpirun --bind-to none" : nullptr;
    if (std::getenv("MPI_LOCALRANKID") != nullptr) return has_spare_cores ? "mpiexec -bind-to none" : nullptr;
    // Slurm hides the cores that the job did not ask for.
    const long cores = sysconf(_SC_NPROCESSORS_ONLN) / static_cast<long>(machine.cores.front().size());
    return std::getenv("SLURM_LOCALID") != nullptr && cores > machine.share.ranks ? "srun --cpus-per-task=N"
                                                                                  : nullptr;
  }();
  return remedy;
}

void close_before_finalize(progress_source& cluster, const engine& runtime) {
  const std::lock_guard held(current().lock);
  current().open.push_back({&cluster, &runtime});
}

void forget_before_finalize(progress_source& cluster) {
  const std::lock_guard held(current().lock);
  std::erase_if(current().open, [&](const open_cluster& each) { return each.cluster == &cluster; });
}

void abort_job() {
  std::fflush(nullptr);
  const std::lock_guard held(mpi_lock());
  MPI_Abort(MPI_COMM_WORLD, 1);
  std::abort();
}

}  // namespace sidus::detail

namespace sidus::mpi {

scoped_pause::scoped_pause() {
  const std::lock_guard held(detail::mpi_lock());
  ++detail::pauses;
  ++detail::own_pauses;
}

scoped_pause::~scoped_pause() {
  const std::lock_guard held(detail::mpi_lock());
  --detail::pauses;
  --detail::own_pauses;
}

}  // namespace sidus::mpi
