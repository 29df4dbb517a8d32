#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <sidus/mpi.hpp>

#include "row_blocks.hpp"

namespace examples::gradients {

struct method {
  /// The iteration has converged when the norm of its residual is at most this.
  double tolerance;
  std::size_t most_iterations;
  sidus::fold_order order;
  /// What does this rank's work on blocks and segments.
  sidus::processor kind;
};

enum class outcome { running, converged, out_of_iterations, not_positive_definite, not_finite };

struct progress {
  outcome state = outcome::running;
  std::size_t iterations = 0;
  /// The norm of the residual that the iteration carries along, which drifts from the true one.
  double residual = 0;
  /// The latest r . z and p . A p.
  double rz = 0;
  double curvature = 0;
};

struct solution {
  progress end;
  std::vector<double> x;
};

/// Collective: solves A x = b by conjugate gradients from x = 0. Every rank gets the same result.
[[nodiscard]] solution solve(sidus::runtime& rt, sidus::mpi::cluster& world, row_blocks& a,
                             std::span<const double> b, const method& how);

}  // namespace examples::gradients
