// The rows of A are independent, so each thread has one. It keeps a panel of the row's columns in registers,
// subtracts what the earlier panels contribute, and then solves for the panel by forward substitution.

#include "substitution.hpp"

namespace examples::cholesky {
namespace {

constexpr int panel = 32;
constexpr int rows_per_block = 128;

__global__ void __launch_bounds__(rows_per_block) substitute(substitution job) {
  // A square of L, by columns. Zeros continue L beyond its last row.
  __shared__ __align__(16) double square[panel][panel];
  const int columns = static_cast<int>(job.columns);
  const std::size_t row = blockIdx.x * std::size_t{rows_per_block} + threadIdx.x;
  const bool has_row = row < job.rows;
  const double* const l = job.l[blockIdx.y] + job.first + job.first * job.l_ld;
  double* const a = job.a[blockIdx.y] + (has_row ? row : 0) + job.first * job.a_ld;

  for (int start = 0; start < columns; start += panel) {
    double x[panel];
#pragma unroll
    for (int j = 0; j != panel; ++j) x[j] = has_row && start + j < columns ? a[(start + j) * job.a_ld] : 0;

    for (int earlier = 0; earlier <= start; earlier += panel) {
      __syncthreads();
#pragma unroll
      for (int pass = 0; pass != panel * panel / rows_per_block; ++pass) {
        const int at = pass * rows_per_block + static_cast<int>(threadIdx.x);
        const int i = start + at % panel;
        const int j = earlier + at / panel;
        square[at / panel][at % panel] = i < columns && j <= i ? l[i + j * job.l_ld] : 0;
      }
      __syncthreads();
      if (earlier == start || !has_row) continue;
#pragma unroll 8
      for (int p = 0; p < panel; ++p) {
        const double known = a[(earlier + p) * job.a_ld];
#pragma unroll
        for (int j = 0; j != panel; ++j) x[j] -= known * square[p][j];
      }
    }

    if (threadIdx.x < panel && start + threadIdx.x < job.columns)
      square[threadIdx.x][threadIdx.x] = 1 / square[threadIdx.x][threadIdx.x];
    __syncthreads();
#pragma unroll
    for (int p = 0; p < panel; ++p) {
      x[p] *= square[p][p];
#pragma unroll
      for (int j = 0; j < panel; ++j) {
        if (j > p) x[j] -= x[p] * square[p][j];
      }
      if (has_row && start + p < columns) a[(start + p) * job.a_ld] = x[p];
    }
  }
}

}  // namespace

cudaError_t launch_substitution(cudaStream_t stream, const substitution& job) {
  const dim3 blocks(static_cast<unsigned>((job.rows + rows_per_block - 1) / rows_per_block),
                    static_cast<unsigned>(job.tiles));
  substitute<<<blocks, rows_per_block, 0, stream>>>(job);
  return cudaGetLastError();
}

}  // namespace examples::cholesky
