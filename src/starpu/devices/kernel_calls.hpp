#pragma once

// What a codelet's flags mean on a device.
//
// As in StarPU, a function may read its data in any stream. So it is called once that data is ready, or once
// every stream of the device waits for it. SIDUS_RUN_AHEAD, or the setting async_run_ahead, lets an
// asynchronous one be called as soon as its own stream does.

#include "starpu/tasks/kernels.hpp"

namespace sidus::detail::capi {

/// For the `work` of any C task. They hold for whichever of its implementations is chosen.
[[nodiscard]] kernel_traits traits_of_work(void* closure, processor kind);

/// Calls a task's kernel. The device has waited for its data, if its traits ask for that.
void call_on_device(const starpu_codelet& codelet, processor kind, unsigned index, stream& line,
                    void** buffers, void* argument);

/// Calls a reduction's or a conversion's function, of which the device knows nothing. So this waits for the
/// stream both before and after.
void call_between_kernels(const starpu_codelet& codelet, processor kind, unsigned index, stream& line,
                          void** buffers, void* argument);

}  // namespace sidus::detail::capi
