#include <algorithm>

#include "launches.hpp"

namespace examples::stencil {
namespace {

constexpr unsigned threads = 256;

unsigned blocks_for(std::size_t size) { return static_cast<unsigned>((size + threads - 1) / threads); }

__device__ std::size_t thread_index() { return blockIdx.x * std::size_t{blockDim.x} + threadIdx.x; }

__global__ void copy_edges(input u, output top, output bottom, output left, output right) {
  copy_edge_cells(thread_index(), u, top, bottom, left, right);
}

__global__ void diffuse(surrounded tile, output next) {
  const std::size_t i = thread_index() % next.rows();
  const std::size_t j = thread_index() / next.rows();
  if (j < next.columns()) next(i, j) = tile.next(i, j);
}

}  // namespace

void launch_copy_edges(cudaStream_t stream, input u, output top, output bottom, output left, output right) {
  copy_edges<<<blocks_for(std::max(u.rows(), u.columns())), threads, 0, stream>>>(u, top, bottom, left,
                                                                                  right);
}

void launch_diffuse(cudaStream_t stream, const surrounded& tile, output next) {
  diffuse<<<blocks_for(next.size()), threads, 0, stream>>>(tile, next);
}

}  // namespace examples::stencil
