#include "starpu/core/codelet_calls.hpp"

#include <fmt/format.h>

#include "starpu/core/workers.hpp"

namespace sidus::detail::capi {
namespace {

static_assert(STARPU_CUDA_ASYNC == STARPU_OPENCL_ASYNC);  // NOLINT(misc-redundant-expression)

bool has_kernel_flag(const starpu_codelet& codelet, processor kind, unsigned index, int flag) {
  return ((kind == processor::cuda ? codelet.cuda_flags : codelet.opencl_flags)[index] & flag) != 0;
}

}  // namespace

kernel_traits traits_of_codelet(const starpu_codelet& codelet, processor kind) {
  const std::optional<bool> run_ahead = running->runtime->configured().async_run_ahead;
  kernel_traits traits;
  for (unsigned index = 0; index != STARPU_MAXIMPLEMENTATIONS; ++index) {
    if (kernel_of(codelet, kind, index) == nullptr) continue;
    const bool blocks = !has_kernel_flag(codelet, kind, index, STARPU_CUDA_ASYNC);
    const bool runs_ahead = has_kernel_flag(codelet, kind, index, SIDUS_RUN_AHEAD) || run_ahead == true;
    traits.blocks = traits.blocks || blocks;
    traits.needs_ready_data = traits.needs_ready_data || blocks || !runs_ahead;
  }
  traits.accepts_fence = !traits.blocks && run_ahead != false;
  return traits;
}

void call_on_device(const starpu_codelet& codelet, processor kind, unsigned index, stream& line,
                    void** buffers, void* argument) {
  // It may share a workspace with its worker's earlier kernels, and use that in another stream.
  if (!has_kernel_flag(codelet, kind, index, STARPU_CUDA_ASYNC)) line.drain();
  kernel_of(codelet, kind, index)(buffers, argument);
}

void call_codelet(const starpu_codelet& codelet, stream* line, void** buffers, void* argument) {
  const on_stream as_worker(line);
  const processor kind = line != nullptr ? current_worker->kind : processor::cpu;
  const unsigned index = first_kernel(codelet, kind);
  if (index == STARPU_MAXIMPLEMENTATIONS) {
    fatal(
        located_on_rank(fmt::format("the reduction or conversion codelet \"{}\" has no function for the "
                                    "worker that needs it, nor for a CPU",
                                    codelet.name != nullptr ? codelet.name : "")));
  }
  if (line == nullptr) return kernel_of(codelet, kind, index)(buffers, argument);
  line->drain();
  kernel_of(codelet, kind, index)(buffers, argument);
  line->drain();
}

}  // namespace sidus::detail::capi
