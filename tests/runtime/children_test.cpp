// The tasks that a body spawns on its own data, and its waits for them.

#include <algorithm>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "runtime/engine.hpp"
#include "support/helpers.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

void add_one(view<int> elements) {
  for (int& each : elements) ++each;
}

int sum_of(view<const int> elements) { return std::accumulate(elements.begin(), elements.end(), 0); }

/// The parameter is the number of workers.
class Children : public testing::TestWithParam<int> {
 protected:
  std::vector<int> values = std::vector<int>(64, 1);
  runtime rt{cpus(GetParam())};
  handle<int> x = rt.vector("x", values);
};
INSTANTIATE_TEST_SUITE_P(Workers, Children, testing::Values(1, 4));

void sort_by_halves(runtime& rt, view<int> all) {
  if (all.size() < 2) return;
  const auto halves = partition(all, split::blocks(2));
  const auto sort = [&rt](view<int> half) { sort_by_halves(rt, half); };
  const auto left = rt.spawn("sort", read_write(halves[0]), sort);
  const auto right = rt.spawn("sort", read_write(halves[1]), sort);
  left.wait(), right.wait();
  std::inplace_merge(all.begin(), all.begin() + halves.start(1), all.end());
}

TEST_P(Children, WorkOnPiecesOfAViewWhileTheirParentWaits) {
  rt.submit("fill", write(x), [](view<int> all) {
    for (int index = 0; int& each : all) each = ++index * 37 % 64;
  });
  rt.submit("sort", read_write(x), [&](view<int> all) { sort_by_halves(rt, all); });
  rt.wait();
  std::vector<int> sorted(64);
  std::iota(sorted.begin(), sorted.end(), 0);
  EXPECT_EQ(values, sorted);
}

void add_by_quarters(runtime& rt, view<int> all) {
  add_one(all);
  if (all.size() == 1) return;
  for (const auto& quarter : partition(all, split::blocks(4)))
    rt.spawn("quarter", read_write(quarter), [&rt](view<int> part) { add_by_quarters(rt, part); });
}

TEST_P(Children, EndBeforeTheSuccessorsOfAParentThatDoesNotWait) {
  std::atomic<int> others{0};
  rt.submit("parent", read_write(x), [&](view<int> all) {
    add_by_quarters(rt, all);
    const auto own = rt.value<int>("own");
    rt.spawn("set", write(own), [](int& value) { value = 5; });
    rt.spawn("get", read(own), [&](const int& value) { others += value; });
  });
  EXPECT_EQ(rt.spawn("sum", read(x), [&](auto all) { return sum_of(all) + others; }).get(), 64 * 5 + 5);
}

TEST_P(Children, AndTheirParentTakeTurnsOnItsData) {
  rt.submit("parent", read_write(x), [&](view<int> all) {
    for (int round = 0; round != 50; ++round) {
      rt.submit("add", read_write(all), add_one);
      const auto sum = rt.spawn("sum", read(all), sum_of);
      rt.spawn("add", read_write(all), add_one);
      EXPECT_EQ(sum.get(), 64 * (3 * round + 2));
      EXPECT_EQ(all[63], 3 * round + 3);
      add_one(all);
    }
    rt.submit("add", read_write(all), add_one).wait();
    EXPECT_EQ(all[0], 152);
  });
  rt.wait();
}

TEST_P(Children, FillHandlesThatTheirParentHasMadeAndWaitsFor) {
  const auto use_own_handles = [&] {
    std::vector<int> local(8, 0);
    {
      const auto borrowed = rt.vector("local", local);
      const auto halves = rt.partition(borrowed, split::blocks(2));
      rt.spawn("add", read_write(halves[1]), add_one);
      borrowed.wait();
      EXPECT_EQ(local[7], 1);
      rt.spawn("add", read_write(borrowed), add_one);
    }
    const auto total = rt.value<int>("total");
    rt.spawn("set", write(total),
             [&](int& value) { value = std::accumulate(local.begin(), local.end(), 0); });
    const auto held = rt.acquire(read(total));
    return *held;
  };
  EXPECT_EQ(rt.spawn("task", read(x), [&](auto /*all*/) { return use_own_handles(); }).get(), 12);
  EXPECT_EQ(rt.spawn("call", use_own_handles).get(), 12);
}

TEST_P(Children, ThatAskForMoreThanTheirParentHoldsAreRefusedByName) {
  const auto other = rt.value<int>("other");
  const auto set = [](int& value) { value = 1; };
  rt.submit("parent", read(x), [&](auto /*all*/) {
    EXPECT_THAT([&] { rt.spawn("child", write(x), add_one); },
                throws("\"child\", a child of \"parent\"", "writes \"x\", which the parent only reads"));
    EXPECT_THAT([&] { rt.spawn("child", write(other), set); }, throws("writes \"other\"", "neither names"));
    const auto call = rt.spawn("call", [&] { rt.spawn("child", read(x), sum_of); });
    EXPECT_THAT([&] { call.wait(); }, throws("a child of \"call\"", "reads \"x\""));
    rt.spawn("child", read(x), [&](auto /*same*/) {
      EXPECT_THAT([&] { rt.submit("deep", read(x), write(other), [](auto /*in*/, int& /*out*/) {}); },
                  throws("\"deep\", a child of \"child\"", "\"other\""));
    });
    EXPECT_THAT([&] { other.wait(); }, throws("may wait only for its own children"));
  });
  rt.wait();
}

TEST_P(Children, MayNotBeWaitedForBehindATaskOutside) {
  int number = 0;
  const auto other = rt.value("other", number);
  rt.submit("parent", read_write(x), [&](auto /*all*/) {
    const task outward = rt.submit("outward", read(x), write(other), [](auto /*in*/, int& out) { out = 1; });
    EXPECT_THAT([&] { outward.wait(); }, throws("\"parent\" may not wait", "subtask \"outward\""));
  });
  rt.wait();
}

TEST_P(Children, AloneMayNameAViewOrItsPieces) {
  EXPECT_THAT([&] { (void)read(view<int>(values.data(), {64})); }, throws("only in the CPU body"));
  partitioned<handle<int>> escaped;
  rt.spawn("parent", read_write(x), [&](view<int> all) {
      escaped = partition(all, split::blocks(2));
    }).wait();
  EXPECT_THAT([&] { rt.submit("late", read_write(escaped[0]), add_one); },
              throws("a piece of a body's view"));
}

TEST_P(Children, ThatSpoilTheirParentsDataFailItsWait) {
  const auto parent = rt.spawn("parent", read_write(x), [&](view<int> all) {
    const auto halves = partition(all, split::blocks(2));
    rt.spawn("bad", read_write(halves[0]), [](view<int> /*half*/) { throw std::runtime_error("oops"); });
    rt.spawn("good", read_write(halves[1]), add_one).wait();
    ADD_FAILURE() << "the parent went on with half its data";
  });
  EXPECT_THAT([&] { parent.wait(); }, throws<task_error>("\"bad\" failed: oops"));
  EXPECT_THAT([&] { x.wait(); }, throws<task_error>("oops"));
}

TEST_P(Children, WhoseFailureIsCaughtDoNotFailALaterWait) {
  rt.submit("parent", [&] {
    const auto child = rt.spawn("child", priority(1), []() -> int { throw std::runtime_error("oops"); });
    EXPECT_THROW(child.wait(), task_error);
  });
  EXPECT_NO_THROW(rt.wait());
}

TEST_P(Children, ThatSpawnTheNextStepNeedNoMemoryForTheirNumber) {
  const detail::thread_registry& threads = detail::door::inside(rt)->room().threads;
  std::uint64_t unfinished = 0;
  const std::function<void(view<int>)> step = [&](view<int> all) {
    if (++all[0] == 3000) unfinished = threads.unfinished();
    if (all[0] != 3000) rt.spawn("step", read_write(all), std::ref(step));
  };
  rt.submit("parent", read_write(x), [&](view<int> all) {
    rt.spawn("step", read_write(all), std::ref(step)).wait();
    EXPECT_EQ(all[0], 3000);
  });
  rt.wait();
  EXPECT_LT(unfinished, 100);
}

TEST_P(Children, DoNotLetContributionsShareAPrivateCopyWhileOneWaits) {
  long total = 0;
  const auto sum = rt.value("sum", total);
  const reduction<long> plus(0, std::plus{});
  rt.submit("burst", [&] {
    for (int each = 0; each != 300; ++each) {
      rt.submit("add", reduce(sum, plus), [&](long& part) {
        const long before = part;
        part = before + rt.spawn("one", priority(-1), [] { return 1; }).get();
      });
    }
  });
  rt.wait();
  EXPECT_EQ(total, 300);
}

TEST_P(Children, ThatFailUnheardFailTheFuturesOfTheirAncestors) {
  const auto bad = [&] { rt.spawn("bad", priority(1), [] { throw std::runtime_error("oops"); }); };
  const auto oops = throws<task_error>("\"bad\" failed: oops");
  EXPECT_THAT([&] { rt.spawn("parent", priority(0), bad).wait(); }, oops);
  EXPECT_THAT([&] { rt.spawn("call", bad).wait(); }, oops);
  const auto grandparent = rt.spawn("grandparent", read(x), [&](view<const int> /*all*/) {
    rt.submit("parent", read(x), [&](view<const int> /*all*/) { bad(); });
  });
  EXPECT_THAT([&] { grandparent.wait(); }, oops);
  EXPECT_NO_THROW(rt.wait());
}

TEST_P(Children, StartOnlyWhenTheCallsThatUseTheirParentsViewsHaveEnded) {
  const auto parent = rt.spawn("parent", read_write(x), [&](view<int> all) {
    const auto child = rt.spawn("child", read_write(all), add_one);
    const auto sum = rt.spawn("sum", [&] { return sum_of(all); });
    child.wait();
    EXPECT_TRUE(sum.done());
    return sum.get();
  });
  EXPECT_EQ(parent.get(), 64);
}

TEST_P(Children, MayNeedTheTeamOfAnAncestorWhoseStackIsFull) {
  const std::function<int(int)> descend = [&](int depth) {
    if (depth == 0) return rt.spawn("child", cores(4), [] { return team_size(); }).get();
    return rt.spawn("step", [&, depth] { return descend(depth - 1); }).get();
  };
  EXPECT_EQ(rt.spawn("parent", cores(4), [&] { return descend(30'000); }).get(), GetParam());
}

TEST_P(Children, MayNeedTheTeamThatTheirWaitingParentHas) {
  const auto parent = [&] {
    const int childs = rt.spawn("child", cores(4), [] { return team_size(); }).get();
    const int plain = rt.spawn("plain", priority(1), [] { return team_size(); }).get();
    return childs + plain + team_size();
  };
  std::vector<future<int>> all;
  all.reserve(20);
  for (int each = 0; each != 20; ++each) all.push_back(rt.spawn("parent", cores(4), parent));
  for (const future<int>& each : all) EXPECT_EQ(each.get(), 2 * GetParam() + 1);
}

TEST_P(Children, OfCallsAndLoopsMayNotUseTheDataOfTheBodyAround) {
  rt.submit("parent", read_write(x), [&](view<int> /*all*/) {
    EXPECT_THAT(
        [&] { parallel_for(rt, "loop", 0, 8, [&](int /*i*/) { rt.submit("add", read_write(x), add_one); }); },
        throws("\"add\" uses \"x\", which is data of the body of \"parent\"", "loop \"loop\""));
  });
  rt.wait();
}

TEST_P(Children, LoseAHandleOnceATaskOutsideMayComeBeforeThem) {
  const std::function<void(const handle<int>&)> ways[] = {
      [&](const handle<int>& own) { rt.copy(own, x); },
      [&](const handle<int>& own) { rt.submit("ordinary", read_write(own), add_one); },
      [&](const handle<int>& own) { rt.spawn("call", [&] { rt.copy(own, x); }).wait(); }};
  for (const auto& share : ways) {
    rt.submit("parent", [&] {
      const auto own = rt.vector<int>("own", 64);
      const auto halves = rt.partition(own, split::blocks(2));
      rt.spawn("fill", write(own), [](view<int> all) { std::ranges::fill(all, 0); }).wait();
      share(own);
      EXPECT_THAT([&] { own.wait(); }, throws("may not wait"));
      EXPECT_THAT([&] { rt.spawn("child", read(halves[0]), sum_of); }, throws("reads \"own[0]\""));
    });
    rt.wait();
  }
}

/// Returns the most bodies that waited at once, among many that became ready together.
template <class ChildsBody>
int most_waiting_for(runtime& rt, ChildsBody body) {
  const auto x = rt.value<int>("x");
  std::atomic<int> waiting{0};
  std::atomic<int> most{0};
  auto held = rt.acquire(write(x));
  for (int each = 0; each != 1000; ++each) {
    rt.submit("parent", read(x), priority(each % 2), [&](view<const int, 0> value) {
      most = std::max(most.load(), ++waiting);
      rt.spawn("child", read(value), body).wait();
      --waiting;
    });
  }
  held.release();
  rt.wait();
  return most;
}

TEST(WaitingBodies, RunTheirChildrenBeforeTheyStartOthers) {
  for (const char* policy : {"default", "eager", "earliest_finish"}) {
    settings wanted = cpus(1);
    wanted.policy = policy;
    runtime rt(wanted);
    EXPECT_EQ(most_waiting_for(rt, [](int /*value*/) {}), 1) << policy;
  }
}

/// Returns the most bodies that waited at once in a binary tree of depth 12. `branch` spawns each subtree.
template <class Branch>
int most_waiting_in_tree(Branch branch) {
  runtime rt(cpus(1));
  int waiting = 0;
  int most = 0;
  const std::function<int(int)> count_leaves = [&](int depth) {
    if (depth == 0) return 1;
    most = std::max(most, ++waiting);
    const auto subtree = [&, depth] { return count_leaves(depth - 1); };
    const future<int> left = branch(rt, depth, subtree);
    const future<int> right = branch(rt, depth, subtree);
    const int leaves = rt.spawn("sum", read(left), read(right), std::plus<int>()).get();
    --waiting;
    return leaves;
  };
  EXPECT_EQ(rt.spawn("root", [&] { return count_leaves(12); }).get(), 1 << 12);
  return most;
}

TEST(WaitingBodies, RunTheirCallsBeforeTheyStartOthers) {
  EXPECT_EQ(
      most_waiting_in_tree([](runtime& rt, int /*depth*/, auto body) { return rt.spawn("call", body); }), 12);
}

TEST(WaitingBodies, GoDepthFirstThroughChildrenWithPriorities) {
  const auto ranked = [](runtime& rt, int depth, auto body) {
    return rt.spawn("child", priority(depth), body);
  };
  EXPECT_LE(most_waiting_in_tree(ranked), 16);
}

TEST(WaitingBodies, DoNotHoldBackChildrenInASharedQueueWhileAnotherWorkerIsBusy) {
  settings wanted = cpus(2);
  wanted.policy = "eager";
  runtime rt(wanted);
  gate busy;
  gate counted;
  rt.submit("long", [&] { busy.open(), counted.pass(); });
  busy.pass();
  const std::function<int(int)> descend = [&](int depth) {
    if (depth == 0) return 0;
    return 1 + rt.spawn("step", cores(1), [&, depth] { return descend(depth - 1); }).get();
  };
  EXPECT_EQ(rt.spawn("root", [&] { return descend(200); }).get(), 200);
  counted.open();
  rt.wait();
}

TEST(WaitingBodies, DoNotAllStartWhileADeviceRunsTheirChildren) {
  simulation device;
  const auto rt = simulate(device, {.cpu_workers = 1});
  const auto slowly = on_cuda([](cuda_queue& queue, auto /*value*/) {
    static_cast<simulated_queue&>(queue).enqueue(
        [] { std::this_thread::sleep_for(std::chrono::microseconds(200)); });
  });
  EXPECT_LT(most_waiting_for(*rt, slowly), 250);
}

TEST(WaitingBodies, MayPileUpOnOneWorkerBeyondItsStack) {
  runtime rt(cpus(1));
  std::atomic<int> sum{0};
  rt.submit("burst", [&] {
    for (int each = 0; each != 200; ++each) {
      rt.submit("parent", [&] {
        volatile char bulk[1 << 17];
        bulk[0] = 1;
        sum += rt.spawn("last", priority(-1), [] { return 1; }).get() + bulk[0];
      });
    }
  });
  rt.wait();
  EXPECT_EQ(sum, 400);
}

TEST(WaitingBodies, LetOtherTasksPageTheirDataIn) {
  settings wanted = cpus(1);
  wanted.host_memory = 96 << 10;
  wanted.disk_directory = testing::TempDir();
  runtime rt(wanted);
  std::vector<handle<int>> all;
  std::vector<future<int>> firsts;
  gate submitted;
  rt.submit("hold", [&] { submitted.pass(); });
  for (int each = 0; each != 4; ++each) {
    firsts.push_back(
        rt.spawn("parent", write(all.emplace_back(rt.vector<int>("page", 16 << 10))), [&](view<int> page) {
          std::ranges::fill(page, 1);
          rt.spawn("add", read_write(page), priority(-1), add_one).wait();
          return page[0];
        }));
  }
  submitted.open();
  for (const future<int>& each : firsts) EXPECT_EQ(each.get(), 2);
}

TEST(ChildrenOnDevices, GiveTheirWaitingParentItsDataBack) {
  simulation device;
  const auto rt = simulate(device, {.cpu_workers = 1});
  std::vector<int> values(8, 0);
  const auto x = rt->vector("x", values);
  const auto add_on_device = on_cuda([](cuda_queue& queue, view<int> elements) {
    static_cast<simulated_queue&>(queue).enqueue([=] { add_one(elements); });
  });
  rt->submit("parent", read_write(x), [&](view<int> all) {
    rt->spawn("whole", read_write(all), add_on_device).wait();
    EXPECT_EQ(sum_of(all), 8);
    add_one(all);
    const auto halves = partition(all, split::blocks(2));
    rt->spawn("half", read_write(halves[1]), add_on_device).wait();
    EXPECT_EQ(sum_of(all), 20);
    add_one(all);
    rt->spawn("whole", read_write(all), add_on_device);
  });
  EXPECT_EQ(rt->spawn("sum", read(x), sum_of).get(), 36);
}

int count_down_in_tasks(runtime& rt, int left) {
  if (left == 0) return 0;
  const auto rest = rt.spawn(
      "down", arguments(left - 1), [&rt](int next) { return count_down_in_tasks(rt, next); }, priority(0));
  return rest.get() + 1;
}

TEST(ChildrenUnderEachPolicy, AreNotHeldBackUntilTheirWaitingParentEnds) {
  for (const char* policy : {"default", "eager", "priority", "work_stealing", "earliest_finish"}) {
    simulation device;
    const auto rt = simulate(device, {.cpu_workers = 1, .policy = policy});
    EXPECT_EQ(count_down_in_tasks(*rt, 200), 200);
    std::atomic<int> ran{0};
    const std::function<void(int)> descend = [&](int left) {
      const auto on_device = on_cuda([&ran, left](cuda_queue& /*queue*/) { ran += left; });
      if (left != 0) rt->spawn("either", on_device, [&, left] { ++ran, descend(left - 1); }).wait();
    };
    descend(200);
    EXPECT_EQ(ran, 200) << policy;
  }
}

TEST(ModelsOfAParent, IncludeTheTimeOfItsChildren) {
  settings wanted = cpus(2);
  wanted.policy = "earliest_finish";
  runtime rt(wanted);
  constexpr std::chrono::milliseconds nap{5};
  for (int round = 0; round != 3; ++round)
    rt.submit("parent", [&] {
        rt.spawn("child", priority(1), [&] { std::this_thread::sleep_for(nap); });
      }).wait();
  EXPECT_GE(
      detail::door::inside(rt)->scheduling().places().expected_time("parent", detail::memory_id::host, 0),
      nap);
}

TEST(CheckedChildren, MayUseTheViewOfAHandleThatTheProgramHasEnded) {
  settings wanted = cpus(1);
  wanted.check = true;
  runtime rt(wanted);
  const event ended(rt, "ended");
  future<int> sum;
  {
    const auto x = rt.vector<int>("x", 8);
    rt.submit("fill", write(x), [](view<int> all) { std::ranges::fill(all, 1); });
    sum = rt.spawn("parent", read_write(x), after(ended), [&](view<int> all) {
      rt.spawn("half", read_write(partition(all, split::blocks(2))[1]), add_one);
      return rt.spawn("sum", read(all), sum_of).get();
    });
  }
  ended.set();
  EXPECT_EQ(sum.get(), 12);
}

TEST(CheckedChildren, MayBeTheOnesToWriteTheirParentsOutput) {
  settings wanted = cpus(2);
  wanted.check = true;
  runtime rt(wanted);
  const auto x = rt.vector<int>("x", 256);
  const auto fill_halves = [&](int count) {
    return rt.spawn("parent", write(x), [&rt, count](view<int> all) {
      const auto halves = partition(all, split::blocks(2));
      for (int half = 0; half != count; ++half)
        rt.spawn("fill", write(halves[half]), [](view<int> part) { std::ranges::fill(part, 1); });
    });
  };
  fill_halves(2);
  EXPECT_EQ(rt.spawn("sum", read(x), sum_of).get(), 256);
  EXPECT_THROW(fill_halves(0).wait(), task_error);
  rt.discard(x);
}

}  // namespace
}  // namespace sidus::test
