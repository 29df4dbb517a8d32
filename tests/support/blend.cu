#include "blend.hpp"

namespace sidus::test {

__global__ void blend_kernel(blend_job job) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < job.count) job.out[i] = blend_word(job, job.out[i], job.a[i], job.b[i], i);
}

void launch_blend(cudaStream_t stream, const blend_job& job) {
  if (job.count != 0) blend_kernel<<<static_cast<unsigned>((job.count + 255) / 256), 256, 0, stream>>>(job);
}

}  // namespace sidus::test
