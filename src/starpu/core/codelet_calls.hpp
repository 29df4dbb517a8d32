#pragma once

// Finding and calling a codelet's functions, and what its flags mean on a device.
//
// As in StarPU, a function may read its data in any stream. So it is called once that data is ready, or once
// every stream of the device waits for it. SIDUS_RUN_AHEAD, or the setting async_run_ahead, lets an
// asynchronous one be called as soon as its own stream does.

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {

/// Null if there is none. The function in the old scalar field is number 0.
[[nodiscard]] inline starpu_cpu_func_t kernel_of(const starpu_codelet& codelet, processor kind,
                                                 unsigned index) {
  const starpu_cpu_func_t* listed = kind == processor::cpu    ? codelet.cpu_funcs
                                    : kind == processor::cuda ? codelet.cuda_funcs
                                                              : codelet.opencl_funcs;
  if (listed[index] != nullptr || index != 0) return listed[index];
  return kind == processor::cpu    ? codelet.cpu_func
         : kind == processor::cuda ? codelet.cuda_func
                                   : codelet.opencl_func;
}

/// STARPU_MAXIMPLEMENTATIONS if there is none.
[[nodiscard]] inline unsigned first_kernel(const starpu_codelet& codelet, processor kind) {
  unsigned index = 0;
  while (index != STARPU_MAXIMPLEMENTATIONS && kernel_of(codelet, kind, index) == nullptr) ++index;
  return index;
}

/// Those of `among` that the codelet has a function for, and that `where` allows. -1 means the codelet's.
[[nodiscard]] inline std::uint8_t kinds_of(const starpu_codelet& codelet, std::int32_t where,
                                           std::uint8_t among) {
  const std::uint32_t allowed = where != -1 ? static_cast<std::uint32_t>(where) : codelet.where;
  std::uint8_t kinds = among & (allowed != 0 ? allowed / STARPU_CPU : 0xFF);
  const auto require = [&](processor kind) {
    if ((kinds & bit(kind)) != 0 && first_kernel(codelet, kind) == STARPU_MAXIMPLEMENTATIONS)
      kinds ^= bit(kind);
  };
  require(processor::cpu);
  require(processor::cuda);
  require(processor::opencl);
  return kinds;
}
static_assert(STARPU_CUDA == STARPU_CPU * bit(processor::cuda) &&
              STARPU_OPENCL == STARPU_CPU * bit(processor::opencl));

/// What a device must know. They hold for whichever of the codelet's implementations is chosen.
[[nodiscard]] kernel_traits traits_of_codelet(const starpu_codelet& codelet, processor kind);

/// Calls a task's kernel. The device has waited for its data, if its traits ask for that.
void call_on_device(const starpu_codelet& codelet, processor kind, unsigned index, stream& line,
                    void** buffers, void* argument);

/// Calls a codelet that is no task's, such as a reduction's or a conversion's: as the calling worker if
/// `line` is its stream, and otherwise on the host. A device knows nothing of it, so this waits for the
/// stream both before and after.
void call_codelet(const starpu_codelet& codelet, stream* line, void** buffers, void* argument);

}  // namespace sidus::detail::capi
