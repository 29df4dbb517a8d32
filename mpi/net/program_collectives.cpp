#include "net/program_collectives.hpp"

#include <dlfcn.h>

#include <atomic>
#include <chrono>

#include <sidus/mpi/cluster.hpp>

#include "base/runtime_thread.hpp"

namespace sidus::detail {
namespace {

constexpr std::chrono::milliseconds collective_look_interval{100};

constinit std::atomic<std::uint32_t> world_collectives{0};
/// Empty between calls. MPI allows only one collective at a time on a communicator.
std::atomic<std::thread::id> collective_caller;
constinit std::atomic<void (*)(std::thread::id)> collective_observer{nullptr};
constinit std::atomic<bool> has_collective_watcher{false};

/// The watcher ends when the program makes no more collectives, and the next one starts another.
void watch_collectives() {
  for (std::uint32_t seen = world_collectives;;) {
    std::this_thread::sleep_for(collective_look_interval);
    const std::uint32_t entered = world_collectives;
    if (std::exchange(seen, entered) != entered) continue;
    if (const std::thread::id caller = collective_caller; caller != std::thread::id()) {
      collective_observer.load()(caller);
      continue;
    }
    has_collective_watcher = false;
    // A call that has begun meanwhile may have counted on this thread.
    if (collective_caller.load() == std::thread::id() || has_collective_watcher.exchange(true)) return;
  }
}

void enter_world_collective() noexcept {
  ++world_collectives;
  collective_caller = std::this_thread::get_id();
  if (collective_observer.load() == nullptr || has_collective_watcher ||
      has_collective_watcher.exchange(true))
    return;
  try {
    runtime_thread(watch_collectives).detach();
  } catch (const std::exception&) {
    has_collective_watcher = false;  // The collective needs no watcher, and the next one tries again.
  }
}

/// Returns a function that takes the call's arguments. `Profiled` is MPI's own version.
template <auto* Profiled>
auto pass_collective(const char* name, MPI_Comm ranks) {
  static void* const found = dlsym(RTLD_NEXT, name);
  return [ranks](auto... arguments) {
    const auto next = found != nullptr ? reinterpret_cast<decltype(Profiled)>(found) : Profiled;
    if (ranks != MPI_COMM_WORLD) return next(arguments...);
    enter_world_collective();
    const int result = next(arguments...);
    collective_caller = std::thread::id();
    return result;
  };
}

}  // namespace

std::uint32_t collectives_entered() { return world_collectives; }

void observe_long_collectives(void (*look)(std::thread::id caller)) { collective_observer = look; }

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

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm* newcomm) {
  return pass_collective<PMPI_Comm_dup>(__func__, comm)(comm, newcomm);
}

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm* newcomm) {
  return pass_collective<PMPI_Comm_split>(__func__, comm)(comm, color, key, newcomm);
}

}  // extern "C"
#pragma GCC visibility pop
