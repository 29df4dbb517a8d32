#pragma once

// The kinds of processor, and all that the engine knows about each. A new kind of device is a driver in a
// folder of drivers/, and a row here.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include <sidus/detail/submission.hpp>
#include <sidus/settings.hpp>

namespace sidus::detail {

struct device_kind {
  processor kind;
  /// As messages spell it.
  const char* name;
  /// The driver's folder in drivers/, which is built as libsidus-<module>.so. The CPU's driver is linked in.
  /// Stored models have this name too.
  std::string_view module;
  /// The number of its memories' kind in a trace. 3 is the disk's.
  std::uint8_t trace_number;
  /// The setting for the most devices to use, and its name.
  std::optional<int> settings::*limit = nullptr;
  std::string_view limit_name{};
  /// The setting for their budgets.
  decltype(settings::cuda_memory) settings::*memory = nullptr;
  /// The setting that admits devices which are really the host's CPU, and its name. Null if they need none.
  std::optional<bool> settings::*on_cpus = nullptr;
  std::string_view on_cpus_name{};
  /// Whether the bodies of one device may be called on several threads at once.
  bool has_thread_safe_bodies = false;
  /// Whether a GPU-aware MPI can send from its buffers, and receive into them.
  bool has_mpi_buffers = false;
};

/// The rows are in the order of `processor`, which is also the order in which devices are numbered.
SIDUS_INTERNAL inline constexpr std::array<device_kind, processor_kinds> device_kinds{{
    {.kind = processor::cpu, .name = "CPU", .module = "cpu", .trace_number = 0},
    {.kind = processor::cuda,
     .name = "CUDA",
     .module = "cuda",
     .trace_number = 1,
     .limit = &settings::cuda_devices,
     .limit_name = "cuda_devices",
     .memory = &settings::cuda_memory,
     .has_thread_safe_bodies = true,
     .has_mpi_buffers = true},
    // OpenCL bodies share kernel objects, which are not thread-safe.
    {.kind = processor::opencl,
     .name = "OpenCL",
     .module = "opencl",
     .trace_number = 2,
     .limit = &settings::opencl_devices,
     .limit_name = "opencl_devices",
     .memory = &settings::opencl_memory,
     .on_cpus = &settings::opencl_on_cpus,
     .on_cpus_name = "opencl_on_cpus (SIDUS_OPENCL_ON_CPUS=1)"},
}};

/// Every row but the CPU's.
SIDUS_INTERNAL inline constexpr std::span<const device_kind> accelerator_kinds =
    std::span(device_kinds).subspan(1);

[[nodiscard]] constexpr const device_kind& about_kind(processor kind) {
  return device_kinds[static_cast<std::size_t>(kind)];
}

[[nodiscard]] constexpr std::string_view name_of(processor kind) { return about_kind(kind).name; }

static_assert(
    [] {
      for (const device_kind& row : device_kinds) {
        if (&about_kind(row.kind) != &row) return false;
      }
      return true;
    }(),
    "each kind of processor needs its row, in order");

}  // namespace sidus::detail
