// The CUDA kernel of c_ring.c.

#include <cstddef>
#include <cstdint>

__global__ void increment(std::uint32_t* token, std::size_t words) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < words) ++token[i];
}

extern "C" void launch_increment(cudaStream_t stream, std::uint32_t* token, std::size_t words) {
  increment<<<static_cast<unsigned>((words + 255) / 256), 256, 0, stream>>>(token, words);
}
