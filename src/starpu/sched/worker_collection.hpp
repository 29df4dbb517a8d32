#pragma once

// The list of a context's workers that a policy walks.

#include "starpu/sched/context.hpp"

namespace sidus::detail::capi {

/// An empty collection, which keeps its members in `ids`.
[[nodiscard]] starpu_worker_collection empty_collection(std::span<int, collection_capacity> ids,
                                                        starpu_worker_collection_type type);

}  // namespace sidus::detail::capi
