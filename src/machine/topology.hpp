#pragma once

// What hwloc, the launcher and the container say about this process.

#include <cstddef>
#include <string>
#include <string_view>

#include "machine/core_budget.hpp"

namespace sidus::detail {

[[nodiscard]] machine_view look_at_machine();

/// Plans the threads for the CPU workers and for devices that have these identities.
[[nodiscard]] core_plan plan_threads(const machine_view& machine,
                                     const std::vector<std::vector<std::string>>& devices,
                                     std::optional<int> workers, bool bind);

/// The hardware threads close to the device that has these identities; none if the system does not say. It
/// reads one file, since hwloc's discovery of devices takes tens of milliseconds.
[[nodiscard]] cpu_list cpus_near(const std::vector<std::string>& identities,
                                 const std::string& pci_directory = "/sys/bus/pci/devices");

/// The NUMA node of the page at this address. `unknown_node` if it is untouched, or the system does not say.
[[nodiscard]] int numa_node_at(const void* address);

/// From the launcher's variables, since a runtime starts before MPI does.
[[nodiscard]] host_share launcher_share();

/// Entry `node` of one of Slurm's run-length lists, such as "2(x3),1"; 0 if there is none.
[[nodiscard]] int slurm_count(std::string_view list, int node);

[[nodiscard]] std::size_t physical_memory_bytes();

/// Names and binds the calling thread, which must be one of the runtime's own.
void become_runtime_thread(const std::string& name, const cpu_list& cpus);

}  // namespace sidus::detail
