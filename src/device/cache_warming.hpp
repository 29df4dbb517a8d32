#pragma once

// Prefetches what the tasks of a batch will touch.
//
// With a launch shared among hundreds of tasks, what is left of each one's cost is mostly cache misses, along
// the pointers from its node to its handles and replicas. Following them for several tasks at once lets the
// misses overlap. The caller holds the tasks.

#include <algorithm>
#include <cstddef>
#include <span>

#include "graph/node.hpp"

namespace sidus::detail {

/// How many tasks are warmed together. Their lines fit the nearest cache.
inline constexpr std::size_t warming_stride = 16;

/// Its header and, in most, its accesses, closure and name.
inline void warm_node(const node& task) {
  for (std::size_t line = 0; line != 4; ++line)
    prefetch_for_write(reinterpret_cast<const char*>(&task) + line * cache_line);
}

/// The status and the shape of each handle.
void warm_shapes(std::span<node* const> tasks);
/// Those, and each handle's replica on a device.
void warm_replicas(std::span<node* const> tasks, memory_id device);
/// Each task's successors, and the shapes of their handles.
void warm_successors(std::span<node* const> tasks);

/// Gives `visit` each task in turn. It may let go of that task.
template <class Visit>
void for_each_with_warm_successors(std::span<node* const> tasks, Visit visit) {
  for (std::size_t first = 0; first < tasks.size(); first += warming_stride) {
    const std::span<node* const> some = tasks.subspan(first, std::min(warming_stride, tasks.size() - first));
    if (some.size() > 1) warm_successors(some);
    for (node* task : some) visit(*task);
  }
}

}  // namespace sidus::detail
