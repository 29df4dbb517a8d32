#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "matrix.hpp"

namespace examples::cholesky {

/// Cuts `order` rows or columns into blocks of `tile`. The last block may be smaller.
struct blocking {
  std::size_t order;
  std::size_t tile;

  [[nodiscard]] std::size_t count() const { return (order - 1) / tile + 1; }
  [[nodiscard]] range operator[](std::size_t block) const {
    return {block * tile, std::min((block + 1) * tile, order)};
  }
};

/// The tiles of the Cholesky factor that are not zero: the diagonal, the matrix's own, and the fill.
class tile_pattern {
 public:
  using observer = std::function<void(std::size_t row, std::size_t column)>;

  /// A symbolic factorisation. It tells `found` of each tile as it goes, which may throw to stop it.
  tile_pattern(const symmetric_matrix& matrix, blocking blocks, const observer& found);

  [[nodiscard]] const blocking& blocks() const { return blocks_; }
  /// The rows of the tiles below the diagonal in a column of tiles, in rising order.
  [[nodiscard]] std::span<const std::size_t> below(std::size_t column) const { return below_[column]; }
  [[nodiscard]] std::size_t tile_count() const;
  /// The floating-point operations of a factorisation that treats each of these tiles as dense.
  [[nodiscard]] double flops() const;

 private:
  blocking blocks_;
  std::vector<std::vector<std::size_t>> below_;
};

}  // namespace examples::cholesky
