#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "matrix.hpp"
#include "memory_budget.hpp"

namespace examples::gradients {

/// Consecutive rows of the matrix and of every vector, and the rank that owns them.
struct segment {
  range rows;
  int owner = 0;
};

/// The entries in the rows of one segment and the columns of another, with indices from 0. Only the owner of
/// the rows has the arrays.
struct csr_block {
  std::size_t entries = 0;
  std::vector<double> values;
  std::vector<std::int64_t> row_starts;
  std::vector<std::int64_t> column_indices;
};

/// What one rank keeps of a matrix.
struct row_blocks {
  std::vector<segment> segments;
  /// By the segments of their rows and of their columns. Empty blocks are left out.
  std::map<std::pair<std::size_t, std::size_t>, csr_block> blocks;
  std::vector<double> diagonal;
};

/// Cuts the matrix into `count` segments, or one for each row if that is fewer. Throws a `std::runtime_error`
/// if the blocks are beyond the budget, or if a diagonal entry is not positive.
[[nodiscard]] row_blocks cut_into_blocks(const symmetric_matrix& a, std::size_t count, int rank, int ranks,
                                         memory_budget& budget);

/// Visits the entries of both triangles.
template <class Visitor>
void for_all_entries(const symmetric_matrix& a, Visitor visit) {
  a.for_each_entry({0, a.order()}, {0, a.order()}, [&](const entry& lower) {
    visit(lower);
    if (lower.row != lower.column) visit(entry{lower.column, lower.row, lower.value});
  });
}

}  // namespace examples::gradients
