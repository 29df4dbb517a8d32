// The CUDA kernel of ring.cpp.

#include <cstdint>

#include <sidus/view.hpp>

using word = std::uint32_t;

__global__ void increment(sidus::view<const word> from, sidus::view<word> to) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < to.size()) to[i] = from[i] + 1;
}

void launch_increment(cudaStream_t stream, sidus::view<const word> from, sidus::view<word> to) {
  increment<<<static_cast<unsigned>((to.size() + 255) / 256), 256, 0, stream>>>(from, to);
}
