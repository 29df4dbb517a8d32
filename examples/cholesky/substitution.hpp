#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace examples::cholesky {

/// A ← A L⁻ᵀ for each of several pairs of tiles, within one stretch of columns. What the columns before it
/// contribute has been subtracted already.
struct substitution {
  /// Arrays on the device, with the address of each tile.
  const double* const* l;
  double* const* a;
  std::size_t tiles;
  std::size_t l_ld;
  std::size_t a_ld;
  /// Of A.
  std::size_t rows;
  std::size_t first;
  std::size_t columns;
};

/// Enqueues it as one kernel, which is quick for up to a few hundred columns.
[[nodiscard]] cudaError_t launch_substitution(cudaStream_t stream, const substitution& job);

}  // namespace examples::cholesky
