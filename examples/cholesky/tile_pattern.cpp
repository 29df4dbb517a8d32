#include "tile_pattern.hpp"

namespace examples::cholesky {

// Eliminating a column fills tile (i, j) for any two of its rows i > j. It is enough to hand its rows to the
// column of the first of them, its parent, which hands them on in its turn.
tile_pattern::tile_pattern(const symmetric_matrix& matrix, blocking blocks, const observer& found)
    : blocks_(blocks), below_(blocks.count()) {
  const std::size_t count = blocks.count();
  std::vector<std::vector<std::size_t>> children(count);
  std::vector<std::size_t> last_column_of_row(count, count);

  for (std::size_t column = 0; column != count; ++column) {
    std::vector<std::size_t>& rows = below_[column];
    const auto add = [&](std::size_t row) {
      if (last_column_of_row[row] == column) return;
      last_column_of_row[row] = column;
      found(row, column);
      if (row != column) rows.push_back(row);
    };

    add(column);
    if (matrix.dense()) {
      for (std::size_t row = column + 1; row != count; ++row) add(row);
    } else {
      matrix.for_each_entry({blocks[column].last, blocks.order}, blocks[column],
                            [&](const entry& at) { add(at.row / blocks.tile); });
    }
    for (const std::size_t child : children[column]) std::ranges::for_each(below_[child], add);

    std::ranges::sort(rows);
    if (!rows.empty()) children[rows.front()].push_back(column);
  }
}

std::size_t tile_pattern::tile_count() const {
  std::size_t count = 0;
  for (const auto& rows : below_) count += 1 + rows.size();
  return count;
}

double tile_pattern::flops() const {
  double total = 0;
  for (std::size_t column = 0; column != below_.size(); ++column) {
    const auto width = static_cast<double>(blocks_[column].size());
    double height = 0;
    for (const std::size_t row : below_[column]) height += static_cast<double>(blocks_[row].size());
    // The diagonal tile, the triangular solves below it, and the symmetric update to its right.
    total += width * width * width / 3 + height * width * width + height * height * width;
  }
  return total;
}

}  // namespace examples::cholesky
