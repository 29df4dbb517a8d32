#pragma once

// The machine as hwloc shows it to C programs. It is loaded at the first use, and kept.

#include <hwloc.h>

#include <functional>

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {

[[nodiscard]] hwloc_topology_t machine_topology();

/// The operating system's number for a hardware thread that is counted in hwloc's order, wrapping round.
[[nodiscard]] unsigned hardware_thread(unsigned bind_id);

/// Keeps where the workers and the calling thread are bound.
void note_bindings(const session& fresh);

/// Calls a function while this thread is bound to the cores of these workers. If there is none, or they are
/// unbound, it stays where it is.
void call_on_cores_of(const worker_set& workers, const std::function<void()>& function);

}  // namespace sidus::detail::capi
