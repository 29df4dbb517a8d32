#include "tile_pattern.hpp"

#include <gtest/gtest.h>

#include <cstddef>
#include <set>
#include <utility>
#include <vector>

#include "matrices.hpp"
#include "scramble.hpp"

namespace examples::cholesky {
namespace {

using tile_set = std::set<std::pair<std::size_t, std::size_t>>;

tile_pattern pattern_of(const symmetric_matrix& a, std::size_t tile) {
  return {a, {a.order(), tile}, [](std::size_t, std::size_t) {}};
}

tile_set below_diagonal(const tile_pattern& pattern) {
  tile_set tiles;
  for (std::size_t column = 0; column != pattern.blocks().count(); ++column) {
    for (const std::size_t row : pattern.below(column)) tiles.emplace(row, column);
  }
  return tiles;
}

tile_set fill_by_definition(const std::vector<entry>& lower, blocking blocks) {
  tile_set tiles;
  for (const entry& at : lower) tiles.emplace(at.row / blocks.tile, at.column / blocks.tile);
  for (std::size_t k = 0; k != blocks.count(); ++k) {
    tiles.erase({k, k});
    for (std::size_t j = k + 1; j < blocks.count(); ++j) {
      for (std::size_t i = j + 1; i < blocks.count(); ++i) {
        if (tiles.contains({i, k}) && tiles.contains({j, k})) tiles.emplace(i, j);
      }
    }
  }
  return tiles;
}

TEST(TilePattern, KeepsTheDiagonalEvenWhereTheMatrixIsEmpty) {
  EXPECT_EQ(pattern_of(listed_matrix(7, {}), 2).tile_count(), 4U);
}

TEST(TilePattern, FillsBehindAFullFirstColumn) {
  const listed_matrix a(4, {{1, 0, 1}, {2, 0, 1}, {3, 0, 1}});
  EXPECT_EQ(pattern_of(a, 1).tile_count(), 10U);
}

TEST(TilePattern, AddsNothingToAFullLastRow) {
  const listed_matrix a(4, {{3, 0, 1}, {3, 1, 1}, {3, 2, 1}});
  EXPECT_EQ(below_diagonal(pattern_of(a, 1)), (tile_set{{3, 0}, {3, 1}, {3, 2}}));
}

TEST(TilePattern, KeepsALaplacianInItsBand) {
  EXPECT_EQ(pattern_of(laplacian_matrix(10000), 256).tile_count(), 40U + 39U);
}

TEST(TilePattern, MatchesEliminationOnRandomMatrices) {
  for (std::size_t order = 1; order != 80; ++order) {
    std::vector<entry> lower;
    for (std::size_t column = 0; column != order; ++column) {
      for (std::size_t row = column; row != order; ++row) {
        if (noise(row * order, column) > 0.95) lower.push_back({row, column, 1});
      }
    }
    const blocking blocks{order, 1 + order % 4};
    EXPECT_EQ(below_diagonal(pattern_of(listed_matrix(order, lower), blocks.tile)),
              fill_by_definition(lower, blocks))
        << "order " << order;
  }
}

TEST(TilePattern, ReportsEveryTileOnce) {
  std::vector<std::pair<std::size_t, std::size_t>> seen;
  const tile_pattern pattern(laplacian_matrix(50), {50, 3},
                             [&](std::size_t row, std::size_t column) { seen.emplace_back(row, column); });
  EXPECT_EQ(seen.size(), pattern.tile_count());
  EXPECT_EQ(tile_set(seen.begin(), seen.end()).size(), seen.size());
}

TEST(TilePattern, CountsAThirdOfTheCubeForADenseMatrix) {
  EXPECT_NEAR(pattern_of(dense_matrix(300), 64).flops(), 9e6, 1e-3);
}

}  // namespace
}  // namespace examples::cholesky
