#include "lower_triangle.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>

#include <fmt/core.h>

namespace examples {
namespace {

// A program that writes both triangles may have summed their terms in different orders.
constexpr double rounding = 8 * std::numeric_limits<double>::epsilon();

/// The column and the row of an entry or of its mirror image, whichever is in the lower triangle.
std::pair<std::size_t, std::size_t> folded(const entry& at) { return std::minmax(at.row, at.column); }

bool in_file(const file_entry& sum) { return sum.line != 0; }

std::string describe(const file_entry& sum) {
  const std::string name = fmt::format("A({},{})", sum.row + 1, sum.column + 1);
  return in_file(sum) ? fmt::format("{} = {} on line {}", name, sum.value, sum.line) : name + " is absent";
}

void add(file_entry& sum, const file_entry& term) {
  sum.value += term.value;
  sum.line = term.line;
  if (!std::isfinite(sum.value)) {
    throw std::runtime_error(fmt::format("line {}: the sum of the entries at ({},{}) is not a finite number",
                                         term.line, term.row + 1, term.column + 1));
  }
}

double common_value(const file_entry& lower, const file_entry& upper, storage kind) {
  if (lower.row == lower.column) return lower.value;
  if (kind == storage::symmetric) {
    // Adding the two and keeping one are both plausible, and give different matrices.
    if (in_file(lower) && in_file(upper)) {
      throw std::runtime_error(fmt::format(
          "symmetric storage lists one of two mirrored entries, but {} and {}; if the file holds both "
          "triangles, its header must say \"general\"",
          describe(lower), describe(upper)));
    }
    return in_file(lower) ? lower.value : upper.value;
  }
  if (std::abs(lower.value - upper.value) > rounding * std::abs(lower.value)) {
    const char* const hint = in_file(lower) && in_file(upper)
                                 ? ""
                                 : "; if the file holds one triangle, its header must say \"symmetric\"";
    throw std::runtime_error(
        fmt::format("the matrix is not symmetric: {}, but {}{}", describe(lower), describe(upper), hint));
  }
  return lower.value;
}

}  // namespace

std::vector<entry> lower_triangle(std::vector<file_entry> listed, storage kind) {
  std::ranges::sort(listed, {}, [](const file_entry& at) { return std::tuple(folded(at), at.line); });

  std::vector<entry> triangle;
  triangle.reserve(listed.size());
  for (auto next = listed.begin(); next != listed.end();) {
    const auto position = folded(*next);
    const auto [column, row] = position;
    file_entry lower{{row, column}};
    file_entry upper{{column, row}};
    for (; next != listed.end() && folded(*next) == position; ++next) {
      add(next->row >= next->column ? lower : upper, *next);
    }
    if (const double value = common_value(lower, upper, kind); value != 0) {
      triangle.push_back({row, column, value});
    }
  }
  return triangle;
}

}  // namespace examples
