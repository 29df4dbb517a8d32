// C = A B. The first rank scatters A and B in block-cyclic tiles, all ranks multiply, and it gathers C.

#include <cblas.h>

#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include <fmt/core.h>
#include <sidus/mpi.hpp>

#include "job.hpp"
#include "ranks.hpp"
#include "scramble.hpp"

namespace {

using input = sidus::view<const double, 2>;
using output = sidus::view<double, 2>;

struct options {
  std::size_t size = 1500;
  std::size_t tile = 256;
};

/// Small whole numbers, so that no sum is ever rounded and the check can be exact.
void fill(output a, std::uint64_t seed) {
  for (std::size_t j = 0; j != a.columns(); ++j) {
    for (std::size_t i = 0; i != a.rows(); ++i)
      a(i, j) = std::round(8 * examples::noise(examples::scramble(seed, i), j));
  }
}

/// c = a b + keep c
void multiply(input a, input b, output c, double keep) {
  const auto count = [](std::size_t size) { return static_cast<blasint>(size); };
  cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, count(c.rows()), count(c.columns()),
              count(a.columns()), 1, a.data(), count(a.ld()), b.data(), count(b.ld()), keep, c.data(),
              count(c.ld()));
}

std::vector<double> times(input a, const std::vector<double>& x) {
  std::vector<double> y(a.rows());
  for (std::size_t j = 0; j != a.columns(); ++j) {
    for (std::size_t i = 0; i != a.rows(); ++i) y[i] += a(i, j) * x[j];
  }
  return y;
}

/// Compares C x with A (B x), for an x without zeros.
void check(input a, input b, input c) {
  std::vector<double> x(c.columns());
  for (std::size_t j = 0; j != x.size(); ++j) x[j] = static_cast<double>(1 + examples::scramble(j, 0) % 1024);
  if (times(c, x) != times(a, times(b, x))) throw std::runtime_error("the product is wrong");
}

void run(const examples::job& here, const options& given) {
  sidus::mpi::cluster& world = here.world;
  const std::size_t n = given.size, tile = given.tile, tiles = (n + tile - 1) / tile;
  // The first rank has three whole matrices, and at most as much again in tiles. Tasks take memory too.
  examples::require_memory(6 * sizeof(double) * std::pow(n, 2) + 1024 * std::pow(tiles, 3),
                           "this --size, in tiles of this --tile,");

  constexpr int root = 0;
  sidus::handle<double, 2> whole_a, whole_b, whole_c;
  if (world.rank() == root) {
    whole_a = here.rt.matrix<double>("whole A", n, n);
    whole_b = here.rt.matrix<double>("whole B", n, n);
    whole_c = here.rt.matrix<double>("whole C", n, n);
    here.rt.submit("fill", write(whole_a), sidus::arguments(1U), fill);
    here.rt.submit("fill", write(whole_b), sidus::arguments(2U), fill);
  }
  const sidus::mpi::block_cyclic grid{here.grid()[0], here.grid()[1]};
  const auto a = world.matrix<double>("A", {n, n}, {tile, tile}, grid);
  const auto b = world.matrix<double>("B", {n, n}, {tile, tile}, grid);
  const auto c = world.matrix<double>("C", {n, n}, {tile, tile}, grid);
  world.scatter(a, whole_a, root);
  world.scatter(b, whole_b, root);
  world.wait();

  // A task runs on the owner of its tile of C, which receives each tile of A and B that it lacks, once.
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t k = 0; k != tiles; ++k) {
    for (std::size_t j = 0; j != tiles; ++j) {
      for (std::size_t i = 0; i != tiles; ++i) {
        if (k == 0) {
          world.submit("multiply", read(a(i, k)), read(b(k, j)), write(c(i, j)), sidus::arguments(0.0),
                       multiply);
        } else {
          world.submit("multiply", read(a(i, k)), read(b(k, j)), read_write(c(i, j)), sidus::arguments(1.0),
                       multiply);
        }
      }
    }
  }
  world.wait();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  world.gather(whole_c, c, root);
  if (world.rank() == root) here.rt.submit("check", read(whole_a), read(whole_b), read(whole_c), check);
  world.wait();  // If the check fails, this throws on every rank.
  if (world.rank() != root) return;
  fmt::print("order {0} in {1} x {1} tiles on {2} x {3} ranks\n", n, tiles, grid.rows, grid.columns);
  fmt::print("the product is right: {:.3f} s, {:.1f} GFLOP/s\n", elapsed.count(),
             2e-9 * std::pow(n, 3) / elapsed.count());
}

}  // namespace

int main(int argc, char** argv) {
  openblas_set_num_threads(1);  // The tasks are what runs in parallel.
  options given;
  examples::command_line line("gemm",
                              "Multiplies two matrices in block-cyclic tiles on the CPUs of all MPI ranks.");
  line.number("--size", given.size, 1, 200'000, "The order of the matrices");
  line.number("--tile", given.tile, 1, 65'536, "The order of a tile");
  return run_job(line, argc, argv, "cpu", [&](const examples::job& here) { run(here, given); });
}
