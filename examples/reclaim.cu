// The CUDA kernel of reclaim.cpp.

#include <cstdint>

#include <sidus/view.hpp>

using word = std::uint32_t;

__global__ void blend(sidus::view<word> a, sidus::view<const word> b, sidus::view<const word> c) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < a.size()) a[i] = 3 * a[i] + 5 * b[i] + 7 * c[i];
}

void launch_blend(cudaStream_t stream, sidus::view<word> a, sidus::view<const word> b,
                  sidus::view<const word> c) {
  blend<<<static_cast<unsigned>((a.size() + 255) / 256), 256, 0, stream>>>(a, b, c);
}
