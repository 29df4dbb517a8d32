#pragma once

// The machine as hwloc shows it to C programs. It is loaded at the first use, and kept.

#include <hwloc.h>

namespace sidus::detail::capi {

[[nodiscard]] hwloc_topology_t machine_topology();

/// The operating system's number for a hardware thread that is counted in hwloc's order, wrapping round.
[[nodiscard]] unsigned hardware_thread(unsigned bind_id);

}  // namespace sidus::detail::capi
