// The CUDA kernel of vector_scale.cpp. Only kernels need nvcc.

#include <sidus/view.hpp>

__global__ void scale(sidus::view<float> x, float factor) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < x.size()) x[i] *= factor;
}

void launch_scale(cudaStream_t stream, sidus::view<float> x, float factor) {
  scale<<<static_cast<unsigned>((x.size() + 255) / 256), 256, 0, stream>>>(x, factor);
}
