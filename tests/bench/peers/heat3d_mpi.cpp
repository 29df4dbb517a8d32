// heat3d by hand, with MPI and OpenMP. Each rank has a slab of planes, so its two faces need no packing, and
// they travel while the inner planes are computed.
// usage: heat3d_mpi [size] [steps]

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include <sys/mman.h>

#include "heat3d.hpp"

namespace {

/// Three planes of so many rows stay in a core's cache.
constexpr long rows_in_block = 64;
/// Rows, and the two arrays, would otherwise compete for the same sets of the cache.
constexpr long padding = 8;

struct slab {
  slab(long side, long own_planes, long skipped)
      : skip(skipped), n(side), pitch(side + padding), planes(own_planes) {
    constexpr std::size_t huge_page = 2 << 20;
    const std::size_t bytes =
        (sizeof(double) * static_cast<std::size_t>(pitch * n * (planes + 3)) / huge_page + 1) * huge_page;
    cells.reset(static_cast<double*>(std::aligned_alloc(huge_page, bytes)));
    madvise(cells.get(), bytes, MADV_HUGEPAGE);
  }
  /// Planes -1 and `planes` are ghosts.
  [[nodiscard]] double* row(long y, long z) const {
    return cells.get() + skip + pitch * ((y < 0 ? y + n : y < n ? y : y - n) + n * (z + 1));
  }

  long skip, n, pitch, planes;
  std::unique_ptr<double, decltype(&std::free)> cells{nullptr, &std::free};
};

void diffuse(const slab& next, const slab& u, long first_plane, long end_plane) {
  const long n = u.n;
#pragma omp for schedule(static) nowait
  for (long block = 0; block < n; block += rows_in_block) {
    for (long z = first_plane; z < end_plane; ++z) {
      for (long y = block; y < std::min(block + rows_in_block, n); ++y) {
        const double *at = u.row(y, z), *south = u.row(y - 1, z), *north = u.row(y + 1, z);
        const double *below = u.row(y, z - 1), *above = u.row(y, z + 1);
        double* const to = next.row(y, z);
        const auto update = [&](long x, long left, long right) {
          to[x] = heat3d::diffused(at[x], at[left], at[right], south[x], north[x], below[x], above[x]);
        };
        update(0, n - 1, 1);
#pragma omp simd
        for (long x = 1; x < n - 1; ++x) update(x, x - 1, x + 1);
        update(n - 1, n - 2, 0);
      }
    }
  }
}

void step(const slab& next, const slab& u, int before, int after) {
  const auto count = static_cast<int>(u.pitch * u.n);
  std::array<MPI_Request, 4> requests{};
  MPI_Irecv(u.row(0, -1), count, MPI_DOUBLE, before, 0, MPI_COMM_WORLD, requests.data());
  MPI_Irecv(u.row(0, u.planes), count, MPI_DOUBLE, after, 1, MPI_COMM_WORLD, &requests[1]);
  MPI_Isend(u.row(0, u.planes - 1), count, MPI_DOUBLE, after, 0, MPI_COMM_WORLD, &requests[2]);
  MPI_Isend(u.row(0, 0), count, MPI_DOUBLE, before, 1, MPI_COMM_WORLD, &requests[3]);
#pragma omp parallel
  diffuse(next, u, 1, u.planes - 1);
  MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
#pragma omp parallel
  {
    diffuse(next, u, 0, 1);
    diffuse(next, u, u.planes - 1, u.planes);
  }
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0, me = 0, ranks = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const heat3d::problem given(argc, argv);
  const long n = given.size, first = n * me / ranks, planes = n * (me + 1) / ranks - first;
  slab u(n, planes, 0), next(n, planes, n / 2);
#pragma omp parallel for
  for (long y = 0; y < n; ++y) {
    for (long at = 0; at < n * planes; ++at)
      u.row(y, at / n)[at % n] = given.exact(at % n, y, first + at / n, 1);
  }

  double began = 0;
  for (long done = 0; done != given.steps; ++done) {
    if (done == heat3d::untimed_steps) {
      MPI_Barrier(MPI_COMM_WORLD);
      began = MPI_Wtime();
    }
    step(next, u, (me + ranks - 1) % ranks, (me + 1) % ranks);
    std::swap(u, next);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  const double seconds = MPI_Wtime() - began;

  long wrong = given.count_wrong(u.row(0, 0), u.pitch, first, planes);
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  MPI_Finalize();
  return me == 0 ? given.report(wrong, seconds) : 0;
}
