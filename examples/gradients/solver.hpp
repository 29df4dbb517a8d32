#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <sidus/mpi.hpp>

#include "progress.hpp"
#include "row_blocks.hpp"

namespace examples::gradients {

struct method {
  limits until;
  sidus::fold_order order;
  /// What does this rank's work on blocks and segments.
  sidus::processor kind;
};

struct solution {
  progress end;
  std::vector<double> x;
};

/// Collective: solves A x = b by conjugate gradients from x = 0. Every rank gets the same result.
[[nodiscard]] solution solve(sidus::runtime& rt, sidus::mpi::cluster& world, row_blocks& a,
                             std::span<const double> b, const method& how);

}  // namespace examples::gradients
