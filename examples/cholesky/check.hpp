#pragma once

// The right-hand side and the test of a solution. Both come from the matrix's own entries, with no help from
// tiles, tasks or BLAS.

#include <cstddef>
#include <span>
#include <vector>

#include "matrix.hpp"

namespace examples::cholesky {

/// Two vectors that are sums over the columns of a matrix's lower triangle, so that ranks can share the work.
struct product {
  /// A x.
  std::vector<double> values;
  /// The sum of the magnitudes in each row of A.
  std::vector<double> row_sums;
};

/// The terms from every `shares`-th column, starting at column `share`.
[[nodiscard]] product multiply(const symmetric_matrix& a, std::span<const double> x, std::size_t share = 0,
                               std::size_t shares = 1);

/// The x from which the right-hand side is made.
[[nodiscard]] std::vector<double> intended_solution(std::size_t order);

/// ‖b − A x‖ / (‖A‖ ‖x‖ + ‖b‖) in the infinity norm. It is NaN if any of these is not finite.
[[nodiscard]] double backward_error(const product& ax, std::span<const double> x, std::span<const double> b);

}  // namespace examples::cholesky
