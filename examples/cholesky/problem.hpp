#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <sidus/mpi/distributed.hpp>

#include "matrix.hpp"
#include "memory_budget.hpp"
#include "options.hpp"
#include "tile_pattern.hpp"

namespace examples::cholesky {

/// What each rank works out for itself before the first task.
struct problem {
  std::string name;
  std::unique_ptr<const symmetric_matrix> matrix;
  tile_pattern pattern;
  sidus::mpi::block_cyclic grid;
};

/// Reads or generates the matrix and finds the tiles of its factor, without communicating. Throws a
/// `std::runtime_error` if the input is bad, or if this rank's part would not fit in `budget`.
[[nodiscard]] problem prepare(const options& given, int rank, int ranks, bool uses_gpus,
                              memory_budget budget);

/// A hash of the matrix and the tile size, by which ranks can tell that they were given the same problem.
[[nodiscard]] std::uint64_t fingerprint(const problem& posed);

}  // namespace examples::cholesky
