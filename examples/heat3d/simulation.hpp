#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include <sidus/mpi/array.hpp>

namespace examples::heat3d {

using field = sidus::mpi::array<double, 3>;

struct options {
  std::size_t size = 256;
  std::size_t tile = 128;
  std::size_t steps = 100;
  std::optional<std::string> save, load;
};

struct result {
  /// The largest difference from the exact solution.
  double error = 0;
  double ms_per_step = 0;
  /// With those of the run that was loaded.
  std::size_t all_steps = 0;
};

/// Every rank calls it.
result simulate(sidus::runtime& rt, sidus::mpi::cluster& world, const options& given);

/// Every rank calls these too. `load` returns the step that `save` was given.
void save(sidus::mpi::cluster& world, const std::string& file, const field& u, std::size_t step);
std::size_t load(sidus::mpi::cluster& world, const std::string& file, const field& u);

}  // namespace examples::heat3d
