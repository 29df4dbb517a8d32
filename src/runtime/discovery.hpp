#pragma once

// Loads the drivers and chooses this rank's devices.

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "driver/device_kinds.hpp"
#include "driver/driver.hpp"
#include "machine/core_budget.hpp"

namespace sidus::detail {

/// A driver for each kind of processor. An empty one stands for the module that was built for that kind.
using driver_set = std::array<std::function<void(const settings&, discovery&)>, processor_kinds>;

struct unused_device {
  device_info about;
  std::string reason;
};

struct hardware {
  std::unique_ptr<device> cpu;
  std::vector<std::unique_ptr<accelerator>> accelerators;
  /// How many ranks use each of them.
  std::vector<int> sharers;
  /// Why a kind has no worker.
  std::array<std::string, processor_kinds> reasons;
  /// What the drivers found and this rank leaves alone.
  std::vector<unused_device> unused;
};

[[nodiscard]] SIDUS_INTERNAL hardware find_hardware(const settings& wanted, host_share share,
                                                    const driver_set& drivers);

}  // namespace sidus::detail
