#include "row_blocks.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include <fmt/core.h>

namespace examples::gradients {
namespace {

/// An allowance for the vectors of the iteration and of the check.
constexpr double vector_bytes_per_row = 16 * sizeof(double);

std::vector<double> positive_diagonal(const symmetric_matrix& a) {
  std::vector<double> diagonal(a.order());
  for_all_entries(a, [&](const entry& at) {
    if (at.row == at.column) diagonal[at.row] = at.value;
  });
  for (std::size_t i = 0; i != diagonal.size(); ++i) {
    if (diagonal[i] > 0) continue;
    throw std::runtime_error(
        fmt::format("the matrix is not positive definite: A({0},{0}) is {1}", i + 1, diagonal[i]));
  }
  return diagonal;
}

}  // namespace

row_blocks cut_into_blocks(const symmetric_matrix& a, std::size_t count, int rank, int ranks,
                           memory_budget& budget) {
  const std::size_t order = a.order();
  const std::string what = fmt::format("a system of order {}", order);
  budget.take(static_cast<double>(order) * vector_bytes_per_row, what);
  row_blocks cut{{}, {}, positive_diagonal(a)};
  count = std::min(count, order);
  for (std::size_t s = 0; s != count; ++s) {
    cut.segments.push_back({{s * order / count, (s + 1) * order / count},
                            static_cast<int>(s * static_cast<std::size_t>(ranks) / count)});
  }
  const auto segment_of = [&](std::size_t row) { return ((row + 1) * count - 1) / order; };

  // Every rank counts each block's entries. The owner also counts those of row i, in `row_starts[i]`.
  for_all_entries(a, [&](const entry& at) {
    const auto [rows, owner] = cut.segments[segment_of(at.row)];
    csr_block& block = cut.blocks[{segment_of(at.row), segment_of(at.column)}];
    ++block.entries;
    if (owner != rank) return;
    if (block.row_starts.empty()) {
      budget.take(static_cast<double>(rows.size() * sizeof(std::int64_t)), what);
      block.row_starts.resize(rows.size() + 1);
    }
    ++block.row_starts[at.row - rows.first];
  });

  // The counts become the rows' ends, which move back to their starts as the entries go in.
  for (auto& [position, block] : cut.blocks) {
    if (cut.segments[position.first].owner != rank) continue;
    budget.take(static_cast<double>(block.entries * (sizeof(double) + sizeof(std::int64_t))), what);
    std::partial_sum(block.row_starts.begin(), block.row_starts.end(), block.row_starts.begin());
    block.values.resize(block.entries);
    block.column_indices.resize(block.entries);
  }
  for_all_entries(a, [&](const entry& at) {
    const std::size_t i = segment_of(at.row);
    const std::size_t j = segment_of(at.column);
    if (cut.segments[i].owner != rank) return;
    csr_block& block = cut.blocks[{i, j}];
    const auto k = static_cast<std::size_t>(--block.row_starts[at.row - cut.segments[i].rows.first]);
    block.values[k] = at.value;
    block.column_indices[k] = static_cast<std::int64_t>(at.column - cut.segments[j].rows.first);
  });
  return cut;
}

}  // namespace examples::gradients
