#include "support/machines.hpp"

#include <algorithm>

namespace sidus::test {

std::vector<machine> all_machines() {
  return {{"cpu", {bodies::cpu}},
          {"simulated_staged", {bodies::cuda}, 1},
          {"simulated_direct", {bodies::cuda}, 1, true},
          {"simulated_unpinned", {bodies::cuda}, 1, false, false},
          {"three_simulated", {bodies::cuda}, 3},
          {"opencl", {bodies::opencl}},
          {"cuda", {bodies::cuda}},
          {"cuda_and_opencl", {bodies::cuda, bodies::opencl}}};
}

void on_machine::SetUp() {
  const machine& wanted = GetParam();
  const auto count = [&](bodies kind) { return static_cast<int>(std::ranges::count(wanted.devices, kind)); };
  const settings chosen{.cpu_workers = 3,
                        .cuda_devices = count(bodies::cuda),
                        .opencl_devices = count(bodies::opencl),
                        .opencl_on_cpus = true,
                        .store_models = false};
  simulated.devices = wanted.simulated_devices;
  simulated.direct = wanted.direct;
  simulated.can_pin = wanted.can_pin;
  simulated.seed = static_cast<unsigned>(testing::UnitTest::GetInstance()->random_seed());
  rt = wanted.simulated_devices != 0 ? simulate(simulated, chosen) : std::make_unique<runtime>(chosen);
  try {
    if (count(bodies::cuda) != 0) rt->submit("probe", on_cuda([](cuda_queue& /*queue*/) {}));
    if (count(bodies::opencl) != 0) rt->submit("probe", on_opencl([](opencl_queue& /*queue*/) {}));
  } catch (const no_worker_error& absent) {
    GTEST_SKIP() << absent.what();
  }
}

void on_machine::TearDown() {
  rt.reset();
  EXPECT_EQ(simulated.live_allocations, 0);
}

}  // namespace sidus::test
