// What sets the built-in policies apart.

#include "runtime/engine.hpp"
#include "scenes.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

using testing::ElementsAre;

/// The order in which one worker runs tasks that become ready with these priorities. Every other one is
/// pinned.
std::vector<int> order_of(const settings& wanted, const std::vector<int>& levels) {
  runtime rt(wanted);
  journal<int> order;
  occupation busy(rt, cpu(0));
  for (bool pinned = false; const int level : levels) {
    const auto body = [&order, level] { order.add(level); };
    pinned ? rt.submit("pinned", priority(level), on_worker(cpu(0)), body)
           : rt.submit("free", priority(level), body);
    pinned = !pinned;
  }
  busy.release();
  rt.wait();
  return order.entries();
}

TEST(Policies, EagerRunsTasksAsTheyBecameReady) {
  EXPECT_THAT(order_of(under("eager", 1), {-1, 0, 2, -2, 3, 1}), ElementsAre(-1, 0, 2, -2, 3, 1));
}

TEST(Policies, TheOthersRunTheMostUrgentFirst) {
  for (const char* policy : {"default", "priority", "work_stealing", "earliest_finish"}) {
    EXPECT_THAT(order_of(under(policy, 1), {-1, 0, 2, -2, 3, 1}), ElementsAre(3, 2, 1, 0, -1, -2)) << policy;
  }
}

TEST(Policies, TheNameMayComeFromTheEnvironmentInAnyCase) {
  const scoped_variable name("SIDUS_POLICY", "EaGeR");
  EXPECT_THAT(order_of(cpus(1), {1, 2}), ElementsAre(1, 2));
}

TEST(Policies, AnUnknownNameIsRefusedWithTheKnownOnes) {
  EXPECT_THAT([] { const runtime rt(under("dmda", 1)); },
              throws("\"dmda\"", R"("default", "eager", "priority", "work_stealing", "earliest_finish")"));
}

TEST(Policies, OnlyEarliestFinishTimesATaskThatHasNothingButACpuBody) {
  for (const std::string policy : {"default", "earliest_finish"}) {
    runtime rt(under(policy, 1));
    std::atomic<detail::node*> self{nullptr};
    bool modelled = false;
    const task probe = rt.submit("probe", [&] {
      spin_until([&] { return self != nullptr; });
      modelled = self.load()->model != nullptr;
    });
    self = detail::ref_of(probe).block;
    probe.wait();
    EXPECT_EQ(modelled, policy == "earliest_finish");
  }
}

class PoliciesWithoutModels : public testing::TestWithParam<const char*> {
 protected:
  template <class... Parts>
  task anywhere(Parts... parts) {
    return rt->submit("anywhere", parts..., reports_to(seen), on_cuda(reports_to(seen)));
  }

  simulation device;
  sightings seen;
  std::unique_ptr<runtime> rt = simulate(device, under(GetParam(), 1));
  handle<int> x = rt->vector<int>("x", 8);
};

TEST_P(PoliciesWithoutModels, ADeviceTakesWhatABusyCpuWorkerLeaves) {
  anywhere(write(x), on_worker(cpu(0))).wait();
  const occupation busy(*rt, cpu(0));
  anywhere(read_write(x)).wait();
  EXPECT_THAT(seen.entries(), ElementsAre(cpu(0), gpu(0)));
}

TEST_P(PoliciesWithoutModels, AStalledDeviceLeavesMostTasksToTheCpus) {
  device.frozen = true;
  occupation busy(*rt, cpu(0));
  for (int i = 0; i != 100; ++i) anywhere();
  spin_until([&] { return seen.entries().size() >= 8; });
  busy.release();
  spin_until([&] { return seen.entries().size() == 100; });
  device.frozen = false;
  EXPECT_LE(std::ranges::count(seen.entries(), gpu(0)), 16);
}

TEST_P(PoliciesWithoutModels, ACpuWorkerTakesWhatABusyDeviceLeaves) {
  anywhere(write(x), on_worker(gpu(0))).wait();
  std::ignore = rt->acquire(read(x));
  gate arrived;
  gate released;
  rt->submit("occupy", on_cuda([&](cuda_queue& /*queue*/) {
               arrived.open();
               released.pass();
             }));
  arrived.pass();
  anywhere(read(x)).wait();
  released.open();
  rt->wait();
  EXPECT_THAT(seen.entries(), ElementsAre(gpu(0), cpu(0)));
}

INSTANTIATE_TEST_SUITE_P(Policies, PoliciesWithoutModels,
                         testing::Values("eager", "priority", "work_stealing"),
                         [](const auto& each) { return std::string(each.param); });

TEST(Policies, UnderWorkStealingAWorkerTakesTheTasksWhoseDataItHasFirst) {
  simulation device;
  journal<int> order;
  const std::unique_ptr<runtime> rt = simulate(device, under("work_stealing", 1));
  const auto on_host = rt->vector<int>("on host", 8);
  const auto on_device = rt->vector<int>("on device", 8);
  rt->submit("fill", write(on_host), [](auto /*x*/) {});
  rt->submit("fill", write(on_device), on_cuda([](cuda_queue& /*queue*/, auto /*x*/) {}));
  rt->wait();

  const occupation busy(*rt, cpu(0));
  std::vector<task> tasks;
  rt->submit(
        "submit", on_cuda([&](cuda_queue& /*queue*/) {
          for (const int which : {1, 2, 1, 2}) {
            const auto body = [&order, which](auto&&... /*unused*/) { order.add(which); };
            tasks.push_back(rt->submit("use", read(which == 1 ? on_host : on_device), body, on_cuda(body)));
          }
        }))
      .wait();
  for (const task& each : tasks) each.wait();
  EXPECT_THAT(order.entries(), ElementsAre(2, 2, 1, 1));
}

}  // namespace
}  // namespace sidus::test
