#pragma once

#include <optional>

#include <sidus/mpi.hpp>

#include "probe.hpp"

namespace probe {

/// MPI at the thread level that StarPU uses, and a cluster unless the benchmark is raw.
class job {
 public:
  explicit job(bool raw) {
    int level = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (!raw) world_.emplace(rt_.emplace());
  }
  ~job() {
    world_.reset();
    rt_.reset();
    MPI_Finalize();
  }
  job(const job&) = delete;
  job& operator=(const job&) = delete;

  [[nodiscard]] bool raw() const { return !rt_; }
  // NOLINTBEGIN(bugprone-unchecked-optional-access): raw benchmarks never ask.
  [[nodiscard]] sidus::runtime& rt() { return *rt_; }
  [[nodiscard]] sidus::mpi::cluster& world() { return *world_; }
  // NOLINTEND(bugprone-unchecked-optional-access)
  [[nodiscard]] int previous() const { return (rank + size - 1) % size; }
  [[nodiscard]] int next() const { return (rank + 1) % size; }

  /// Seconds from one barrier to another.
  template <class Work>
  static double timed(Work work) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = now();
    work();
    MPI_Barrier(MPI_COMM_WORLD);
    return now() - start;
  }

  int rank = 0;
  int size = 1;

 private:
  std::optional<sidus::runtime> rt_;
  std::optional<sidus::mpi::cluster> world_;
};

}  // namespace probe
