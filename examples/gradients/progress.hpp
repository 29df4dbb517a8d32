#pragma once

// The scalar steps of conjugate gradients, which a CPU or a CUDA device takes.

#include <cmath>
#include <cstddef>

#include <sidus/cells.hpp>

namespace examples::gradients {

struct limits {
  /// The iteration has converged when the norm of its residual is at most this.
  double tolerance;
  std::size_t most_iterations;
};

enum class outcome { running, converged, out_of_iterations, not_positive_definite, not_finite };

struct progress {
  /// Whether the iteration has ended.
  explicit operator bool() const { return state != outcome::running; }

  outcome state = outcome::running;
  std::size_t iterations = 0;
  /// The norm of the residual that the iteration carries along, which drifts from the true one.
  double residual = 0;
  /// The latest r . z and p . A p.
  double rz = 0;
  double curvature = 0;
};

SIDUS_ANYWHERE inline void choose_beta(const double& rr, const double& rz, progress& now, double& beta,
                                       const limits& until) {
  beta = 0;
  if (now.state != outcome::running) return;
  now.residual = std::sqrt(rr);
  if (now.residual <= until.tolerance) {
    now.state = outcome::converged;
  } else if (now.iterations == until.most_iterations) {
    now.state = outcome::out_of_iterations;
  } else if (now.iterations != 0) {
    beta = rz / now.rz;
  }
  now.rz = rz;
}

SIDUS_ANYWHERE inline void choose_alpha(const double& pq, progress& now, double& alpha) {
  alpha = 0;
  if (now.state != outcome::running) return;
  ++now.iterations;
  now.curvature = pq;
  if (!std::isfinite(pq)) {
    now.state = outcome::not_finite;
  } else if (pq <= 0) {
    now.state = outcome::not_positive_definite;
  } else {
    alpha = now.rz / pq;
  }
}

}  // namespace examples::gradients
