#include "support/blend.hpp"

#include "support/simulated_device.hpp"

namespace sidus::test {

void launch_blend(CUstream_st* stream, const blend_job& job);  // In blend.cu.

void blend_on_cuda(cuda_queue& queue, const blend_job& job) {
  if (auto* simulated = dynamic_cast<simulated_queue*>(&queue)) {
    return simulated->enqueue([job] {
      for (std::size_t i = 0; i != job.count; ++i)
        job.out[i] = blend_word(job, job.out[i], job.a[i], job.b[i], i);
    });
  }
#ifdef HAVE_CUDA
  launch_blend(queue.stream(), job);
#endif
}

const opencl_program& blend_program() {
  static const auto program = opencl_program::from_string(R"(
      kernel void blend(global uint* out, global const uint* a, global const uint* b, uint keep, uint salt) {
        const size_t i = get_global_id(0);
        out[i] = (keep == 0 ? 0 : out[i] * (keep == 1 ? 31 : 1)) + a[i] * 31 + b[i] * 7 + salt + (uint)i;
      })");
  return program;
}

}  // namespace sidus::test
