// What a step of a 3-D stencil costs one rank of the fake network, before and after all its tiles have moved.
// usage: array_scale RANKS_ALONG_A_SIDE time|memory [moved]

#include <malloc.h>

#include <cstdio>
#include <ctime>
#include <string>

#include <sidus/mpi/array.hpp>

#include "mpi/fake_job.hpp"

namespace {

using cube = sidus::mpi::array<double, 3>;
using sidus::cells, sidus::point;

constexpr std::size_t tile = 4, tiles_along_rank = 2, steps = 2;

double thread_microseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return 1e6 * static_cast<double>(now.tv_sec) + 1e-3 * static_cast<double>(now.tv_nsec);
}

double heap_bytes() { return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd); }

/// Every rank's block goes one tile back along dimension 0.
sidus::mpi::owners shifted_blocks(std::size_t side, std::size_t rank) {
  constexpr std::size_t n = tiles_along_rank;
  std::vector<std::vector<std::size_t>> mine;
  for (std::size_t k = 0; k != n * n * n; ++k)
    mine.push_back({(rank / side / side * n + k % n + n * side - 1) % (n * side),
                    rank / side % side * n + k / n % n, rank % side * n + k / n / n});
  return sidus::mpi::owners::mapped(
      [side](sidus::mpi::owners::position at) {
        return static_cast<int>(((at[0] + 1) % (n * side) / n * side + at[1] / n) * side + at[2] / n);
      },
      mine);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an error ends the benchmark, with its message.
int main(int argc, char** argv) {
  if (argc < 3) return std::fputs("usage: array_scale RANKS_ALONG_A_SIDE time|memory [moved]\n", stderr), 2;
  const std::size_t side = std::stoul(argv[1]), ranks = side * side * side;
  sidus::test::fake_job job(static_cast<int>(ranks), 1);
  const double heap_before = heap_bytes();
  std::vector<cube> u(ranks), next(ranks);
  // Returns the time that the ranks' own calls took. It leaves out the network, which one thread runs for
  // all.
  const auto on_every_rank = [&](const auto& submit) {
    const double began = thread_microseconds();
    for (std::size_t rank = 0; rank != ranks; ++rank) submit(job.world(static_cast<int>(rank)), rank);
    const double took = thread_microseconds() - began;
    job.run();
    return took;
  };
  const auto take_steps = [&](sidus::mpi::cluster& world, std::size_t rank) {
    for (std::size_t step = 0; step != steps; ++step) {
      sidus::for_each(world, "step", write(next[rank]), read(u[rank].with_ghosts()),
                      [](point<3> i, cells<double, 3> to, cells<const double, 3> from) {
                        to(i) = from(i, 1, 0, 0) + from(i, 0, 1, 0) - from(i, 0, 0, 1);
                      });
      std::swap(u[rank], next[rank]);
    }
  };

  on_every_rank([&](sidus::mpi::cluster& world, std::size_t rank) {
    u[rank] = {world, "u", side * tiles_along_rank * tile, tile, {.ghosts = {.width = 1}}};
    next[rank] = {world, "next", u[rank]};
    sidus::for_each(world, "fill", write(u[rank]), [](point<3> i, cells<double, 3> to) { to(i) = 1; });
    take_steps(world, rank);
  });
  if (argc > 3) {
    on_every_rank([&](sidus::mpi::cluster& world, std::size_t rank) {
      for (cube* each : {&u[rank], &next[rank]}) each->redistribute(shifted_blocks(side, rank));
      take_steps(world, rank);
    });
  }
  const double took = on_every_rank(take_steps), count = static_cast<double>(ranks);
  if (std::string(argv[2]) == "time") {
    std::printf("step %.1f us\n", took / count / steps);
  } else {
    std::printf("memory %.1f KiB\n", (heap_bytes() - heap_before) / count / 1024);
  }
}
