// A program's own policy: what it is told, and what becomes of one that breaks the rules.

#include <functional>
#include <stdexcept>

#include "scenes.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

using testing::Each;
using testing::ElementsAre;

/// An `oldest_first` with hooks.
struct scripted final : oldest_first {
  void start(std::span<const worker> all) override { workers.assign(all.begin(), all.end()); }
  void push(const ready_task& task) override {
    oldest_first::push(task);
    on_push(task);
  }
  std::optional<ready_task> pop(worker asking) override {
    return on_pop ? on_pop(asking) : oldest_first::pop(asking);
  }
  using oldest_first::take;
  using oldest_first::waiting;

  std::vector<worker> workers;
  std::function<void(const ready_task&)> on_push = [](const ready_task& /*task*/) {};
  std::function<std::optional<ready_task>(worker)> on_pop;
};

class OwnPolicy : public testing::Test {
 protected:
  settings wanted() {
    settings chosen = cpus(2);
    chosen.own_policy = policy;
    return chosen;
  }
  void give_all_to(worker favourite) {
    policy->on_pop = [this, favourite](worker asking) {
      return policy->take([&](const ready_task& task) {
        return task.can_run_on(asking) && (asking == favourite || !task.can_run_on(favourite));
      });
    };
  }

  /// The policy is dismissed for the reason given, and the program still gets the right result.
  template <class... Words>
  void expect_dismissal(const Words&... words) {
    int count = 0;
    const auto counter = rt->value("count", count);
    for (int i = 0; i != 20; ++i) rt->submit("count", read_write(counter), [](int& value) { ++value; });
    rt->submit("pinned", on_worker(cpu(1)), reports_to(seen));
    EXPECT_THAT([&] { rt->wait(); }, throws<task_error>("the scheduling policy", words...));
    EXPECT_EQ(*rt->acquire(read(counter)), 20);
    EXPECT_THAT(seen.entries(), ElementsAre(cpu(1)));
    rt->submit("later", [] {});
    EXPECT_NO_THROW(rt->wait());
  }

  simulation device;
  sightings seen;
  std::shared_ptr<scripted> policy = std::make_shared<scripted>();
  std::unique_ptr<runtime> rt = simulate(device, wanted());
};

TEST_F(OwnPolicy, ItIsToldTheWorkersAndWhereATaskCanRun) {
  EXPECT_THAT(policy->workers, ElementsAre(cpu(0), cpu(1), gpu(0)));
  std::vector<std::string> told;
  policy->on_push = [&](const ready_task& task) {
    std::string text = std::string(task.name()) + ' ' + std::to_string(task.priority()) + ' ';
    for (const worker each : {cpu(0), cpu(1), cpu(2), gpu(0)}) text += task.can_run_on(each) ? 'y' : 'n';
    told.push_back(text);
  };
  const auto nothing = [](auto&&... /*unused*/) {};
  rt->submit("host", priority(3), nothing).wait();
  rt->submit("device", on_cuda(nothing)).wait();
  rt->submit("group", in_group({*rt, "some", {cpu(1), gpu(0)}}), nothing, on_cuda(nothing)).wait();
  EXPECT_THAT(told, ElementsAre("host 3 yynn", "device 0 nnny", "group 0 nyny"));
}

TEST_F(OwnPolicy, ItIsToldWhatIsMissingAndInTimeHowLongATaskTakes) {
  std::vector<int> memory(100);
  const auto in = rt->vector("in", memory);
  const auto out = rt->vector<int>("out", 1000);
  std::vector<std::size_t> missing;
  std::vector<std::optional<std::chrono::nanoseconds>> lengths;
  give_all_to(gpu(0));
  policy->on_push = [&](const ready_task& task) {
    missing.push_back(task.bytes_missing_at(gpu(0)));
    lengths.push_back(task.expected_time_on(gpu(0)));
    EXPECT_EQ(task.bytes_missing_at(cpu(0)), 0U);
  };
  for (int i = 0; i != 10; ++i) {
    rt->submit(
          "step", read(in), write(out), [](auto /*in*/, auto /*out*/) {},
          on_cuda([](cuda_queue& queue, auto /*in*/, auto /*out*/) {
            dynamic_cast<simulated_queue&>(queue).enqueue([] {});
            dynamic_cast<simulated_queue&>(queue).charge(std::chrono::seconds(1));
          }))
        .wait();
  }
  EXPECT_EQ(missing.front(), 400U);
  EXPECT_EQ(missing.back(), 0U);
  EXPECT_EQ(lengths.front(), std::nullopt);
  EXPECT_GE(lengths.back(), std::chrono::milliseconds(900));
}

TEST_F(OwnPolicy, ATaskThatWaitsForACopyIsPushedOnceAndKeepsItsWorker) {
  int pushes = 0;
  policy->on_push = [&](const ready_task& /*task*/) { ++pushes; };
  give_all_to(cpu(1));
  const auto x = rt->vector<int>("x", 8);
  for (int i = 0; i != 30; ++i) {
    rt->submit("make", write(x), on_cuda([](cuda_queue& /*queue*/, auto /*x*/) {})).wait();
    rt->submit("use", read(x), reports_to(seen)).wait();
  }
  EXPECT_EQ(pushes, 60);
  EXPECT_THAT(seen.entries(), Each(cpu(1)));
}

TEST_F(OwnPolicy, ATaskThatItKeptForADeviceThatThenFailsRunsElsewhere) {
  std::atomic<bool> open{false};
  policy->on_pop = [&](worker asking) {
    return policy->take(
        [&](const ready_task& task) { return asking == gpu(0) && (open || task.name() == "victim"); });
  };
  device.frozen = true;
  gate issued;
  const task victim = rt->submit("victim", on_cuda([&](cuda_queue& /*queue*/) { issued.open(); }));
  const task kept = rt->submit("kept", on_cuda([](cuda_queue& /*queue*/) {}), reports_to(seen),
                               in_group({*rt, "some", {cpu(1), gpu(0)}}));
  issued.pass();
  device.broken = true;
  EXPECT_THROW(victim.wait(), task_error);
  open = true;
  kept.wait();
  EXPECT_THAT(seen.entries(), ElementsAre(cpu(1)));
  rt.reset();  // This aborts if the policy was blamed.
}

TEST_F(OwnPolicy, OneThatThrowsFromPushIsDismissed) {
  policy->on_push = [](const ready_task& /*task*/) { throw std::runtime_error("full"); };
  expect_dismissal("threw from push(): full");
}

TEST_F(OwnPolicy, OneThatThrowsFromPopIsDismissed) {
  policy->on_pop = [](worker /*asking*/) -> std::optional<ready_task> { throw std::runtime_error("empty"); };
  expect_dismissal("threw from pop(): empty");
}

TEST_F(OwnPolicy, OneThatReturnsATaskTwiceIsDismissed) {
  policy->on_pop = [&](worker asking) {
    return asking == cpu(0) ? std::optional(policy->waiting.front()) : std::nullopt;
  };
  expect_dismissal("returned task \"count\" twice");
}

TEST_F(OwnPolicy, OneThatPicksAWorkerWithoutABodyIsDismissed) {
  policy->on_pop = [&](worker asking) {
    return policy->take([&](const ready_task&) { return asking == gpu(0); });
  };
  expect_dismissal("gave task \"count\" to CUDA device 0, which cannot run it");
}

TEST_F(OwnPolicy, OneThatIgnoresPinningIsDismissed) {
  policy->on_pop = [&](worker asking) {
    return policy->take([&](const ready_task&) { return asking == cpu(0); });
  };
  expect_dismissal("gave task \"pinned\" to CPU worker 0");
}

TEST_F(OwnPolicy, OneThatSubmitsIsDismissed) {
  policy->on_push = [&](const ready_task& /*task*/) { rt->submit("inner", [] {}); };
  expect_dismissal("submitted task \"inner\"");
}

TEST_F(OwnPolicy, OneThatWaitsIsDismissed) {
  policy->on_push = [&](const ready_task& /*task*/) { rt->wait(); };
  expect_dismissal("may not wait");
}

TEST_F(OwnPolicy, OneThatKeepsATaskWhileEveryWorkerIsIdleIsDismissed) {
  policy->on_pop = [&](worker asking) {
    return policy->take(
        [&](const ready_task& task) { return task.can_run_on(asking) && task.name() != "pinned"; });
  };
  expect_dismissal("kept 1 ready task(s), the oldest being \"pinned\"");
}

TEST_F(OwnPolicy, OneThatKeepsATaskWhileAnotherRunsIsAskedAgainAndAgain) {
  // An idle runtime would have dismissed it after half as many refusals.
  std::atomic<int> refusals{0};
  policy->on_pop = [&](worker asking) {
    return policy->take([&](const ready_task& task) {
      return task.can_run_on(asking) && (task.name() != "kept" || ++refusals > 40);
    });
  };
  const occupation busy(*rt, cpu(0));
  rt->submit("kept", [] {}).wait();
  EXPECT_EQ(refusals, 41);
}

TEST_F(OwnPolicy, ItServesOneRuntimeAtATime) {
  EXPECT_THAT([&] { const runtime second(wanted()); }, throws("in use by another runtime"));
  const auto survivor = rt->value<int>("survivor");
  rt.reset();
  EXPECT_EQ(policy.use_count(), 1);
  runtime second(wanted());
  second.submit("any", [] {}).wait();
}

TEST_F(OwnPolicy, WhatItsStartThrowsComesOutOfTheConstructor) {
  struct unwilling final : oldest_first {
    void start(std::span<const worker> /*workers*/) override { throw std::runtime_error("too few"); }
  };
  settings chosen = cpus(1);
  chosen.own_policy = std::make_shared<unwilling>();
  simulation other;
  for (int attempt = 0; attempt != 2; ++attempt) {
    EXPECT_THAT([&] { return simulate(other, chosen); }, throws<std::runtime_error>("too few"));
  }
}

}  // namespace
}  // namespace sidus::test
