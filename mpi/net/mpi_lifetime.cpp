#include "net/mpi_lifetime.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "base/diagnostics.hpp"
#include "base/process.hpp"
#include "base/runtime_thread.hpp"
#include "machine/topology.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

struct open_cluster {
  progress_source* cluster;
  const engine* runtime;
};

struct session {
  std::mutex lock;
  bool joined = false;
  bool lacks_exit_detector = false;
  /// Those of the runtime that joined MPI.
  clock::duration stall_timeout{};
  bool aborts_on_stall = false;
  std::vector<open_cluster> open;
  std::unique_ptr<finalize_detector> detector;
};

/// The `fork_depth` at which MPI was joined, or -1.
constinit std::atomic<std::int64_t> joined_at_depth{-1};
constinit std::atomic<bool> job_is_lost{false};
constinit std::atomic<int> exit_status{0};

/// Never destroyed, since it is needed at exit.
session& current() {
  static session& only = *new session;
  return only;
}

/// Under `mpi_lock`.
int pauses = 0;
thread_local int own_pauses = 0;
int calls_to_program = 0;
thread_local int own_calls_to_program = 0;
/// Whether MPI takes calls from only one thread at a time.
constinit std::atomic<bool> takes_one_caller{false};

/// Threads that are both in the program must not wait for each other.
bool waits_for_program() { return calls_to_program != 0 && own_calls_to_program == 0; }

template <class Condition>
std::unique_lock<spin_lock> lock_mpi_unless(Condition must_wait) {
  for (;; std::this_thread::sleep_for(microseconds(50))) {
    std::unique_lock held(mpi_lock());
    if (!must_wait()) return held;
  }
}

bool is_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

progress_source* newest_open() {
  const std::lock_guard held(current().lock);
  return current().open.empty() ? nullptr : current().open.back().cluster;
}

/// Returns once every rank is about to finalise MPI, or one never will.
void wait_for_other_ranks() {
  constexpr microseconds longest_nap{5000};
  std::unique_lock listing(current().lock);
  std::unique_ptr<finalize_detector> detector = std::move(current().detector);
  listing.unlock();
  if (!detector) return;
  std::unique_lock held(mpi_lock());
  (void)detector->stop();
  // The others may be blocked in an MPI call of the program's own, where they cannot be seen.
  bool may_report = exit_status != 0 && current().stall_timeout != clock::duration::zero();
  const clock::time_point began = clock::now();
  for (microseconds nap{10}; !detector->look_before_finalize(); nap = std::min(nap + nap / 8, longest_nap)) {
    held.unlock();
    if (may_report && clock::now() - began > current().stall_timeout) {
      may_report = false;
      warn(located_on_rank(fmt::format(
          "exiting with status {}, and waiting for the other ranks to end too; {}", exit_status.load(),
          current().aborts_on_stall ? "the job ends, since on_stall is abort"
                                    : "SIDUS_ON_STALL=abort would end the job here")));
      if (current().aborts_on_stall) abort_job();
    }
    std::this_thread::sleep_for(nap);
    held.lock();
  }
  if (detector->needed_by() >= 0) {
    warn(located_on_rank(fmt::format("the program is ending here while rank {} waits for it, so the job ends",
                                     detector->needed_by())));
    note_job_is_lost();
  } else {
    (void)detector->catch_up(0);
  }
  detector.reset();
}

void prepare_to_finalize() {
  while (progress_source* cluster = newest_open()) cluster->close();
  if (!is_job_lost()) wait_for_other_ranks();
}

/// MPI_Finalize deletes the attributes of MPI_COMM_SELF before it does anything else.
int on_finalize(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*extra*/) {
  prepare_to_finalize();
  if (is_job_lost()) abort_job();
  return MPI_SUCCESS;
}

/// A launcher ends the job when a rank exits without finalising. Finalising waits for every rank, so each can
/// finish its output, whatever status they all end with.
void finalize_at_exit(int status, void* /*unused*/) {
  if (is_forked_from_mpi() || is_finalized()) return;
  exit_status = status;
  const bool in_body = this_thread.inside_runtime || is_exiting_from_body();
  // A rank that gives up in the middle of its work must not wait for the others.
  if (newest_open() != nullptr ? status != 0 || in_body : status != 0 && in_body) return note_job_is_lost();
  std::fflush(nullptr);
  prepare_to_finalize();
  if (!is_job_lost()) {
    MPI_Finalize();
  } else if (status == 0) {
    // Another rank may be leaving too, with a status that says more.
    std::this_thread::sleep_for(std::chrono::seconds(1));
    abort_job();
  }
}

void join_once(engine& runtime) {
  const settings& wanted = runtime.configured();
  int started = 0;
  int level = 0;
  MPI_Initialized(&started);
  joined_at_depth = fork_depth();
  if (started == 0) {
    start_mpi(nullptr, nullptr, wanted);
    on_exit(finalize_at_exit, nullptr);  // MPI starts only once, and the program may make another cluster.
    current().lacks_exit_detector = true;
    current().stall_timeout = runtime.stalls().timeout();
    current().aborts_on_stall = wanted.on_stall == "abort";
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

void start_mpi(int* argc, char*** argv, const settings& wanted) {
  const std::string name = wanted.mpi_thread_level.value_or("multiple");
  const int level = name == "funneled"     ? MPI_THREAD_FUNNELED
                    : name == "serialized" ? MPI_THREAD_SERIALIZED
                                           : MPI_THREAD_MULTIPLE;
  int provided = 0;
  const blocked_signals quiet;  // MPI's threads inherit this.
  MPI_Init_thread(argc, argv, level, &provided);
}

thread_support join_mpi(engine& runtime) {
  if (is_forked_from_mpi())
    throw error("cannot create a cluster: MPI belongs to the process that forked this one");
  if (is_job_lost()) abort_job();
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

  if (!std::exchange(current().joined, true)) join_once(runtime);
  MPI_Query_thread(&level);
  takes_one_caller = level != MPI_THREAD_MULTIPLE;
  if (level == MPI_THREAD_MULTIPLE) return thread_support::multiple;
  return level == MPI_THREAD_SERIALIZED ? thread_support::serialized : thread_support::funneled;
}

spin_lock& mpi_lock() {
  alignas(cache_line) static spin_lock lock;
  return lock;
}

call_to_program::call_to_program() {
  ++calls_to_program;
  ++own_calls_to_program;
  mpi_lock().unlock();
}

call_to_program::~call_to_program() {
  mpi_lock().lock();
  --calls_to_program;
  --own_calls_to_program;
}

std::unique_lock<spin_lock> enter_mpi() { return lock_mpi_unless(is_paused); }

bool is_paused() { return pauses != 0 || (waits_for_program() && takes_one_caller); }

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

void warn_of_confinement() {
  warn(located_on_rank(fmt::format(
      "the launcher has confined this rank to one core of a larger machine; use {}", confinement_remedy())));
}

void warn_of_lacking_cuda() {
  warn("cuda_aware_mpi is on, but this MPI takes no CUDA buffers, so they go through the host");
}

void close_before_finalize(progress_source& cluster, const engine& runtime) {
  const std::lock_guard held(current().lock);
  current().open.push_back({&cluster, &runtime});
}

void forget_before_finalize(progress_source& cluster) {
  const std::lock_guard held(current().lock);
  std::erase_if(current().open, [&](const open_cluster& each) { return each.cluster == &cluster; });
}

bool is_forked_from_mpi() {
  const std::int64_t depth = joined_at_depth.load();
  return depth >= 0 && depth != fork_depth();
}

std::vector<int> world_ranks_of(MPI_Comm ranks) {
  int size = 0;
  MPI_Comm_size(ranks, &size);
  std::vector<int> own(static_cast<std::size_t>(size));
  std::iota(own.begin(), own.end(), 0);
  // Translating takes quadratic time in Open MPI.
  int likeness = MPI_UNEQUAL;
  MPI_Comm_compare(ranks, MPI_COMM_WORLD, &likeness);
  if (likeness == MPI_IDENT || likeness == MPI_CONGRUENT) return own;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Comm_group(ranks, &group);
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  std::vector<int> translated(own.size());
  MPI_Group_translate_ranks(group, size, own.data(), world, translated.data());
  MPI_Group_free(&group);
  MPI_Group_free(&world);
  return translated;
}

bool claim_exit_detector() {
  const std::lock_guard held(current().lock);
  return std::exchange(current().lacks_exit_detector, false);
}

void set_exit_detector(std::unique_ptr<finalize_detector> detector) {
  const std::lock_guard held(current().lock);
  current().detector = std::move(detector);
}

void note_job_is_lost() { job_is_lost = true; }

bool is_job_lost() { return job_is_lost; }

void explain_unwinding(std::string_view consequence) {
  warn(located_on_rank(
      fmt::format("an exception is unwinding this rank, and {}, so the job ends", consequence)));
  if (!last_error_text().empty()) warn("the last error here was: " + last_error_text());
}

void abort_job() {
  mpi_lock().lock();
  abort_job_under_lock();
}

void abort_job_under_lock() {
  std::fflush(nullptr);
  MPI_Abort(MPI_COMM_WORLD, exit_status != 0 ? exit_status.load() : 1);
  std::abort();
}

}  // namespace sidus::detail

namespace sidus::mpi {

scoped_pause::scoped_pause() {
  const auto held = detail::lock_mpi_unless(detail::waits_for_program);
  ++detail::pauses;
  ++detail::own_pauses;
}

scoped_pause::~scoped_pause() {
  const std::lock_guard held(detail::mpi_lock());
  --detail::pauses;
  --detail::own_pauses;
}

}  // namespace sidus::mpi
