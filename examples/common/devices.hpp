#pragma once

// From a `--device` option to a runtime that has one such device.

#include <string>
#include <string_view>

#include <sidus/sidus.hpp>

namespace examples {

struct device_choice {
  sidus::processor kind = sidus::processor::cpu;
  /// False for the CPUs, and for an OpenCL device that is really the host, such as PoCL's.
  bool is_gpu = false;

  /// One device of this kind, and none of another. With CUDA off, OpenCL gets an NVIDIA GPU.
  [[nodiscard]] sidus::settings settings() const;
};

/// `name` is "cpu", "cuda", "opencl" or "best". The best is a GPU through CUDA, then a GPU through OpenCL,
/// and then `fallback`. The device need not exist.
[[nodiscard]] device_choice choose_device(std::string_view name, sidus::processor fallback);

/// The name of the runtime's device of this kind. If it has none, throws a `no_worker_error` that says why.
[[nodiscard]] std::string require_device(sidus::runtime& rt, sidus::processor kind);

/// For `in_group`, which keeps a task that has several bodies on one kind of processor.
[[nodiscard]] sidus::worker_group all_workers(sidus::runtime& rt, sidus::processor kind);

}  // namespace examples
