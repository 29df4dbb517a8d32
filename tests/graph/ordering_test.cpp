// The order that tasks run in, seen through the public API.

#include <algorithm>
#include <barrier>
#include <random>
#include <vector>

#include "support/helpers.hpp"

namespace sidus::test {
namespace {

TEST(Ordering, ReadersOfOneValueRunTogether) {
  runtime rt(cpus(3));
  int x = 5;
  const auto handle = rt.value("x", x);
  std::barrier all_inside(3);
  std::atomic<int> sum{0};
  for (int reader = 0; reader != 3; ++reader) {
    rt.submit("read", read(handle), [&](const int& value) {
      all_inside.arrive_and_wait();
      sum += value;
    });
  }
  rt.wait();
  EXPECT_EQ(sum, 15);
}

TEST(Ordering, AWriterWaitsForEveryEarlierReaderAndHoldsBackLaterOnes) {
  runtime rt(cpus(4));
  const auto x = rt.value<int>("x");
  std::atomic<int> wrong{0};
  std::atomic<int> reads{0};
  int expected_reads = 0;
  gate submitted;
  rt.submit("hold", write(x), [&](int& /*value*/) { submitted.pass(); });
  // The counts cross the sizes at which edge lists and reader lists grow.
  for (const int readers : {0, 1, 4, 5, 19, 20, 35, 1000, 2}) {
    rt.submit("write", write(x), [&, readers, expected_reads](int& value) {
      wrong += reads != expected_reads ? 1 : 0;
      value = readers;
    });
    for (int reader = 0; reader != readers; ++reader) {
      rt.submit("read", read(x), [&, readers](const int& value) {
        wrong += value != readers ? 1 : 0;
        ++reads;
      });
    }
    expected_reads += readers;
  }
  submitted.open();
  rt.wait();
  EXPECT_EQ(wrong, 0);
  EXPECT_EQ(reads, expected_reads);
}

TEST(Ordering, AHandleNamedTwiceIsOneBufferWithTheStrongerMode) {
  runtime rt(cpus(4));
  int x = 0;
  {
    const auto handle = rt.value("x", x);
    for (int i = 0; i != 5000; ++i) {
      rt.submit("twice", read(handle), write(handle), read(handle),
                [](const int& before, int& after, const int& again) {
                  after = &before == &again ? before + 1 : -1;
                });
    }
  }
  EXPECT_EQ(x, 5000);
}

TEST(Ordering, TwoThreadsTasksAreOrderedAlikeOnEveryHandle) {
  runtime rt(cpus(3));
  std::array<long, 3> counts{};
  std::vector<handle<long, 0>> handles;
  handles.reserve(counts.size());
  for (long& count : counts) handles.push_back(rt.value("count", count));
  std::atomic<int> torn{0};
  std::vector<std::jthread> submitters;
  for (unsigned thread = 0; thread != 4; ++thread) {
    submitters.emplace_back([&, thread] {
      std::mt19937 random(thread);
      for (std::array<std::size_t, 3> order{0, 1, 2}; const int repeat : std::views::iota(0, 5000)) {
        std::ranges::shuffle(order, random);
        rt.submit("all", read_write(handles[order[0]]), read(handles[static_cast<std::size_t>(repeat) % 3]),
                  read_write(handles[order[1]]), read_write(handles[order[2]]),
                  [&](long& a, const long& again, long& b, long& c) {
                    torn += a != b || b != c || again != a ? 1 : 0;
                    c = b = ++a;
                  });
      }
    });
  }
  submitters.clear();
  handles.clear();
  EXPECT_EQ(torn, 0);
  EXPECT_THAT(counts, testing::Each(20'000));
}

TEST(Ordering, ALongChainOfReleasesNeedsNoStack) {
  runtime rt(cpus(1));
  long x = 0;
  const auto handle = rt.value("x", x);
  auto held = rt.acquire(read_write(handle));
  for (int i = 0; i != 300'000; ++i) rt.submit("add", read_write(handle), [](long& value) { ++value; });
  held.release();
  EXPECT_EQ(*rt.acquire(read(handle)), 300'000);
}

TEST(Priorities, ReadyTasksRunFromTheHighestDown) {
  runtime rt(cpus(1));
  std::vector<int> order;
  gate started;
  gate submitted;
  rt.submit("hold", [&] {
    started.open();
    submitted.pass();
  });
  started.pass();
  for (const int level : {0, -5, 3, 9, 0, -1, 3})
    rt.submit("note", priority(level), [&, level] { order.push_back(level); });
  submitted.open();
  rt.wait();
  EXPECT_THAT(order, testing::ElementsAre(9, 3, 3, 0, 0, -1, -5));
}

TEST(Priorities, AReleasedSuccessorGivesWayToAMoreUrgentTask) {
  runtime rt(cpus(1));
  const auto x = rt.value<int>("x");
  std::vector<int> order;
  gate started;
  gate submitted;
  rt.submit("hold", write(x), [&](int& value) {
    value = 0;
    started.open();
    submitted.pass();
  });
  started.pass();
  rt.submit("successor", read(x), priority(1), [&](const int& /*value*/) { order.push_back(1); });
  rt.submit("urgent", priority(2), [&] { order.push_back(2); });
  submitted.open();
  rt.wait();
  EXPECT_THAT(order, testing::ElementsAre(2, 1));
}

}  // namespace
}  // namespace sidus::test
