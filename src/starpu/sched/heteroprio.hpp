#pragma once

// The policy "heteroprio".

#include "starpu/sched/context.hpp"

namespace sidus::detail::capi {

[[nodiscard]] starpu_sched_policy& heteroprio_policy();

}  // namespace sidus::detail::capi
