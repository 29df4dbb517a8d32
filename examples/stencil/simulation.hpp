#pragma once

#include <cstddef>

#include <sidus/mpi/array.hpp>

namespace examples::stencil {

using field = sidus::mpi::array<double, 2>;

/// The share of its difference from each neighbour that a cell gains in a step. Above 1/4 it is unstable.
inline constexpr double rate = 0.2;

// Every rank calls these.

void fill(sidus::mpi::cluster& world, const field& u);
/// On the CPUs or, if the runtime has one, on a CUDA device.
void step(sidus::mpi::cluster& world, const field& next, const field& u);
void step_with_opencl(sidus::mpi::cluster& world, const field& next, const field& u);
/// The root mean square of the difference from the exact solution after so many steps.
[[nodiscard]] double error_of(sidus::runtime& rt, sidus::mpi::cluster& world, const field& u,
                              std::size_t steps);

}  // namespace examples::stencil
