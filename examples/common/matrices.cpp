#include "matrices.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "scramble.hpp"

namespace examples {

listed_matrix::listed_matrix(std::size_t order, std::vector<entry> lower)
    : order_(order), lower_(std::move(lower)) {}

bool listed_matrix::dense() const {
  const auto order = static_cast<double>(order_);
  return static_cast<double>(lower_.size()) == order * (order + 1) / 2;
}

void listed_matrix::for_each_entry(range rows, range columns, const visitor& visit) const {
  const auto position = [](const entry& at) { return std::pair(at.column, at.row); };
  for (std::size_t column = columns.first; column < columns.last; ++column) {
    auto next = std::ranges::lower_bound(lower_, std::pair(column, rows.first), {}, position);
    for (; next != lower_.end() && next->column == column && next->row < rows.last; ++next) visit(*next);
  }
}

laplacian_matrix::laplacian_matrix(std::size_t order)
    : order_(order), width_(static_cast<std::size_t>(std::ceil(std::sqrt(static_cast<double>(order))))) {}

void laplacian_matrix::for_each_entry(range rows, range columns, const visitor& visit) const {
  for (std::size_t point = columns.first; point < columns.last; ++point) {
    const std::size_t right = point + 1;
    const std::size_t below = point + width_;
    if (rows.contains(point)) visit({point, point, 4});
    if (rows.contains(right) && right % width_ != 0) visit({right, point, -1});
    if (rows.contains(below)) visit({below, point, -1});
  }
}

void dense_matrix::for_each_entry(range rows, range columns, const visitor& visit) const {
  for (std::size_t column = columns.first; column < columns.last; ++column) {
    for (std::size_t row = std::max(rows.first, column); row < rows.last; ++row) {
      visit({row, column, row == column ? static_cast<double>(order_) : noise(row, column)});
    }
  }
}

}  // namespace examples
