#pragma once

// The predefined policies.

#include "starpu/sched/context.hpp"

namespace sidus::detail::capi {

/// Whatever the context.
[[nodiscard]] worker_set workers_able_to_run(starpu_task& task);

/// Null if there is none of that name.
[[nodiscard]] starpu_sched_policy* predefined_policy(std::string_view name);
/// The same, with a warning and "lws" in place of null.
[[nodiscard]] starpu_sched_policy& policy_or_default(std::string_view name);
/// Whether it is a predefined policy whose priorities are by default all the integers, rather than 0 alone.
[[nodiscard]] bool has_wide_priorities(const starpu_sched_policy& policy);
/// Whether it is a predefined policy that gives parallel tasks several workers.
[[nodiscard]] bool forms_teams(const starpu_sched_policy& policy);

}  // namespace sidus::detail::capi
