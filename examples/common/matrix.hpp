#pragma once

#include <cstddef>
#include <functional>

namespace examples {

/// The indices from `first` up to, but without, `last`.
struct range {
  std::size_t first = 0;
  std::size_t last = 0;

  [[nodiscard]] std::size_t size() const { return last - first; }
  [[nodiscard]] bool contains(std::size_t index) const { return first <= index && index < last; }
};

/// Rows and columns count from 0.
struct entry {
  std::size_t row = 0;
  std::size_t column = 0;
  double value = 0;
};

/// The matrix of a problem, known by its lower triangle. Any number of threads may read it at once.
class symmetric_matrix {
 public:
  using visitor = std::function<void(const entry&)>;

  virtual ~symmetric_matrix() = default;

  [[nodiscard]] virtual std::size_t order() const = 0;
  /// Whether every entry is stored, so that there is no point in looking for empty tiles.
  [[nodiscard]] virtual bool dense() const = 0;
  /// Visits the stored entries of a block that lie on or below the diagonal, column by column. The block
  /// must lie inside the matrix.
  virtual void for_each_entry(range rows, range columns, const visitor& visit) const = 0;
};

}  // namespace examples
