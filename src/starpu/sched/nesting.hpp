#pragma once

// Contexts without a policy that are nested in another. A task of the parent that reaches such a context's
// master belongs to that context while its kernel runs. The parent goes on counting it, so waits for either
// cover it.
//
// One lock guards a copy of what is needed of those contexts. It comes before the contexts' `lock`.

#include "starpu/sched/context.hpp"

namespace sidus::detail::capi {

/// Follows each change of a context's workers, its parent or its life.
void update_nesting(context& changed);

[[nodiscard]] bool has_nested_contexts();
/// The workers that are kept for the threads of their master's kernels.
[[nodiscard]] worker_set blocked_workers();

/// Narrows a ready task to the workers that serve its context, and prepares it for reaching a master.
void prepare_for_nested(const context& owner, job& ready);

/// The context to which a running task was submitted, if this thread has moved it to a nested one.
[[nodiscard]] std::optional<unsigned> parent_of_running_task();

}  // namespace sidus::detail::capi
