// The options and the report of heat3d. The simulation is in simulation.cpp.

#include <cmath>
#include <string>

#include <fmt/core.h>

#include "job.hpp"
#include "ranks.hpp"
#include "simulation.hpp"

namespace examples::heat3d {
namespace {

void run(const job& here, const options& given) {
  const double tiles = std::ceil(static_cast<double>(given.size) / static_cast<double>(given.tile));
  // Beside its cells, a tile has handles, tables and pending tasks.
  const double bytes = 2 * sizeof(double) * std::pow(given.size, 3) + 8192 * std::pow(tiles, 3);
  require_memory(bytes / here.world.size(), "this --size, in tiles of this --tile,");

  const result found = simulate(here.rt, here.world, given);
  const double rounding = 1e-13 + 1e-15 * static_cast<double>(found.all_steps);
  if (!(found.error <= rounding)) {
    throw shared_failure(
        fmt::format("the result is wrong: its error is {:.2e}, above {:.2e}", found.error, rounding));
  }
  if (here.world.rank() != 0) return;
  fmt::print("{0} x {0} x {0} cells in {1} x {1} x {1} tiles on {2} ranks, the first on {3}\n", given.size,
             tiles, here.world.size(), here.kind == sidus::processor::cuda ? here.device_name : "the CPUs");
  fmt::print("{} steps, {:.3f} ms each\n", given.steps, found.ms_per_step);
  fmt::print("the result is right: its error is {:.2e}\n", found.error);
}

}  // namespace
}  // namespace examples::heat3d

int main(int argc, char** argv) {
  examples::heat3d::options given;
  std::string device = "best";
  examples::command_line line("heat3d",
                              "Heat spreads through a periodic cube, whose tiles the MPI ranks share.");
  line.number("--size", given.size, 8, 100'000, "The cells along a side of the cube");
  line.number("--tile", given.tile, 1, 100'000, "The cells along a side of a tile");
  line.number("--steps", given.steps, 1, 1'000'000'000,
              "How many steps to take, after any that --load brings");
  line.choice("--device", device, {"best", "cpu", "cuda"}, "Where the loops run");
  line.file("--save", given.save, "An HDF5 file for the last field");
  line.file("--load", given.load, "A file from --save, to go on from");
  return run_job(line, argc, argv, device,
                 [&](const examples::job& here) { examples::heat3d::run(here, given); });
}
