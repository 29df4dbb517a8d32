#pragma once

// What the CPU and CUDA bodies of kernels.hpp share. The launches are defined in kernels.cu.

#include <cstddef>

#include <sidus/view.hpp>

#ifdef __CUDACC__
#define ON_HOST_AND_DEVICE __host__ __device__
#else
#define ON_HOST_AND_DEVICE
#endif

struct CUstream_st;

namespace examples::stencil {

using input = sidus::view<const double, 2>;
using output = sidus::view<double, 2>;

/// The share of its difference from each neighbour that a cell gains in a step. Above 1/4 it is unstable.
inline constexpr double rate = 0.2;

/// A tile, with the row or the column that lies next to each of its sides.
struct surrounded {
  input u, above, below, before, after;

  [[nodiscard]] ON_HOST_AND_DEVICE double next(std::size_t i, std::size_t j) const {
    const double around =
        (i != 0 ? u(i - 1, j) : above(0, j)) + (i + 1 != u.rows() ? u(i + 1, j) : below(0, j)) +
        (j != 0 ? u(i, j - 1) : before(i, 0)) + (j + 1 != u.columns() ? u(i, j + 1) : after(i, 0));
    return u(i, j) + rate * (around - 4 * u(i, j));
  }
};

/// Copies cell `k` of each side that is long enough to have one.
ON_HOST_AND_DEVICE inline void copy_edge_cells(std::size_t k, const input& u, const output& top,
                                               const output& bottom, const output& left,
                                               const output& right) {
  if (k < u.columns()) {
    top(0, k) = u(0, k);
    bottom(0, k) = u(u.rows() - 1, k);
  }
  if (k < u.rows()) {
    left(k, 0) = u(k, 0);
    right(k, 0) = u(k, u.columns() - 1);
  }
}

void launch_copy_edges(CUstream_st* stream, input u, output top, output bottom, output left, output right);
void launch_diffuse(CUstream_st* stream, const surrounded& tile, output next);

}  // namespace examples::stencil
