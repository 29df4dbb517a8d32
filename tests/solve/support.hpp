#pragma once

#include <cstddef>
#include <vector>

#include "matrix.hpp"

namespace examples::cholesky {

using table = std::vector<std::vector<double>>;

/// Both triangles, row by row.
inline table as_table(const symmetric_matrix& a) {
  table rows(a.order(), std::vector<double>(a.order()));
  a.for_each_entry({0, a.order()}, {0, a.order()},
                   [&](const entry& at) { rows[at.row][at.column] = rows[at.column][at.row] = at.value; });
  return rows;
}

}  // namespace examples::cholesky
