#pragma once

// The kinds of matrix that the solvers offer.

#include <cstddef>
#include <vector>

#include "matrix.hpp"

namespace examples {

/// A list of entries, such as a file holds.
class listed_matrix final : public symmetric_matrix {
 public:
  /// `lower` is sorted by column and then by row, and names no position twice.
  listed_matrix(std::size_t order, std::vector<entry> lower);

  [[nodiscard]] std::size_t order() const override { return order_; }
  [[nodiscard]] bool dense() const override;
  void for_each_entry(range rows, range columns, const visitor& visit) const override;

 private:
  std::size_t order_;
  std::vector<entry> lower_;
};

/// The five-point Laplacian, with zero boundary values, on the first `order` points of the smallest square
/// grid that has so many. It stores nothing.
class laplacian_matrix final : public symmetric_matrix {
 public:
  explicit laplacian_matrix(std::size_t order);

  [[nodiscard]] std::size_t order() const override { return order_; }
  [[nodiscard]] bool dense() const override { return false; }
  void for_each_entry(range rows, range columns, const visitor& visit) const override;

 private:
  std::size_t order_;
  std::size_t width_;
};

/// Pseudo-random entries in [-1, 1) under a diagonal that dominates them, which makes the matrix positive
/// definite. It stores nothing.
class dense_matrix final : public symmetric_matrix {
 public:
  explicit dense_matrix(std::size_t order) : order_(order) {}

  [[nodiscard]] std::size_t order() const override { return order_; }
  [[nodiscard]] bool dense() const override { return true; }
  void for_each_entry(range rows, range columns, const visitor& visit) const override;

 private:
  std::size_t order_;
};

}  // namespace examples
