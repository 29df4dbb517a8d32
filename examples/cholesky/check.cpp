#include "check.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "scramble.hpp"

namespace examples::cholesky {
namespace {

/// The wider type keeps a product of two norms from overflowing.
long double norm(std::span<const double> vector) {
  double largest = 0;
  for (const double element : vector) {
    if (!std::isfinite(element)) return std::numeric_limits<long double>::quiet_NaN();
    largest = std::max(largest, std::abs(element));
  }
  return largest;
}

}  // namespace

product multiply(const symmetric_matrix& a, std::span<const double> x, std::size_t share,
                 std::size_t shares) {
  const std::size_t order = a.order();
  product result{std::vector<double>(order), std::vector<double>(order)};
  for (std::size_t column = share; column < order; column += shares) {
    // The diagonal is added last: it is often far the largest term, and would round all that came after it.
    double diagonal = 0;
    a.for_each_entry({column, order}, {column, column + 1}, [&](const entry& at) {
      result.row_sums[at.row] += std::abs(at.value);
      if (at.row == column) {
        diagonal = at.value;
      } else {
        result.row_sums[column] += std::abs(at.value);
        result.values[at.row] += at.value * x[column];
        result.values[column] += at.value * x[at.row];
      }
    });
    result.values[column] += diagonal * x[column];
  }
  return result;
}

std::vector<double> intended_solution(std::size_t order) {
  std::vector<double> x(order);
  for (std::size_t i = 0; i != order; ++i) x[i] = 0.75 + noise(i, order) / 4;
  return x;
}

double backward_error(const product& ax, std::span<const double> x, std::span<const double> b) {
  std::vector<double> residual(b.size());
  for (std::size_t i = 0; i != b.size(); ++i) residual[i] = b[i] - ax.values[i];
  return static_cast<double>(norm(residual) / (norm(ax.row_sums) * norm(x) + norm(b)));
}

}  // namespace examples::cholesky
