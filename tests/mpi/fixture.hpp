#pragma once

#include <sidus/mpi.hpp>

#include "support/helpers.hpp"

namespace sidus::test {

/// The ranks as a ring. On one rank, a rank is its own neighbour.
struct ring_position {
  ring_position() {
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    next = (me + 1) % ranks;
    previous = (me + ranks - 1) % ranks;
  }
  int me = 0;
  int ranks = 0;
  int next = 0;
  int previous = 0;
};

/// For a test that watches values go through MPI, as they do between hosts.
inline settings only_through_mpi(settings wanted) {
  wanted.same_host_copies = false;
  return wanted;
}

class in_cluster : public testing::Test, protected ring_position {
 protected:
  runtime rt{cpus(2)};
  mpi::cluster world{rt};
};

/// What this process has handed to MPI_Isend, and how often it has called MPI_Test, seen through MPI's
/// profiling interface.
struct mpi_calls {
  static inline std::atomic<std::size_t> bytes_sent{0};
  static inline std::atomic<int> largest_count{0};
  static inline std::atomic<int> largest_tag{0};
  static inline std::atomic<std::size_t> tests{0};
  /// Those on a thread that has no simulated device current.
  static inline std::atomic<std::size_t> tests_without_context{0};
};

}  // namespace sidus::test
