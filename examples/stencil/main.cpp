// Heat spreads over a periodic grid. Each rank keeps a block of tiles, and only their edges travel.

#include <chrono>
#include <cmath>
#include <cstddef>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "job.hpp"
#include "ranks.hpp"
#include "simulation.hpp"

namespace examples::stencil {
namespace {

struct options {
  std::size_t size = 1000;
  std::size_t tile = 128;
  std::size_t steps = 100;
  std::string device = "best";
};

void simulate(const job& here, const options& given) {
  sidus::mpi::cluster& world = here.world;
  const std::size_t n = given.size, tiles = (n + given.tile - 1) / given.tile;
  // Beside its cells, a tile has handles, tables and pending tasks. OpenCL's kernel gets a copy of it.
  const bool with_opencl = here.kind == sidus::processor::opencl;
  const double bytes =
      (with_opencl ? 4 : 2) * double{sizeof(double)} * std::pow(n, 2) + 8192 * std::pow(tiles, 2);
  require_memory(bytes / world.size(), "this --size, in tiles of this --tile,");

  const auto [rows, columns] = here.grid();
  field u(world, "even", n, given.tile,
          {.ghosts = {.width = 1}, .owners = sidus::mpi::owners::blocked({rows, columns})});
  field next(world, "odd", u);
  fill(world, u);
  world.wait();

  const auto start = std::chrono::steady_clock::now();
  const auto take_step = [&] {
    (with_opencl ? step_with_opencl : step)(world, next, u);
    std::swap(u, next);
  };
  // After two steps each array has its first role again, so they make a round.
  const sidus::recording two_steps = world.record([&] {
    take_step();
    take_step();
  });
  world.replay(two_steps, given.steps / 2);
  if (given.steps % 2 != 0) take_step();
  world.wait();
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;

  const double error = error_of(here.rt, world, u, given.steps);
  const double rounding = 1e-14 + 1e-15 * static_cast<double>(given.steps);
  if (!(error <= rounding)) {
    throw shared_failure(
        fmt::format("the result is wrong: its error is {:.2e}, above {:.2e}", error, rounding));
  }
  if (world.rank() != 0) return;
  fmt::print("{0} x {0} cells in {1} x {1} tiles on {2} x {3} ranks, the first on {4}\n", n, tiles, rows,
             columns, here.device_name);
  fmt::print("{} steps, {:.3f} ms each\n", given.steps, elapsed.count() / static_cast<double>(given.steps));
  fmt::print("the result is right: its error is {:.2e}\n", error);
}

}  // namespace
}  // namespace examples::stencil

int main(int argc, char** argv) {
  examples::stencil::options given;
  examples::command_line line("heat", "Heat spreads over a periodic grid, whose tiles the MPI ranks share.");
  line.number("--size", given.size, 8, 1'000'000, "The cells along a side of the grid");
  line.number("--tile", given.tile, 1, 65'536, "The cells along a side of a tile");
  line.number("--steps", given.steps, 1, 1'000'000'000, "How many steps to take");
  line.choice("--device", given.device, {"best", "cpu", "cuda", "opencl"}, "Where the kernels run");
  return run_job(line, argc, argv, given.device, [&](const examples::job& here) { simulate(here, given); });
}
