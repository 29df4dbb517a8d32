// Pinning and groups: their rules and their errors. every_policy_test.cpp shows that each policy keeps them.

#include <stdexcept>

#include "scenes.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

using testing::Each;
using testing::ElementsAre;

class Workers : public testing::Test {
 protected:
  simulation devices;
  std::unique_ptr<runtime> rt = simulate(devices, under("default", 3));
  worker_group pair{*rt, "pair", {cpu(2), cpu(1)}};
};

TEST_F(Workers, TheProgramsOwnThreadIsNoWorker) {
  rt->submit("any", [] {}).wait();
  EXPECT_EQ(this_worker(), std::nullopt);
}

TEST_F(Workers, AWorkerIsKnownAfterItsBodyHasUsedAnotherRuntime) {
  runtime other(cpus(1));
  sightings seen;
  rt->submit("visit", on_worker(cpu(2)), [&] {
      other.submit("any", [] {});
      seen.add(this_worker());
    }).wait();
  EXPECT_THAT(seen.entries(), ElementsAre(cpu(2)));
}

TEST_F(Workers, AGroupIsKnownByItsNameAndItsMembersInAnyOrder) {
  EXPECT_EQ(pair.name(), "pair");
  EXPECT_TRUE(std::ranges::equal(pair.members(), std::vector{cpu(1), cpu(2)}));
  EXPECT_FALSE(worker_group::find(*rt, "trio"));

  const worker_group again(*rt, "pair", {cpu(1), cpu(2), cpu(1)});
  rt->submit("doomed",
             in_group(worker_group::find(*rt, "pair").value_or(worker_group(*rt, "other", {cpu(0)}))),
             [] { throw std::runtime_error("no"); });
  EXPECT_THAT([&] { again.wait(); }, throws<task_error>("doomed"));
}

TEST_F(Workers, ABadGroupIsRefusedWithTheCallersLine) {
  const std::string line = "workers_test.cpp:" + std::to_string(__LINE__ + 1);
  const auto empty = [&] { return worker_group(*rt, "none", {}); };
  EXPECT_THAT(empty, throws(line, "group \"none\" needs at least one worker"));
  const auto make = [&](const char* name, worker member) {
    return [this, name, member] { return worker_group(*rt, name, {cpu(0), member}); };
  };
  EXPECT_THAT(make("pair", cpu(1)), throws("\"pair\" already exists", "CPU worker 1, CPU worker 2"));
  EXPECT_THAT(make("far", cpu(3)), throws("group \"far\" names CPU worker 3", "has 3 of that kind"));
  EXPECT_THAT(make("far", {processor::opencl, 0}), throws("OpenCL device 0", "has 0 of that kind"));
  EXPECT_FALSE(worker_group::find(*rt, "far"));
}

TEST_F(Workers, ABadChoiceOfWorkersIsRefusedAndChangesNothing) {
  const auto x = rt->value<int>("x");
  const auto submit = [&](const auto&... parts) {
    return [&, parts...] { rt->submit("step", write(x), parts..., [](int& value) { value = 1; }); };
  };
  runtime other(cpus(3));
  const worker_group foreign(other, "theirs", {cpu(0)});
  const worker_group device(*rt, "device", {gpu(0)});

  EXPECT_THAT(submit(on_worker(cpu(-1))), throws("workers_test.cpp:", "\"step\" is pinned to CPU worker -1"));
  EXPECT_THAT(submit(on_worker(gpu(1))), throws("CUDA device 1", "has 1 of that kind"));
  EXPECT_THAT(submit(on_worker(gpu(0))), throws<no_worker_error>("\"step\" has no body for CUDA device 0"));
  EXPECT_THAT(submit(in_group(device)), throws<no_worker_error>("any member of its group \"device\""));
  EXPECT_THAT(submit(in_group(pair), on_worker(cpu(0))), throws("CPU worker 0", "not in its group \"pair\""));
  EXPECT_THAT(submit(in_group(foreign)), throws("\"theirs\", a group of another runtime"));
  EXPECT_THAT(submit(on_worker(cpu(0)), on_worker(cpu(1))), throws("both CPU worker 0 and CPU worker 1"));
  EXPECT_THAT(submit(in_group(pair), in_group(device)), throws("both \"pair\" and \"device\""));

  EXPECT_THAT([&] { return rt->acquire(read(x)); }, throws("has no value yet"));
  pair.wait();
}

TEST_F(Workers, AGroupWaitsForItsOwnTasksAndCallbacksAlone) {
  const occupation unrelated(*rt, cpu(0));
  const worker_group overlapping(*rt, "overlapping", {cpu(0), cpu(1)});
  const task stuck = rt->submit("stuck", in_group(overlapping), on_worker(cpu(0)), [] {});
  for (int round = 0; round != 200; ++round) {
    int ended = 0;
    rt->submit(
        "parent", in_group(pair), [] {}, on_done([&] {
          rt->submit(
              "child", in_group(pair), on_worker(cpu(2)), [] {}, on_done([&] { ended = 1; }));
        }));
    pair.wait();
    ASSERT_EQ(ended, 1);
  }
  EXPECT_FALSE(stuck.done());
}

TEST_F(Workers, AGroupThrowsItsFirstFailureOnceAndThatReportsTheRest) {
  const worker_group other(*rt, "other", {cpu(1)});
  const auto x = rt->value<int>("x");
  // On two workers, the second could end while the first is still releasing its successors.
  for (const char* name : {"first", "second"}) {
    rt->submit(name, write(x), in_group(pair), on_worker(cpu(2)),
               [](int& /*x*/) { throw std::runtime_error("no"); });
  }
  rt->submit("fine", in_group(other), [] {});
  EXPECT_THAT([&] { pair.wait(); }, throws<task_error>("\"first\" failed"));
  EXPECT_NO_THROW(pair.wait());
  EXPECT_NO_THROW(other.wait());
  rt.reset();  // This aborts if a failure is unreported.
}

TEST_F(Workers, ASkippedTaskAndAThrowingCallbackFailTheirGroup) {
  const auto x = rt->value<int>("x");
  rt->submit("outsider", write(x), [](int& /*x*/) { throw std::runtime_error("no"); });
  rt->submit("skipped", read(x), in_group(pair), [](const int& /*x*/) {});
  EXPECT_THAT([&] { pair.wait(); }, throws<task_error>("\"outsider\" failed"));
  rt->submit(
      "fine", in_group(pair), [] {}, on_done([] { throw std::runtime_error("too late"); }));
  EXPECT_THAT([&] { pair.wait(); }, throws<task_error>("too late"));
}

TEST_F(Workers, ABodyMayNotWaitForAGroup) {
  rt->submit("waits", [&] { pair.wait(); });
  EXPECT_THAT([&] { rt->wait(); }, throws<task_error>("may not wait"));
}

TEST_F(Workers, AGroupOutlivesItsRuntime) {
  rt->submit("any", in_group(pair), [] {});
  rt.reset();
  pair.wait();
  EXPECT_EQ(pair.name(), "pair");
  EXPECT_EQ(pair.members().size(), 2U);
  runtime next(cpus(3));
  EXPECT_THAT([&] { next.submit("late", in_group(pair), [] {}); }, throws("another runtime"));
}

TEST_F(Workers, PrioritiesHoldAcrossPinnedGroupedAndPlainTasks) {
  const occupation first(*rt, cpu(0));
  const occupation second(*rt, cpu(1));
  occupation last(*rt, cpu(2));
  journal<int> order;
  const auto submit = [&](int level, const auto&... parts) {
    return rt->submit("ranked", priority(level), parts..., [&order, level] { order.add(level); });
  };
  const task lowest = submit(-3, in_group(pair));
  submit(-2);
  submit(-1, on_worker(cpu(2)));
  submit(0);
  submit(1, in_group(pair));
  submit(4, in_group(pair));
  submit(2, on_worker(cpu(2)));
  submit(3);
  last.release();
  lowest.wait();
  EXPECT_THAT(order.entries(), ElementsAre(4, 3, 2, 1, 0, -1, -2, -3));
}

TEST_F(Workers, AChainOfPlainTasksGivesWayToATaskThatIsPinnedToItsWorker) {
  runtime alone(under("default", 2));
  const occupation other(alone, cpu(1));
  journal<int> order;
  const auto x = alone.value<int>("x");
  auto held = alone.acquire(write(x));
  alone.submit("first", write(x),
               [&](int& /*x*/) { alone.submit("pinned", on_worker(cpu(0)), [&] { order.add(1); }); });
  const task second = alone.submit("second", write(x), [&](int& /*x*/) { order.add(2); });
  held.release();
  second.wait();
  EXPECT_THAT(order.entries(), ElementsAre(1, 2));
}

TEST_F(Workers, ABusyGroupStarvesNeitherAnotherNorPlainTasks) {
  const occupation first(*rt, cpu(0));
  const occupation second(*rt, cpu(1));
  occupation last(*rt, cpu(2));
  const worker_group other(*rt, "other", {cpu(2)});
  std::atomic<int> others_done{0};
  int turns = 0;
  std::function<void()> again = [&] {
    if (others_done != 2 && ++turns != 20) rt->submit("again", in_group(pair), again);
  };
  rt->submit("again", in_group(pair), again);
  rt->submit("other", in_group(other), [&] { ++others_done; });
  rt->submit("plain", [&] { ++others_done; });
  last.release();
  pair.wait();
  spin_until([&] { return others_done == 2; });
  EXPECT_LT(turns, 20);
}

TEST_F(Workers, ADeviceWithoutRoomPassesATaskOnlyToTheCpusOfItsGroup) {
  devices.capacity = 0;
  const worker_group mixed(*rt, "mixed", {cpu(1), gpu(0)});
  const auto x = rt->vector<int>("x", 8);
  sightings seen;
  const auto submit = [&](const auto& part) {
    return rt->submit("either", write(x), part, reports_to(seen), on_cuda(reports_to(seen)));
  };
  for (int i = 0; i != 20; ++i) submit(in_group(mixed));
  mixed.wait();
  EXPECT_THAT([&] { submit(on_worker(gpu(0))).wait(); }, throws<task_error>("no room"));
  EXPECT_THAT(seen.entries(), Each(cpu(1)));
}

}  // namespace
}  // namespace sidus::test
