#pragma once

// C++ handles over the program's own memory on a device, which is their *home*.
//
// That memory is the handle's replica there, and is never evicted. In all else the handle is one that Sidus
// allocates. So the value may move away, and the waits and the handle's end bring it back, with a task on
// that device that reads it and does nothing.

#include <source_location>

#include "exec/graph_parts.hpp"

namespace sidus::detail {

/// Gives a handle that has yet to be adopted the home that was asked for. Throws `error` if it cannot be one.
void give_device_home(data& fresh, worker home, const worker_inventory& workers);

/// Whether there is nothing to bring home now: the value is there, has failed, or does not exist.
[[nodiscard]] bool needs_no_homecoming(const data& target);
/// The caller has the planner's turn, and has made the handle readable. It has a value.
[[nodiscard]] linked_node link_homecoming(const graph_parts& parts, team_registry& teams, data& target,
                                          std::source_location where);

}  // namespace sidus::detail
