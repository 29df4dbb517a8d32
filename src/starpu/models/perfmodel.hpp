#pragma once

#include <starpu.h>

namespace sidus::detail::capi {

/// The functions that the application has set for these devices; null where it has set none.
[[nodiscard]] starpu_perfmodel_per_arch functions_for(const starpu_perfmodel& model,
                                                      const starpu_perfmodel_arch& arch,
                                                      unsigned implementation);

/// The first worker of the architecture's first device, or -1.
[[nodiscard]] int worker_of(const starpu_perfmodel_arch* arch, const char* function = __builtin_FUNCTION());

}  // namespace sidus::detail::capi
