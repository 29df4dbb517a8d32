// Solves A x = b by P A = L U, with partial pivoting, in block-cyclic tiles.
//
// A pivot may lie on any rank, and which rows change places is known only when the tasks run. So every tile
// of a column takes part in each exchange, but only the rows that move travel: the top tile goes down the
// column, and the pivot rows come up it as a reduction.

#include <cblas.h>
#include <lapacke.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <sidus/mpi.hpp>

#include "job.hpp"
#include "ranks.hpp"
#include "scramble.hpp"

namespace {

using input = sidus::view<const double, 2>;
using output = sidus::view<double, 2>;
using tiles = sidus::mpi::tiled_matrix<double>;

struct options {
  std::size_t size = 2000;
  std::size_t tile = 250;
};

/// For a row of a panel's top tile: where its new contents come from, and where its old ones go. Rows count
/// from the top of the panel.
struct row_move {
  std::size_t from;
  std::size_t to;
};
using row_moves = sidus::view<const row_move>;
using panel_pivots = sidus::mpi::distributed<row_move>;

/// The diagonal is 0, so there is no factorisation without pivoting. Column `n` is b.
double entry(std::size_t row, std::size_t column, std::size_t n) {
  return row == column && n > 1 ? 0 : examples::noise(examples::scramble(row, 1), column);
}

blasint count(std::size_t size) { return static_cast<blasint>(size); }

void factor_panel(sidus::view_list<output> column, sidus::view<row_move> moves, output whole) {
  const auto for_each_row = [&](auto visit) {
    for (std::size_t index = 0, first = 0; index != column.size(); first += column[index++].rows()) {
      const output tile = column[index];
      for (std::size_t j = 0; j != tile.columns(); ++j) visit(&tile(0, j), &whole(first, j), tile.rows());
    }
  };
  for_each_row(
      [](double* in_tile, double* in_whole, std::size_t rows) { std::copy_n(in_tile, rows, in_whole); });
  std::vector<lapack_int> swaps(moves.size());
  if (LAPACKE_dgetrf_work(LAPACK_COL_MAJOR, count(whole.rows()), count(whole.columns()), whole.data(),
                          count(whole.ld()), swaps.data()) != 0)
    throw std::runtime_error("the matrix is singular");
  for_each_row(
      [](double* in_tile, double* in_whole, std::size_t rows) { std::copy_n(in_whole, rows, in_tile); });

  std::vector<std::size_t> origin(whole.rows());
  std::iota(origin.begin(), origin.end(), std::size_t{0});
  for (std::size_t row = 0; row != moves.size(); ++row)
    std::swap(origin[row], origin[static_cast<std::size_t>(swaps[row] - 1)]);
  for (std::size_t row = 0; row != origin.size(); ++row) {
    if (row < moves.size()) moves[row].from = origin[row];
    if (origin[row] < moves.size()) moves[origin[row]].to = row;
  }
}

/// Adds a tile's pivot rows to `rising`. Its first row is row `first` of the panel.
void give_rows(row_moves moves, input tile, output rising, std::size_t first) {
  for (std::size_t row = 0; row != moves.size(); ++row) {
    if (moves[row].from < first || moves[row].from >= first + tile.rows()) continue;
    for (std::size_t j = 0; j != tile.columns(); ++j) rising(row, j) += tile(moves[row].from - first, j);
  }
}

/// A tile below the top gives its pivot rows, and takes rows of the top tile in their place.
void trade_rows(row_moves moves, input top, output tile, output rising, std::size_t first) {
  give_rows(moves, tile, rising, first);
  for (std::size_t row = 0; row != moves.size(); ++row) {
    if (moves[row].to < first || moves[row].to >= first + tile.rows()) continue;
    for (std::size_t j = 0; j != tile.columns(); ++j) tile(moves[row].to - first, j) = top(row, j);
  }
}

/// Replaces b by the solution of L x = b or U x = b, where `factors` has both.
void solve_tile(input factors, output b, CBLAS_UPLO part) {
  cblas_dtrsm(CblasColMajor, CblasLeft, part, CblasNoTrans, part == CblasLower ? CblasUnit : CblasNonUnit,
              count(b.rows()), count(b.columns()), 1, factors.data(), count(factors.ld()), b.data(),
              count(b.ld()));
}

/// c -= a b
void update_tile(input a, input b, output c) {
  cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, count(c.rows()), count(c.columns()),
              count(a.columns()), -1, a.data(), count(a.ld()), b.data(), count(b.ld()), 1, c.data(),
              count(c.ld()));
}

class lu_solver {
 public:
  /// Overwrites `a` with its factors.
  lu_solver(const examples::job& here, const tiles& a, const options& given)
      : rt_(here.rt), world_(here.world), a_(a), side_(given.tile) {
    for (std::size_t k = 0; k != a.tile_rows(); ++k) {
      std::vector<sidus::mpi::distributed_ref<double, 2>> panel;
      for (std::size_t i = k; i != a.tile_rows(); ++i) panel.push_back(a(i, k));
      const std::size_t width = a(k, k).extent(1);
      pivots_.push_back(world_.distribute(rt_.vector<row_move>("pivots", width), a.owner(k, k)));
      world_.submit("panel", sidus::read_write(panel), write(pivots_[k]),
                    sidus::scratch<double>(given.size - k * side_, width), on_owner_of(a(k, k)),
                    sidus::priority(1), factor_panel);
      for (std::size_t j = k + 1; j != a.tile_rows(); ++j) {
        const sidus::priority urgency(j == k + 1 ? 1 : 0);  // The next panel waits for its column.
        exchange_rows(k, a, j, urgency);
        eliminate_below(k, a, j, urgency);
      }
      for (std::size_t j = 0; j != k; ++j) exchange_rows(k, a, j, sidus::priority(0));
    }
  }

  /// Overwrites `b`, which has one column of tiles, with the solution.
  void solve(const tiles& b) {
    const sidus::priority plain(0);
    for (std::size_t k = 0; k != a_.tile_rows(); ++k) exchange_rows(k, b, 0, plain);
    for (std::size_t k = 0; k != a_.tile_rows(); ++k) eliminate_below(k, b, 0, plain);
    for (std::size_t k = a_.tile_rows(); k-- != 0;) {
      world_.submit("solve", read(a_(k, k)), read_write(b(k, 0)), sidus::arguments(CblasUpper), solve_tile);
      for (std::size_t i = 0; i != k; ++i)
        world_.submit("update", read(a_(i, k)), read(b(k, 0)), read_write(b(i, 0)), on_owner_of(a_(i, k)),
                      update_tile);
    }
  }

 private:
  /// Applies the pivots of panel `k` to a column of tiles.
  void exchange_rows(std::size_t k, const tiles& m, std::size_t j, sidus::priority urgency) {
    const auto top = m(k, j);
    const auto rising =
        world_.distribute(rt_.matrix<double>("pivot rows", top.extent(0), top.extent(1)), top.owner());
    world_.submit("give rows", read(pivots_[k]), read(top), reduce(rising, sum_), on_owner_of(top),
                  sidus::arguments(std::size_t{0}), urgency, give_rows);
    for (std::size_t i = k + 1; i != m.tile_rows(); ++i) {
      world_.submit("trade rows", read(pivots_[k]), read(top), read_write(m(i, j)), reduce(rising, sum_),
                    sidus::arguments((i - k) * side_), urgency, trade_rows);
    }
    world_.copy(top, rising);
  }

  void eliminate_below(std::size_t k, const tiles& m, std::size_t j, sidus::priority urgency) {
    world_.submit("solve", read(a_(k, k)), read_write(m(k, j)), sidus::arguments(CblasLower), urgency,
                  solve_tile);
    for (std::size_t i = k + 1; i != m.tile_rows(); ++i)
      world_.submit("update", read(a_(i, k)), read(m(k, j)), read_write(m(i, j)), urgency, update_tile);
  }

  sidus::runtime& rt_;
  sidus::mpi::cluster& world_;
  const tiles& a_;
  const std::size_t side_;
  const sidus::reduction<double> sum_{0, std::plus{}};
  std::vector<panel_pivots> pivots_;
};

/// ‖A x - b‖ / (ε n (‖A‖ ‖x‖ + ‖b‖)) in the maximum norm, as the Linpack benchmark has it.
double scaled_residual(const std::vector<double>& x) {
  const std::size_t n = x.size();
  double residual = 0, norm_a = 0, norm_b = 0, norm_x = 0;
  for (std::size_t i = 0; i != n; ++i) {
    double sum = -entry(i, n, n), size = 0;
    for (std::size_t j = 0; j != n; ++j) {
      sum += entry(i, j, n) * x[j];
      size += std::abs(entry(i, j, n));
    }
    if (!std::isfinite(sum)) return std::numeric_limits<double>::infinity();
    residual = std::max(residual, std::abs(sum));
    norm_a = std::max(norm_a, size);
    norm_b = std::max(norm_b, std::abs(entry(i, n, n)));
    norm_x = std::max(norm_x, std::abs(x[i]));
  }
  return residual /
         (std::numeric_limits<double>::epsilon() * static_cast<double>(n) * (norm_a * norm_x + norm_b));
}

void run(const examples::job& here, const options& given) {
  sidus::mpi::cluster& world = here.world;
  const std::size_t n = given.size, side = given.tile;
  // A rank has its share of the matrix, and copies. Tasks take memory too.
  examples::require_memory(
      3 * sizeof(double) * std::pow(n, 2) / world.size() + 1024 * std::pow(n / side + 1, 3),
      "this --size, in tiles of this --tile,");
  const sidus::mpi::block_cyclic grid{here.grid()[0], here.grid()[1]};
  const tiles a = world.matrix<double>("A", {n, n}, {side, side}, grid);
  const tiles b = world.matrix<double>("b", {n, 1}, {side, 1}, grid);
  const auto fill = [n](output tile, std::size_t first_row, std::size_t first_column) {
    for (std::size_t j = 0; j != tile.columns(); ++j) {
      for (std::size_t i = 0; i != tile.rows(); ++i) tile(i, j) = entry(first_row + i, first_column + j, n);
    }
  };
  world.for_each_tile(a, {}, [&](std::size_t i, std::size_t j) {
    world.submit("fill", write(a(i, j)), sidus::arguments(i * side, j * side), fill);
    if (j == 0) world.submit("fill", write(b(i, 0)), sidus::arguments(i * side, n), fill);
  });
  world.wait();

  const auto start = std::chrono::steady_clock::now();
  lu_solver(here, a, given).solve(b);
  world.wait();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  // Only the first rank gets the solution.
  std::vector<double> x;
  for (std::size_t i = 0; i != b.tile_rows(); ++i) {
    if (const auto part = world.acquire(read(b(i, 0)), sidus::mpi::on_rank(0)))
      x.insert(x.end(), part->data(), part->data() + part->rows());
  }
  const double residual = world.rank() == 0 ? scaled_residual(x) : 0;
  if (examples::sum_over_ranks(residual < 16 ? 0 : 1) != 0)
    throw examples::shared_failure(
        fmt::format("the solution is wrong: its scaled residual is {:.3g}", residual));
  if (world.rank() != 0) return;
  fmt::print("order {0} in {1} x {1} tiles on {2} x {3} ranks\n", n, a.tile_rows(), grid.rows, grid.columns);
  fmt::print("the solution is right: scaled residual {:.2g}, {:.3f} s, {:.1f} GFLOP/s\n", residual,
             elapsed.count(), 2e-9 / 3 * std::pow(n, 3) / elapsed.count());
}

}  // namespace

int main(int argc, char** argv) {
  openblas_set_num_threads(1);  // The tasks are what runs in parallel.
  options given;
  examples::command_line line(
      "lu", "Solves a dense system by LU with partial pivoting, on the CPUs of all MPI ranks.");
  line.number("--size", given.size, 1, 200'000, "The order of the matrix");
  line.number("--tile", given.tile, 1, 65'536, "The order of a tile");
  return run_job(line, argc, argv, "cpu", [&](const examples::job& here) { run(here, given); });
}
