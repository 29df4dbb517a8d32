// Random programs that mix every feature, on every driver, with plenty of memory and with little.

#include "support/helpers.hpp"
#include "support/machines.hpp"
#include "support/mixed_program.hpp"

namespace sidus::test {
namespace {

using program = mixed_program<runtime, handle<word, 2>>;
constexpr std::size_t matrix_bytes = program::rows * program::columns * sizeof(word);
/// Room for three whole matrices, which is what the largest task needs.
const std::vector<std::size_t> tight{std::size_t{3} * 1792};

class MixedProgram : public on_machine {
 protected:
  void run(const settings& wanted, int steps = 1500) {
    SCOPED_TRACE(testing::Message() << "seed " << simulated.seed);
    restart(wanted);
    constexpr std::size_t ld = program::rows + 5;
    constexpr word padding = 0x5A5A5A5A;
    std::vector<word> borrowed(ld * program::columns, padding);
    std::vector<word> expected;
    {
      program mixed(*rt, simulated.seed, GetParam().devices);
      mixed.add(rt->matrix("borrowed", borrowed.data(), program::rows, program::columns, ld));
      for (int count = 0; count != 7; ++count)
        mixed.add(rt->matrix<word>("owned", program::rows, program::columns));
      for (int step = 0; step != steps; ++step) {
        mixed.step();
        if (step == steps - 50) mixed.check_all();
      }
      expected = mixed.value_of(0);
    }
    rt->wait();
    EXPECT_TRUE(packed({borrowed.data(), {program::rows, program::columns}, {1, ld}}) == expected);
    EXPECT_THAT(packed({&borrowed[program::rows], {ld - program::rows, program::columns}, {1, ld}}),
                testing::Each(padding));
    EXPECT_EQ(rt->memories().front().used, 0);
  }
};

TEST_P(MixedProgram, GivesTheSequentialResult) { run({}); }

TEST_P(MixedProgram, GivesItOnDevicesWithRoomForOneTask) {
  run({.cuda_memory = tight, .opencl_memory = tight});
  const std::vector<memory_usage> memories = rt->memories();
  for (const memory_usage& each : std::span(memories).subspan(1)) EXPECT_LE(each.peak, tight[0]);
  EXPECT_TRUE(memories.size() == 1 || memories[1].evictions != 0);
}

TEST_P(MixedProgram, GivesItWithTheHostSpillingToDisk) {
  run({.host_memory = 3 * matrix_bytes,
       .cuda_memory = tight,
       .opencl_memory = tight,
       .disk_directory = testing::TempDir()});
  EXPECT_GT(rt->memories().back().bytes_out, 0);
  EXPECT_EQ(rt->memories().back().used, 0);
}

TEST_P(MixedProgram, GivesItUnderEveryPolicy) {
  for (const char* policy : {"eager", "priority", "work_stealing", "earliest_finish"}) {
    SCOPED_TRACE(policy);
    run({.cuda_memory = {{4 * tight[0]}}, .opencl_memory = {{4 * tight[0]}}, .policy = policy}, 500);
  }
}

SIDUS_ON_EVERY_MACHINE(MixedProgram);

}  // namespace
}  // namespace sidus::test
