#include "problem.hpp"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <utility>

#include <fmt/core.h>

#include "matrices.hpp"
#include "matrix_market.hpp"
#include "scramble.hpp"

namespace examples::cholesky {
namespace {

// Allowances that every rank makes: for a tile's handle and its tasks in flight, and for the vectors of the
// solution and its check.
constexpr double bookkeeping_bytes_per_tile = 4096;
constexpr double vector_bytes_per_row = 8 * sizeof(double);

std::pair<std::string, std::unique_ptr<const symmetric_matrix>> load(const options& given,
                                                                     memory_budget& budget) {
  if (given.laplacian) return {"five-point Laplacian", std::make_unique<laplacian_matrix>(*given.laplacian)};
  if (given.dense) return {"generated dense", std::make_unique<dense_matrix>(*given.dense)};
  const std::string path = given.file.value_or("");
  return {path, std::make_unique<listed_matrix>(read_matrix_market_file(path, budget))};
}

/// Small tiles skip more zeros. Large ones run faster, once there are enough to keep every worker busy.
std::size_t default_tile(const symmetric_matrix& matrix, bool uses_gpus) {
  if (!matrix.dense() || matrix.order() < 8192) return 256;
  if (uses_gpus && matrix.order() >= 32768) return 2048;
  return matrix.order() < (uses_gpus ? 16384 : 32768) ? 512 : 1024;
}

sidus::mpi::block_cyclic squarest_grid(int ranks) {
  int rows = 1;
  for (int divisor = 2; divisor * divisor <= ranks; ++divisor) {
    if (ranks % divisor == 0) rows = divisor;
  }
  return {rows, ranks / rows};
}

/// Whether a rank may own or receive the tiles of a row. Row i of the factor updates both row i and column i.
bool may_hold(int rank, sidus::mpi::block_cyclic grid, std::size_t row) {
  return std::cmp_equal(row % static_cast<std::size_t>(grid.rows), rank / grid.columns) ||
         std::cmp_equal(row % static_cast<std::size_t>(grid.columns), rank % grid.columns);
}

}  // namespace

problem prepare(const options& given, int rank, int ranks, bool uses_gpus, memory_budget budget) {
  auto [name, matrix] = load(given, budget);
  const std::size_t order = matrix->order();
  const blocking blocks{order, std::min(order, given.tile.value_or(default_tile(*matrix, uses_gpus)))};
  const sidus::mpi::block_cyclic grid = squarest_grid(ranks);

  const std::string what = fmt::format("the factor of order {} in tiles of {}", order, blocks.tile);
  // This also covers the lists that the symbolic factorisation allocates before it finds a tile.
  budget.take(static_cast<double>(order) * vector_bytes_per_row +
                  static_cast<double>(blocks.count()) * bookkeeping_bytes_per_tile,
              what);
  tile_pattern pattern(*matrix, blocks, [&](std::size_t row, std::size_t column) {
    const double elements =
        static_cast<double>(blocks[row].size()) * static_cast<double>(blocks[column].size());
    budget.take(bookkeeping_bytes_per_tile + (may_hold(rank, grid, row) ? elements * sizeof(double) : 0),
                what);
  });
  return {std::move(name), std::move(matrix), std::move(pattern), grid};
}

std::uint64_t fingerprint(const problem& posed) {
  const auto [order, tile] = posed.pattern.blocks();
  std::uint64_t hash = scramble(order, tile);
  // The generated dense matrix follows from its order, and takes long to visit.
  if (dynamic_cast<const dense_matrix*>(posed.matrix.get()) != nullptr) return hash;
  posed.matrix->for_each_entry({0, order}, {0, order}, [&](const entry& at) {
    hash = scramble(scramble(hash, std::bit_cast<std::uint64_t>(at.value)), scramble(at.row, at.column));
  });
  return hash;
}

}  // namespace examples::cholesky
