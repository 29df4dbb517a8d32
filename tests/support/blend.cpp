#include "support/blend.hpp"

#include "support/simulated_device.hpp"

namespace sidus::test {

void launch_blend(CUstream_st* stream, const blend_job& job);  // In blend.cu.
void launch_blends(CUstream_st* stream, const blend_job* jobs, std::size_t job_count, std::size_t count);

namespace {

void run_job(const blend_job& job) {
  for (std::size_t i = 0; i != job.count; ++i)
    job.out[i] = blend_word(job, job.out[i], job.a[i], job.b[i], i);
}

}  // namespace

void blend_on_cuda(cuda_queue& queue, const blend_job& job) {
  if (auto* simulated = dynamic_cast<simulated_queue*>(&queue)) {
    return simulated->enqueue([job] { run_job(job); });
  }
#ifdef HAVE_CUDA
  launch_blend(queue.stream(), job);
#endif
}

void blend_batch_on_cuda(cuda_queue& queue, view<const blend_job> jobs, [[maybe_unused]] std::size_t count) {
  if (auto* simulated = dynamic_cast<simulated_queue*>(&queue)) {
    // Backwards, which shows if one depends on another.
    return simulated->enqueue([jobs] {
      for (std::size_t left = jobs.size(); left != 0; --left) run_job(jobs[left - 1]);
    });
  }
#ifdef HAVE_CUDA
  launch_blends(queue.stream(), jobs.data(), jobs.size(), count);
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
