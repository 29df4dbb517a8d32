#include "support/machines.hpp"

#include <algorithm>

namespace sidus::test {

std::vector<machine> all_machines() {
  return {{"cpu", {bodies::cpu}},
          {"simulated_staged", {bodies::cuda}, 1},
          {"simulated_direct", {bodies::cuda}, 1, true},
          {"simulated_unpinned", {bodies::cuda}, 1, false, false},
          {"three_simulated", {bodies::cuda}, 3},
          {"three_connected", {bodies::cuda}, 3, true, true, true},
          {"opencl", {bodies::opencl}},
          {"cuda", {bodies::cuda}},
          {"cuda_and_opencl", {bodies::cuda, bodies::opencl}}};
}

namespace {

int count(bodies kind) { return static_cast<int>(std::ranges::count(on_machine::GetParam().devices, kind)); }

}  // namespace

void on_machine::restart(settings wanted) {
  rt.reset();
  wanted.cpu_workers = wanted.cpu_workers.value_or(3);
  wanted.cuda_devices = count(bodies::cuda);
  wanted.opencl_devices = count(bodies::opencl);
  wanted.opencl_on_cpus = true;
  wanted.store_models = false;
  rt = GetParam().simulated_devices != 0 ? simulate(simulated, wanted) : std::make_unique<runtime>(wanted);
}

void on_machine::SetUp() {
  const machine& wanted = GetParam();
  simulated.devices = wanted.simulated_devices;
  simulated.direct = wanted.direct;
  simulated.can_pin = wanted.can_pin;
  simulated.connected = wanted.connected;
  simulated.seed = static_cast<unsigned>(testing::UnitTest::GetInstance()->random_seed());
  restart({});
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
