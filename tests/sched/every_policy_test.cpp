// What holds under every policy, on three CPU workers and two simulated devices.

#include "scenes.hpp"
#include "support/random_program.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

using testing::AnyOf;
using testing::Each;
using testing::ElementsAre;
using testing::SizeIs;

constexpr std::size_t mebibyte = 1 << 20;

class EveryPolicy : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { start(2, 3); }
  void start(int device_count, int cpu_workers, std::vector<std::size_t> memories = {}) {
    rt.reset();
    devices.devices = device_count;
    devices.memories = std::move(memories);
    rt = simulate(devices, under(GetParam(), cpu_workers));
  }
  template <class... Parts>
  task anywhere(const Parts&... parts) {
    return rt->submit("anywhere", parts..., reports_to(seen), on_cuda(reports_to(seen)));
  }

  simulation devices;
  sightings seen;
  std::unique_ptr<runtime> rt;
};

/// Pins some of the tasks that pass through it, and puts others in groups.
struct confining_graph {
  template <class... Parts>
  task submit(const label& name, const Parts&... parts) {
    const bool has_cpu_body = ((Parts::role == detail::part::cpu_body) || ...);
    const bool has_device_body = ((Parts::role == detail::body_on(processor::cuda)) || ...);
    const bool to_cpu = has_cpu_body && (!has_device_body || program.below(2) == 0);
    switch (program.below(4)) {
      case 0: {
        const int index = static_cast<int>(program.below(2));
        return rt.submit(name, parts..., on_worker(to_cpu ? cpu(index) : gpu(index)));
      }
      case 1: return rt.submit(name, parts..., in_group(groups[program.below(groups.size())]));
      default: return rt.submit(name, parts...);
    }
  }

  runtime& rt;
  random_program& program;
  std::vector<worker_group> groups{{rt, "left", {cpu(0), cpu(1), gpu(0)}},
                                   {rt, "right", {cpu(1), cpu(2), gpu(0), gpu(1)}}};
};

TEST_P(EveryPolicy, RandomProgramsWithPinsAndGroupsGiveTheSequentialResult) {
  const auto first_seed = static_cast<unsigned>(testing::UnitTest::GetInstance()->random_seed());
  for (unsigned seed = first_seed; seed != first_seed + 4; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed << "; repeat with --gtest_random_seed=" << first_seed);
    random_program program(seed, 3 + 6 * (seed % 4), 64, {bodies::cuda});
    confining_graph graph{*rt, program};
    std::vector<std::vector<word>> memory = program.values();
    std::vector<handle<word>> handles;
    handles.reserve(memory.size());
    for (std::vector<word>& value : memory) handles.push_back(rt->vector("value", value));
    for (int step = 0; step != 500; ++step) {
      program.submit_next(graph, handles);
      if (program.below(60) == 0) graph.groups[program.below(2)].wait();
    }
    rt->wait();
    handles.clear();
    ASSERT_TRUE(memory == program.values());
  }
}

TEST_P(EveryPolicy, APinnedTaskRunsOnItsWorkerEvenAfterWaitingForACopy) {
  const auto x = rt->vector<word>("x", 8);
  anywhere(write(x), on_worker(gpu(1)));
  std::vector<std::optional<worker>> expected{gpu(1)};
  for (int round = 0; round != 10; ++round) {
    for (const worker whom : {cpu(2), cpu(0), gpu(0), cpu(1), gpu(1), gpu(0), gpu(1)}) {
      // Waiting keeps a device from bringing the value home before its reader is ready.
      if (round % 2 == 0) rt->wait();
      anywhere(read_write(x), on_worker(whom));
      expected.emplace_back(whom);
    }
  }
  rt->wait();
  EXPECT_EQ(seen.entries(), expected);
}

TEST_P(EveryPolicy, AGroupsTasksStayWithItsMembers) {
  const worker_group some(*rt, "some", {cpu(1), cpu(2), gpu(1)});
  const auto x = rt->vector<word>("x", 8);
  for (int i = 0; i != 100; ++i) {
    rt->submit("outside", write(x), on_worker(gpu(0)), on_cuda([](cuda_queue& /*queue*/, auto /*x*/) {}));
    anywhere(read(x), in_group(some));
    rt->submit("on CPUs", read(x), in_group(some), reports_to(seen));
  }
  some.wait();
  EXPECT_THAT(seen.entries(), SizeIs(200));
  EXPECT_THAT(seen.entries(), Each(AnyOf(cpu(1), cpu(2), gpu(1))));
}

TEST_P(EveryPolicy, AllTheMembersOfAGroupWorkAtOnce) {
  const worker_group pair(*rt, "pair", {cpu(0), cpu(2)});
  for (int round = 0; round != 50; ++round) {
    std::atomic<int> arrived{0};
    for (int half = 0; half != 2; ++half) {
      rt->submit("meet", in_group(pair), [&] {
        ++arrived;
        spin_until([&] { return arrived == 2; });
      });
    }
    pair.wait();
    ASSERT_EQ(arrived, 2);
  }
}

TEST_P(EveryPolicy, ATaskThatIsTooLargeForADeviceRunsElsewhereOrFails) {
  start(2, 3, {mebibyte, 8 * mebibyte});
  const auto medium = rt->vector<char>("medium", 2 * mebibyte);
  const auto huge = rt->vector<char>("huge", 16 * mebibyte);
  devices.capacity = 8 * mebibyte;
  for (int i = 0; i != 10; ++i) rt->submit("medium", write(medium), on_cuda(reports_to(seen)));
  rt->wait();
  EXPECT_THAT(seen.entries(), Each(gpu(1)));

  for (int i = 0; i != 10; ++i) anywhere(write(huge), in_group({*rt, "some", {cpu(0), gpu(0), gpu(1)}}));
  rt->wait();
  EXPECT_EQ(std::ranges::count(seen.entries(), cpu(0)), 10);
  EXPECT_THAT([&] { rt->submit("doomed", write(huge), on_cuda(reports_to(seen))).wait(); },
              throws<task_error>("\"doomed\" failed"));
}

TEST_P(EveryPolicy, ARetiredDeviceGetsOnlyWhatNothingElseCanRun) {
  devices.frozen = true;
  const task victim = anywhere(on_worker(gpu(0)));
  spin_until([&] { return !seen.entries().empty(); });
  // The simulation's fault strikes every device that polls, so it ends before the other has work.
  devices.broken = true;
  EXPECT_THAT([&] { victim.wait(); }, throws<task_error>("has failed"));
  devices.broken = false;
  devices.frozen = false;
  EXPECT_THROW(rt->wait(), task_error);

  for (int i = 0; i != 50; ++i) rt->submit("on a device", on_cuda(reports_to(seen)));
  rt->wait();
  EXPECT_EQ(std::ranges::count(seen.entries(), gpu(1)), 50);
  EXPECT_THAT([&] { anywhere(on_worker(gpu(0))).wait(); }, throws<task_error>("has failed"));
}

TEST_P(EveryPolicy, AChainThatOnlyOneDeviceCanRunIsIssuedBeforeItsFirstKernelEnds) {
  const auto x = rt->vector<word>("x", 8);
  devices.frozen = true;
  const task first = anywhere(write(x), on_worker(gpu(1)));
  for (int i = 1; i != 6; ++i) anywhere(read_write(x), on_worker(gpu(1)));
  spin_until([&] { return seen.entries().size() == 6; });
  EXPECT_FALSE(first.done());
  devices.frozen = false;
}

TEST_P(EveryPolicy, DevicesWorkWithoutCpuWorkers) {
  start(1, 0);
  anywhere().wait();
  EXPECT_THAT(seen.entries(), ElementsAre(gpu(0)));
}

INSTANTIATE_TEST_SUITE_P(Policies, EveryPolicy,
                         testing::Values("default", "eager", "priority", "work_stealing", "earliest_finish",
                                         "own"),
                         [](const auto& each) { return std::string(each.param); });

}  // namespace
}  // namespace sidus::test
