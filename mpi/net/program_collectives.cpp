#include "net/program_collectives.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <utility>

#include "base/runtime_thread.hpp"
#include "net/mpi_lifetime.hpp"

namespace sidus::detail {
namespace {

constexpr std::chrono::milliseconds collective_look_interval{100};

/// It lasts from a communicator's first collective until that is freed.
struct counted_communicator {
  /// None for an inter-communicator.
  std::vector<int> members;
  std::atomic<std::uint32_t> entered{0};
  /// Empty between calls. MPI allows only one collective at a time on a communicator.
  std::atomic<std::thread::id> caller;
  /// The watcher's: what `entered` was at its last look.
  std::uint32_t seen = 0;
};

struct collective_counts {
  /// No MPI call is made under it.
  std::mutex lock;
  std::vector<std::shared_ptr<counted_communicator>> live;
  /// For each rank, the collectives on communicators that have been freed.
  std::vector<std::uint32_t> on_freed;
};

/// Never destroyed, since it is needed at exit.
collective_counts& counted() {
  static collective_counts& all = *new collective_counts;
  return all;
}

constinit std::atomic<std::uint32_t> all_collectives{0};
constinit std::atomic<collective_observer> long_collective_observer{nullptr};
constinit std::atomic<bool> has_collective_watcher{false};

void add_collectives(std::vector<std::uint32_t>& by_rank, const counted_communicator& ranks) {
  const std::uint32_t entered = ranks.entered;
  for (const int member : ranks.members) {
    const auto index = static_cast<std::size_t>(member);
    if (index >= by_rank.size()) by_rank.resize(index + 1);
    by_rank[index] += entered;
  }
}

int stop_counting(MPI_Comm /*ranks*/, int /*key*/, void* entry, void* /*extra*/) {
  const std::lock_guard held(counted().lock);
  add_collectives(counted().on_freed, *static_cast<counted_communicator*>(entry));
  std::erase_if(counted().live, [&](const auto& each) { return each.get() == entry; });
  return MPI_SUCCESS;
}

counted_communicator& start_counting(MPI_Comm ranks) {
  const auto fresh = std::make_shared<counted_communicator>();
  int between_groups = 0;
  MPI_Comm_test_inter(ranks, &between_groups);
  if (between_groups == 0) fresh->members = world_ranks_of(ranks);
  std::erase(fresh->members, MPI_UNDEFINED);
  const std::lock_guard held(counted().lock);
  return *counted().live.emplace_back(fresh);
}

counted_communicator& counts_of(MPI_Comm ranks) {
  if (ranks == MPI_COMM_WORLD) {
    static counted_communicator& world = start_counting(ranks);
    return world;
  }
  static const int key = [] {
    int made = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, stop_counting, &made, nullptr);
    return made;
  }();
  counted_communicator* known = nullptr;
  int found = 0;
  MPI_Comm_get_attr(ranks, key, static_cast<void*>(&known), &found);
  if (found != 0) return *known;
  counted_communicator& fresh = start_counting(ranks);
  MPI_Comm_set_attr(ranks, key, &fresh);
  return fresh;
}

/// Returns whether any thread is in a collective.
bool look_at_collectives() {
  std::unique_lock held(counted().lock);
  const std::vector<std::shared_ptr<counted_communicator>> live = counted().live;
  held.unlock();
  bool is_any_open = false;
  for (const auto& each : live) {
    const std::thread::id caller = each->caller;
    if (caller == std::thread::id()) continue;
    is_any_open = true;
    if (const std::uint32_t entered = each->entered; std::exchange(each->seen, entered) == entered)
      long_collective_observer.load()(caller, each->members);
  }
  return is_any_open;
}

/// The watcher ends when the program makes no more collectives, and the next one starts another.
void watch_collectives() {
  for (;;) {
    const std::uint32_t before = all_collectives;
    std::this_thread::sleep_for(collective_look_interval);
    if (look_at_collectives() || all_collectives != before) continue;
    has_collective_watcher = false;
    // A call that has begun meanwhile may have counted on this thread.
    if (all_collectives == before || has_collective_watcher.exchange(true)) return;
  }
}

counted_communicator& enter_collective(MPI_Comm ranks) noexcept {
  counted_communicator& counts = counts_of(ranks);
  ++counts.entered;
  counts.caller = std::this_thread::get_id();
  ++all_collectives;
  if (long_collective_observer.load() == nullptr || has_collective_watcher ||
      has_collective_watcher.exchange(true))
    return counts;
  try {
    runtime_thread(watch_collectives).detach();
  } catch (const std::exception&) {
    has_collective_watcher = false;  // The collective needs no watcher, and the next one tries again.
  }
  return counts;
}

/// Returns a function that takes the call's arguments. `Profiled` is MPI's own version.
template <auto* Profiled>
auto pass_collective(const char* name, MPI_Comm ranks) {
  static void* const found = dlsym(RTLD_NEXT, name);
  return [ranks](auto... arguments) {
    const auto next = found != nullptr ? reinterpret_cast<decltype(Profiled)>(found) : Profiled;
    if (ranks == MPI_COMM_NULL || ranks == MPI_COMM_SELF) return next(arguments...);
    counted_communicator& counts = enter_collective(ranks);
    const int result = next(arguments...);
    counts.caller = std::thread::id();
    return result;
  };
}

}  // namespace

std::uint32_t collectives_entered() { return all_collectives; }

std::vector<std::uint32_t> collectives_entered_with(std::span<const int> ranks) {
  std::unique_lock held(counted().lock);
  std::vector<std::uint32_t> by_rank = counted().on_freed;
  for (const auto& each : counted().live) add_collectives(by_rank, *each);
  held.unlock();
  std::vector<std::uint32_t> chosen(ranks.size());
  std::ranges::transform(ranks, chosen.begin(), [&](int rank) {
    return rank >= 0 && std::cmp_less(rank, by_rank.size()) ? by_rank[static_cast<std::size_t>(rank)] : 0;
  });
  return chosen;
}

void observe_long_collectives(collective_observer look) { long_collective_observer = look; }

}  // namespace sidus::detail

using sidus::detail::pass_collective;

#pragma GCC visibility push(default)
extern "C" {

int MPI_Barrier(MPI_Comm comm) { return pass_collective<PMPI_Barrier>(__func__, comm)(comm); }

int MPI_Bcast(void* buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm) {
  return pass_collective<PMPI_Bcast>(__func__, comm)(buffer, count, datatype, root, comm);
}

int MPI_Reduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op, int root,
               MPI_Comm comm) {
  return pass_collective<PMPI_Reduce>(__func__, comm)(sendbuf, recvbuf, count, datatype, op, root, comm);
}

int MPI_Allreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm) {
  return pass_collective<PMPI_Allreduce>(__func__, comm)(sendbuf, recvbuf, count, datatype, op, comm);
}

int MPI_Gather(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
               MPI_Datatype recvtype, int root, MPI_Comm comm) {
  return pass_collective<PMPI_Gather>(__func__, comm)(sendbuf, sendcount, sendtype, recvbuf, recvcount,
                                                      recvtype, root, comm);
}

int MPI_Gatherv(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root, MPI_Comm comm) {
  return pass_collective<PMPI_Gatherv>(__func__, comm)(sendbuf, sendcount, sendtype, recvbuf, recvcounts,
                                                       displs, recvtype, root, comm);
}

int MPI_Scatter(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
                MPI_Datatype recvtype, int root, MPI_Comm comm) {
  return pass_collective<PMPI_Scatter>(__func__, comm)(sendbuf, sendcount, sendtype, recvbuf, recvcount,
                                                       recvtype, root, comm);
}

int MPI_Scatterv(const void* sendbuf, const int sendcounts[], const int displs[], MPI_Datatype sendtype,
                 void* recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm) {
  return pass_collective<PMPI_Scatterv>(__func__, comm)(sendbuf, sendcounts, displs, sendtype, recvbuf,
                                                        recvcount, recvtype, root, comm);
}

int MPI_Allgather(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
                  MPI_Datatype recvtype, MPI_Comm comm) {
  return pass_collective<PMPI_Allgather>(__func__, comm)(sendbuf, sendcount, sendtype, recvbuf, recvcount,
                                                         recvtype, comm);
}

int MPI_Allgatherv(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                   const int recvcounts[], const int displs[], MPI_Datatype recvtype, MPI_Comm comm) {
  return pass_collective<PMPI_Allgatherv>(__func__, comm)(sendbuf, sendcount, sendtype, recvbuf, recvcounts,
                                                          displs, recvtype, comm);
}

int MPI_Alltoall(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
                 MPI_Datatype recvtype, MPI_Comm comm) {
  return pass_collective<PMPI_Alltoall>(__func__, comm)(sendbuf, sendcount, sendtype, recvbuf, recvcount,
                                                        recvtype, comm);
}

int MPI_Alltoallv(const void* sendbuf, const int sendcounts[], const int sdispls[], MPI_Datatype sendtype,
                  void* recvbuf, const int recvcounts[], const int rdispls[], MPI_Datatype recvtype,
                  MPI_Comm comm) {
  return pass_collective<PMPI_Alltoallv>(__func__, comm)(sendbuf, sendcounts, sdispls, sendtype, recvbuf,
                                                         recvcounts, rdispls, recvtype, comm);
}

int MPI_Alltoallw(const void* sendbuf, const int sendcounts[], const int sdispls[],
                  const MPI_Datatype sendtypes[], void* recvbuf, const int recvcounts[], const int rdispls[],
                  const MPI_Datatype recvtypes[], MPI_Comm comm) {
  return pass_collective<PMPI_Alltoallw>(__func__, comm)(sendbuf, sendcounts, sdispls, sendtypes, recvbuf,
                                                         recvcounts, rdispls, recvtypes, comm);
}

int MPI_Reduce_scatter(const void* sendbuf, void* recvbuf, const int recvcounts[], MPI_Datatype datatype,
                       MPI_Op op, MPI_Comm comm) {
  return pass_collective<PMPI_Reduce_scatter>(__func__, comm)(sendbuf, recvbuf, recvcounts, datatype, op,
                                                              comm);
}

int MPI_Reduce_scatter_block(const void* sendbuf, void* recvbuf, int recvcount, MPI_Datatype datatype,
                             MPI_Op op, MPI_Comm comm) {
  return pass_collective<PMPI_Reduce_scatter_block>(__func__, comm)(sendbuf, recvbuf, recvcount, datatype, op,
                                                                    comm);
}

int MPI_Scan(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {
  return pass_collective<PMPI_Scan>(__func__, comm)(sendbuf, recvbuf, count, datatype, op, comm);
}

int MPI_Exscan(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
               MPI_Comm comm) {
  return pass_collective<PMPI_Exscan>(__func__, comm)(sendbuf, recvbuf, count, datatype, op, comm);
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm* newcomm) {
  return pass_collective<PMPI_Comm_dup>(__func__, comm)(comm, newcomm);
}

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm* newcomm) {
  return pass_collective<PMPI_Comm_split>(__func__, comm)(comm, color, key, newcomm);
}

int MPI_Comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm* newcomm) {
  return pass_collective<PMPI_Comm_split_type>(__func__, comm)(comm, split_type, key, info, newcomm);
}

int MPI_Comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm* newcomm) {
  return pass_collective<PMPI_Comm_create>(__func__, comm)(comm, group, newcomm);
}

}  // extern "C"
#pragma GCC visibility pop
