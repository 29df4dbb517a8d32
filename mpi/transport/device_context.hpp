#pragma once

#include <functional>

#include "driver/device_kinds.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {

/// The device whose context MPI needs: the first device if MPI is given its buffers, or else the host.
[[nodiscard]] inline memory_id context_for_mpi(engine& runtime, bool takes_devices = false) {
  const bool is_aware = takes_devices || runtime.configured().cuda_aware_mpi.value_or(false);
  constexpr memory_id first{1};
  return is_aware && runtime.workers().device_count() != 0 &&
                 about_kind(runtime.values().device_at(first).kind()).has_mpi_buffers
             ? first
             : memory_id::host;
}

/// A GPU-aware MPI may move any open request inside any call that progresses, and then uses the calling
/// thread's context. So such calls are made in here. For the host it only calls the function.
template <class Function>
void with_context_of(engine& runtime, memory_id device, Function function) {
  if (device == memory_id::host) return function();
  runtime.values().device_at(device).while_current(std::ref(function));
}

}  // namespace sidus::detail
