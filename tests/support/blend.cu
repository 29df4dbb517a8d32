#include "blend.hpp"

namespace sidus::test {

__global__ void blend_kernel(blend_job job) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < job.count) job.out[i] = blend_word(job, job.out[i], job.a[i], job.b[i], i);
}

void launch_blend(cudaStream_t stream, const blend_job& job) {
  if (job.count != 0) blend_kernel<<<static_cast<unsigned>((job.count + 255) / 256), 256, 0, stream>>>(job);
}

__global__ void blends_kernel(const blend_job* jobs) {
  const blend_job job = jobs[blockIdx.y];
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < job.count) job.out[i] = blend_word(job, job.out[i], job.a[i], job.b[i], i);
}

void launch_blends(cudaStream_t stream, const blend_job* jobs, std::size_t job_count, std::size_t count) {
  const dim3 blocks(static_cast<unsigned>((count + 255) / 256), static_cast<unsigned>(job_count));
  if (count != 0) blends_kernel<<<blocks, 256, 0, stream>>>(jobs);
}

}  // namespace sidus::test
