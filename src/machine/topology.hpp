#pragma once

// What hwloc, the launcher and the container say about this process.

#include <pthread.h>

#include <cstddef>
#include <string>

#include "machine/core_budget.hpp"
#include "machine/launcher.hpp"

namespace sidus::detail {

[[nodiscard]] SIDUS_INTERNAL machine_view look_at_machine();

/// Plans the threads for the CPU workers and for devices that have these identities.
[[nodiscard]] SIDUS_INTERNAL core_plan plan_threads(const machine_view& machine,
                                                    const std::vector<std::vector<std::string>>& devices,
                                                    std::optional<int> workers, bool bind);

/// The hardware threads close to the device that has these identities; none if the system does not say. It
/// reads one file, since hwloc's discovery of devices takes tens of milliseconds.
[[nodiscard]] SIDUS_INTERNAL cpu_list cpus_near(const std::vector<std::string>& identities,
                                                const std::string& pci_directory = "/sys/bus/pci/devices");

/// The NUMA node of the page at this address. `unknown_node` if it is untouched, or the system does not say.
[[nodiscard]] int numa_node_at(const void* address);

[[nodiscard]] SIDUS_INTERNAL std::size_t physical_memory_bytes();

/// OpenMP may have bound the calling thread to one of its places. If so, this is the mask that the process
/// had before; otherwise it is empty.
[[nodiscard]] cpu_list cpus_before_openmp();

/// Does nothing with no `cpus`, or where binding is refused, which costs speed alone.
void bind_thread(pthread_t thread, const cpu_list& cpus);

}  // namespace sidus::detail
