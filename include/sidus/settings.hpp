#pragma once

#include <cstdint>
#include <optional>

namespace sidus {

/// The kinds of processor that a task may have a body for.
enum class processor : std::uint8_t { cpu, cuda, opencl };

/// How to start a runtime. A field left empty comes from the environment (`SIDUS_` and the field's name in
/// capitals), and failing that from the machine.
struct settings {
  /// CPU worker threads. Default: this rank's cores, less one for each device.
  std::optional<int> cpu_workers{};
  /// The most CUDA devices to use; 0 switches CUDA off. Default: this rank's share.
  std::optional<int> cuda_devices{};
  /// The most OpenCL devices to use, GPUs first; 0 switches OpenCL off. Default: this rank's share.
  std::optional<int> opencl_devices{};
  /// Whether OpenCL devices that are really the host's CPU, such as PoCL's, count. Default: no.
  std::optional<bool> opencl_on_cpus{};
  /// Compute streams on each device, from 1 to 16. Default: 4.
  std::optional<int> device_streams{};
  /// Whether each worker is bound to a core. Default: yes.
  std::optional<bool> bind_workers{};
};

}  // namespace sidus
