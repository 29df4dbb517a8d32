#pragma once

// The machines that a suite runs on: one for each driver, and some mixtures.

#include <gtest/gtest.h>

#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "support/blend.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {

struct machine {
  std::string name;
  /// The bodies that reach its devices; `cpu` if it has none.
  std::vector<bodies> devices;
  int simulated_devices = 0;
  bool direct = false;
  bool can_pin = true;
  bool connected = false;

  friend std::ostream& operator<<(std::ostream& out, const machine& which) { return out << which.name; }
};

[[nodiscard]] std::vector<machine> all_machines();

/// Starts `rt`, or skips the test with the reason why this computer lacks the machine's devices.
class on_machine : public testing::TestWithParam<machine> {
 protected:
  void SetUp() override;
  void TearDown() override;
  /// Replaces `rt`. The machine chooses the devices.
  void restart(settings wanted);
  [[nodiscard]] static processor kind() { return static_cast<processor>(device()); }
  [[nodiscard]] static bodies device() { return GetParam().devices.front(); }

  simulation simulated;
  std::unique_ptr<runtime> rt;
};

#define SIDUS_ON_EVERY_MACHINE(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(all_machines()), testing::PrintToStringParamName())

}  // namespace sidus::test
