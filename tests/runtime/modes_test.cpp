// Commute, reduce, scratch, lists of handles and explicit edges, on CPUs.

#include <barrier>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "support/helpers.hpp"

namespace sidus::test {
namespace {

using testing::ElementsAre;

const reduction<int> sum(0, std::plus{});

TEST(Commute, ALaterTaskOvertakesOneThatIsBlocked) {
  runtime rt(cpus(2));
  std::vector<int> order;
  const auto log = rt.value("order", order);
  const auto slow = rt.value<int>("slow");
  gate overtaken;
  rt.submit("slow", write(slow), [&](int& /*value*/) { overtaken.pass(); });
  rt.submit("first", commute(log), read(slow),
            [](std::vector<int>& seen, int /*value*/) { seen.push_back(1); });
  rt.submit("second", commute(log), [&](std::vector<int>& seen) {
    seen.push_back(2);
    overtaken.open();
  });
  const auto seen = rt.acquire(read(log));
  EXPECT_THAT(*seen, ElementsAre(2, 1));
}

TEST(Commute, ATaskThatWaitsForOneHandleDoesNotHoldAnother) {
  runtime rt(cpus(3));
  int a = 0;
  int b = 0;
  const auto x = rt.value("x", a);
  const auto y = rt.value("y", b);
  gate inside;
  gate other_ran;
  rt.submit("x", commute(x), [&](int& value) {
    inside.open();
    other_ran.pass();
    ++value;
  });
  inside.pass();
  rt.submit("both", commute(y), commute(x), [](int& first, int& second) { first += second; });
  rt.submit("y", commute(y), [&](int& /*value*/) { other_ran.open(); });
  EXPECT_EQ(*rt.acquire(read(y)), 1);
}

TEST(Commute, TasksOfManyThreadsNeverOverlapOnAHandleOrWithItsReaders) {
  runtime rt(cpus(4));
  struct cell {
    int first = 0;
    int second = 0;
  };
  std::array<cell, 5> cells{};
  std::vector<handle<cell, 0>> handles;
  handles.reserve(cells.size());
  for (cell& each : cells) handles.push_back(rt.value("cell", each));
  std::atomic<int> torn{0};
  const auto bump = [](cell& one, cell& other) {
    ++one.first;
    ++other.first;
    std::this_thread::yield();
    ++one.second;
    ++other.second;
  };
  std::vector<std::jthread> submitters;
  for (unsigned seed = 0; seed != 3; ++seed) {
    submitters.emplace_back([&, random = std::mt19937(seed)]() mutable {
      for (int i = 0; i != 2000; ++i) {
        rt.submit("bump", commute(handles[random() % 5]), commute(handles[random() % 5]), bump);
        if (i % 7 == 0)
          rt.submit("look", read(handles[random() % 5]),
                    [&](const cell& seen) { torn += seen.first != seen.second ? 1 : 0; });
      }
    });
  }
  submitters.clear();
  handles.clear();
  EXPECT_EQ(torn, 0);
  EXPECT_EQ(std::accumulate(cells.begin(), cells.end(), 0,
                            [](int total, cell each) { return total + each.second; }),
            12000);
}

TEST(Reduce, ContributionsRunTogetherAndWaitForNoEarlierUse) {
  runtime rt(cpus(4));
  int total = 100;
  const auto s = rt.value("s", total);
  std::barrier all_inside(4);
  rt.submit("reader", read(s), [&](const int& before) {
    all_inside.arrive_and_wait();
    EXPECT_EQ(before, 100);
  });
  for (int i = 1; i <= 3; ++i) {
    rt.submit("add", reduce(s, sum), [&, i](int& part) {
      all_inside.arrive_and_wait();
      part += i;
    });
  }
  EXPECT_EQ(*rt.acquire(read(s)), 106);
}

TEST(Reduce, StartsFromTheIdentityWithoutAValueAndMayChangeItsRule) {
  runtime rt(cpus(3));
  const reduction<int> product(1, std::multiplies{});
  const auto x = rt.vector<int>("x", 3);
  for (int i = 2; i <= 5; ++i) {
    rt.submit("times", reduce(x, product), [i](view<int> part) {
      for (int& each : part) each *= i;
    });
  }
  rt.submit("plus", reduce(x, sum), reduce(x, sum),
            [](view<int> part, view<int> again) { part[1] += 7, again[1] += 1; });
  const auto result = rt.acquire(read(x));
  EXPECT_THAT(std::vector(result.begin(), result.end()), ElementsAre(120, 128, 120));
}

TEST(Reduce, IsFoldedWhenItsHandleOrItsRuntimeEnds) {
  int first = 1;
  int second = 1;
  handle<int, 0> outlives;
  {
    runtime rt(cpus(3));
    outlives = rt.value("second", second);
    auto s = rt.value("first", first);
    for (int i = 0; i != 1000; ++i)
      rt.submit("add", reduce(s, sum), reduce(outlives, sum), [](int& a, int& b) { ++a, ++b; });
    s = {};
    EXPECT_EQ(first, 1001);
  }
  EXPECT_EQ(second, 1001);
}

TEST(Reduce, InAFixedOrderGivesTheSameBitsUnderAnySchedule) {
  const auto run = [](int workers, fold_order order) {
    runtime rt(cpus(workers));
    const reduction<double> add(0, std::plus{}, order);
    const auto s = rt.value<double>("s");
    std::mt19937 terms(1);
    std::mt19937 urgency(static_cast<unsigned>(workers));
    gate submitted;
    const task start = rt.submit("start", [&] { submitted.pass(); });
    for (int i = 0; i != 777; ++i) {
      const double term = std::ldexp(static_cast<double>(terms()) - 2e9, static_cast<int>(terms() % 40)) / 3;
      rt.submit("add", reduce(s, add), after(start), priority(static_cast<int>(urgency() % 100)),
                [term](double& part) { part += term; });
    }
    submitted.open();
    return std::bit_cast<std::uint64_t>(*rt.acquire(read(s)));
  };
  std::set<std::uint64_t> fixed;
  std::set<std::uint64_t> loose;
  for (int workers = 1; workers <= 8; ++workers) {
    fixed.insert(run(workers, fold_order::fixed));
    loose.insert(run(workers, fold_order::any));
  }
  EXPECT_EQ(fixed.size(), 1);
  EXPECT_GT(loose.size(), 1) << "these terms do not show the order";
}

TEST(Reduce, AFailedContributionFailsTheTotalAndNoOtherTask) {
  for (const fold_order order : {fold_order::any, fold_order::fixed}) {
    runtime rt(cpus(1));
    const reduction<int> add(0, std::plus{}, order);
    const auto s = rt.value<int>("s");
    rt.submit("bad", reduce(s, add), [](int& /*part*/) { throw std::runtime_error("bad term"); });
    const task good = rt.submit("good", reduce(s, add), [](int& part) { ++part; });
    EXPECT_NO_THROW(good.wait());
    EXPECT_THAT([&] { rt.wait(); }, throws<task_error>("bad term"));
    EXPECT_THAT([&] { s.wait(); }, throws<task_error>("bad term"));
    rt.discard(s);
    rt.submit("again", reduce(s, add), [](int& part) { part += 5; });
    EXPECT_EQ(*rt.acquire(read(s)), 5);
  }
}

TEST(Reduce, MayNotBeMixedWithAnotherUseInOneTask) {
  runtime rt(cpus(1));
  int total = 3;
  const auto s = rt.value("s", total);
  EXPECT_THAT([&] { rt.submit("both", reduce(s, sum), read(s), [](int& /*part*/, int /*value*/) {}); },
              throws("modes_test.cpp", "\"both\" reduces \"s\""));
  EXPECT_EQ(*rt.acquire(read(s)), 3);
}

TEST(Scratch, IsPrivateOrdersNothingAndEndsWithTheTask) {
  runtime rt(cpus(3));
  const auto model = rt.matrix<double>("model", 5, 7);
  std::barrier all_inside(3);
  for (int i = 0; i != 3; ++i) {
    rt.submit("work", scratch<int>(1000), scratch(model), [&, i](view<int> mine, view<double, 2> shaped) {
      std::ranges::fill(mine, i);
      all_inside.arrive_and_wait();
      EXPECT_EQ(std::ranges::count(mine, i), 1000);
      EXPECT_EQ(std::pair(shaped.rows(), shaped.columns()), std::pair(std::size_t{5}, std::size_t{7}));
    });
  }
  EXPECT_THAT([&] { rt.submit("vast", scratch<int>(8), scratch<int>(-1), [](auto... /*memory*/) {}); },
              throws("scratch", "too large"));
  rt.wait();
  EXPECT_EQ(rt.memories().front().used, 0);
}

TEST(Lists, ATaskTakesAnyNumberOfHandlesAmongItsOtherAccesses) {
  runtime rt(cpus(3));
  std::vector<handle<int, 0>> many;
  for (int i = 0; i != 3000; ++i) many.push_back(rt.value<int>("item"));
  rt.submit("fill", write(many), [](view_list<view<int, 0>> items) {
    for (std::size_t i = 0; i != items.size(); ++i) *items[i] = static_cast<int>(i);
  });
  const std::vector<const handle<int, 0>*> some{&many[7], &many[9], &many[7]};
  const std::vector<handle<int, 0>> none;
  const auto total = rt.value<int>("total");
  rt.submit("bump", commute(some), [](auto items) {
    for (const auto each : items) ++*each;
  });
  rt.submit("sum", read(none), read(many), write(total), read(some),
            [](auto empty, auto items, int& out, auto picked) {
              out = static_cast<int>(empty.size()) + 1000 * *picked[2];
              for (const auto each : items) out += *each;
            });
  EXPECT_EQ(*rt.acquire(read(total)), 2999 * 3000 / 2 + 3 + 9000);
  EXPECT_THAT([&] { rt.submit("null", read(std::array<const handle<int, 0>*, 1>{}), [](auto /*items*/) {}); },
              throws("empty or moved-from"));
}

TEST(Edges, OrderTasksThatShareNoDataAndCarryNoFailure) {
  runtime rt(cpus(4));
  std::atomic<int> ended{0};
  gate submitted;
  std::vector<task> first{task()};
  for (int i = 0; i != 20; ++i) first.push_back(rt.submit("first", [&] { submitted.pass(), ++ended; }));
  const task bad = rt.submit("bad", after(first), [&] { throw std::runtime_error(std::to_string(ended++)); });
  const task last = rt.submit("last", after(bad, first[1]), [&] { EXPECT_EQ(ended++, 21); });
  submitted.open();
  last.wait();
  EXPECT_EQ(ended, 22);
  EXPECT_THAT([&] { rt.wait(); }, throws<task_error>("failed: 20"));

  runtime other(cpus(1));
  EXPECT_THAT([&] { other.submit("stranger", after(last), [] {}); }, throws("another runtime"));
}

}  // namespace
}  // namespace sidus::test
