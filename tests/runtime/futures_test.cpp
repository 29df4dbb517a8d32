// What spawned tasks return, and how their failures travel.

#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "sched/call_queue.hpp"
#include "support/helpers.hpp"

namespace sidus::test {
namespace {

long fibonacci(runtime& rt, int n) {
  if (n < 2) return n;
  const auto first = rt.spawn("fibonacci", [&rt, n] { return fibonacci(rt, n - 1); });
  const long second = fibonacci(rt, n - 2);
  return first.get() + second;
}

int fail_with(const char* reason) { throw std::runtime_error(reason); }

/// The parameter is the number of workers.
class Futures : public testing::TestWithParam<int> {
 protected:
  template <class Body>
  auto in_body(Body body) {
    return rt.spawn("parent", priority(0), body).get();
  }

  runtime rt{cpus(GetParam())};
};
INSTANTIATE_TEST_SUITE_P(Workers, Futures, testing::Values(1, 4));

TEST_P(Futures, CarryWhatABodyReturnsFromItsViewsAndArguments) {
  std::vector<int> values{1, 2, 3};
  const auto x = rt.vector("x", values);
  const kernel sum{"sum", [](auto all, int start) { return std::accumulate(all.begin(), all.end(), start); }};
  const future<int> total = rt.spawn(sum, arguments(10), read(x));
  EXPECT_EQ(total.get(), 16);
  EXPECT_TRUE(total.done());
  EXPECT_EQ(*rt.spawn("own", [] { return std::make_unique<int>(7); }).get(), 7);
}

TEST_P(Futures, AreInputsOfOtherTasksInAndOutsideBodies) {
  const auto sentence = [&] {
    std::vector<future<std::string>> words;
    for (const char* word : {"a", "b", "c"})
      words.push_back(rt.spawn("word", [word] { return std::string(word); }));
    const auto twice = rt.spawn("twice", read(words[0]), read(words[0]),
                                [](const std::string& one, const std::string& other) { return one + other; });
    auto all = rt.spawn("join", read(words), read(twice), [](const auto& each, std::string text) {
      for (const std::string& word : each) text += word;
      return text;
    });
    words.clear();
    return std::move(all).get();
  };
  EXPECT_EQ(sentence(), "aaabc");
  for (int round = 0; round != 200; ++round) ASSERT_EQ(in_body(sentence), "aaabc");
}

TEST_P(Futures, KeepTheirValueForTasksThatHaveYetToReadIt) {
  gate moved;
  auto text = rt.spawn("text", [] { return std::string(100, 'x'); });
  const auto length = rt.spawn("length", read(text), [&](const std::string& given) {
    moved.pass();
    return given.size();
  });
  EXPECT_EQ(std::move(text).get().size(), 100);
  moved.open();
  EXPECT_EQ(length.get(), 100);
}

TEST_P(Futures, PassTheirFailureToTasksThatReadThemButNotToThoseThatOnlyFollow) {
  const auto attempt = [&] {
    const auto broken = rt.spawn("broken", [] { return fail_with("bad pivot"); });
    const auto next = rt.spawn("next", read(broken), [](int value) { return value; });
    const auto later = rt.spawn("later", after(broken), [] { return 5; });
    EXPECT_THAT([&] { next.wait(); }, throws<task_error>("\"broken\" failed: bad pivot"));
    EXPECT_EQ(later.get(), 5);
  };
  attempt();
  in_body(attempt);
  rt.wait();
}

TEST_P(Futures, PassOnTheirCancellation) {
  const auto x = rt.value<int>("x");
  auto held = rt.acquire(write(x));
  const auto unwanted = rt.spawn("unwanted", read(x), [](const int& value) { return value; });
  const auto next = rt.spawn("next", read(unwanted), [](int value) { return value; });
  unwanted.cancel();
  held.release();
  EXPECT_THAT([&] { next.wait(); },
              testing::Throws<task_error>(testing::Property(&task_error::cancelled, true)));
}

TEST_P(Futures, LeaveAFailureThatNobodyAskedAboutToTheNextWait) {
  const auto broken = rt.spawn("broken", [] { return fail_with("oops"); });
  EXPECT_THAT([&] { rt.wait(); }, throws<task_error>("broken", "oops"));
  rt.submit("parent", [&] { rt.spawn("child", priority(1), [] { fail_with("again"); }); });
  EXPECT_THAT([&] { rt.wait(); }, throws<task_error>("child", "again"));
}

TEST_P(Futures, ThatAreEmptySaySo) {
  const future<int> none;
  EXPECT_THAT([&] { none.wait(); }, throws("empty or moved-from"));
  EXPECT_THAT([&] { (void)read(none); }, throws("empty or moved-from"));
}

TEST_P(Futures, OfCallsComputeARecursion) {
  EXPECT_EQ(in_body([&] { return fibonacci(rt, 22); }), 17711);
  EXPECT_EQ(fibonacci(rt, 12), 144);
}

TEST_P(Futures, OfMoreCallsThanAQueueHoldsMayBeReadInAnyOrder) {
  const long total = in_body([&] {
    std::vector<future<long>> all;
    all.reserve(5000);
    for (long each = 0; each != 5000; ++each) all.push_back(rt.spawn("each", [each] { return each; }));
    long sum = 0;
    for (const future<long>& each : all) sum += each.get();
    return sum;
  });
  EXPECT_EQ(total, 4999 * 5000 / 2);
}

TEST_P(Futures, OfCallsWaitWhenTheyAreDropped) {
  const auto set_local = [&] {
    int local = 0;
    {
      const auto setter = rt.spawn("set", [&] { local = 3; });
    }
    return local;
  };
  EXPECT_EQ(set_local(), 3);
  EXPECT_EQ(in_body(set_local), 3);
}

TEST_P(Futures, OfCallsMayLeaveTheirParent) {
  const future<int> escaped = in_body([&] { return rt.spawn("call", [] { return 4; }); });
  EXPECT_TRUE(escaped.done());
  EXPECT_EQ(escaped.get(), 4);
}

TEST_P(Futures, OfCallsThatFailUnreadFailTheirParent) {
  EXPECT_THAT([&] { in_body([&] { const auto dropped = rt.spawn("call", [] { fail_with("oops"); }); }); },
              throws<task_error>("\"call\" failed: oops"));
  rt.wait();
}

int fail_at_the_leaves(runtime& rt, int depth) {
  if (depth == 0) return fail_with("leaf");
  const auto left = rt.spawn("branch", [&rt, depth] { return fail_at_the_leaves(rt, depth - 1); });
  const auto right = rt.spawn("branch", [&rt, depth] { return fail_at_the_leaves(rt, depth - 1); });
  return right.get() + left.get();
}

TEST_P(Futures, OfCallsThatFailedDoNotFailALaterBodyThatDropsThem) {
  future<int> kept;
  in_body([&] { kept = rt.spawn("bad", [] { return fail_with("oops"); }); });
  EXPECT_NO_THROW(in_body([&] {
    rt.spawn("good", [] {}).wait();
    kept = {};
  }));
  EXPECT_THAT([&] { rt.wait(); }, throws<task_error>("oops"));
}

TEST_P(Futures, OfCallsThatAnExceptionDropsLeaveNoCancellationForALaterWait) {
  const auto pruned = [&] {
    const auto spare = rt.spawn("spare", [] { return 1; });
    spare.cancel();
    return spare.get();
  };
  const auto both = [&] {
    const auto first = rt.spawn("bad", [] { return fail_with("oops"); });
    const auto second = rt.spawn("pruned", pruned);
    const int sum = first.get();
    return sum + second.get();
  };
  EXPECT_THAT([&] { in_body(both); }, throws<task_error>("oops"));
  EXPECT_NO_THROW(rt.wait());
}

TEST(FutureOfACall, StillThrowsWhenItsRuntimeHasEnded) {
  future<void> kept;
  {
    runtime rt(cpus(1));
    kept = rt.spawn("bad", [] { fail_with("oops"); });
    EXPECT_THROW(rt.wait(), task_error);
  }
  EXPECT_THAT([&] { kept.wait(); }, throws<task_error>("oops"));
}

TEST_P(Futures, BringOneFailureUnchangedOutOfARecursion) {
  for (int round = 0; round != 20; ++round) {
    try {
      fail_at_the_leaves(rt, 12);
      FAIL();
    } catch (const task_error& failure) {
      EXPECT_THAT(failure.what(), testing::MatchesRegex("[^\"]*task \"branch\" failed: leaf"));
      EXPECT_THROW(std::rethrow_exception(failure.cause()), std::runtime_error);
    }
    rt.wait();
  }
}

TEST_P(Futures, StopARecursionWhenEverythingIsCancelled) {
  std::atomic<bool> started{false};
  const auto endless = rt.spawn("endless", [&] {
    started = true;
    return fibonacci(rt, 80);
  });
  spin_until([&] { return started.load(); });
  rt.cancel();
  EXPECT_THAT([&] { endless.wait(); }, throws<task_error>("cancelled"));
  rt.wait();
  EXPECT_EQ(fibonacci(rt, 10), 55);
}

TEST_P(Futures, OfOtherTasksMayNotBeWaitedForInABody) {
  const auto x = rt.value<int>("x");
  auto held = rt.acquire(write(x));
  const auto stranger = rt.spawn("stranger", write(x), [](int& value) { return value = 1; });
  in_body([&] {
    EXPECT_THAT([&] { stranger.wait(); }, throws("may wait only for its own children"));
    EXPECT_THAT([&] { rt.spawn("child", read(stranger), [](int /*value*/) {}); },
                throws("\"child\", a child of \"parent\"", "not its sibling"));
  });
}

// ThreadSanitizer cannot follow so deep a stack.
#if !defined(__SANITIZE_THREAD__)
long count_down(runtime& rt, long left) {
  return left == 0 ? 0 : rt.spawn("down", [&rt, left] { return count_down(rt, left - 1); }).get() + 1;
}

TEST_P(Futures, OfCallsNestDeeperThanOneStack) { EXPECT_EQ(count_down(rt, 100'000), 100'000); }

/// Each level takes 64 KiB of stack.
int recurse_for_ever(runtime& rt, bool spawns_deep_branch) {
  volatile char bulk[1 << 16];
  bulk[0] = 0;
  const auto child = rt.spawn("again", [&] { return spawns_deep_branch ? recurse_for_ever(rt, true) : 0; });
  return (spawns_deep_branch ? 0 : recurse_for_ever(rt, false)) + child.get() + bulk[0];
}

TEST(RunawayRecursion, IsAnError) {
  runtime rt(cpus(1));
  for (const bool spawns_deep_branch : {false, true}) {
    const auto endless = rt.spawn("endless", [&] { return recurse_for_ever(rt, spawns_deep_branch); });
    EXPECT_THAT([&] { endless.wait(); }, throws<task_error>("the recursion is too deep: \"again\""));
  }
}
#endif

TEST(ForkedCalls, RunAtTheSameTimeAsTheirParentAndWakeIt) {
  runtime rt(cpus(2));
  const auto parent = rt.spawn("parent", [&] {
    gate started;
    const auto child = rt.spawn("child", [&] {
      started.open();
      std::this_thread::sleep_for(std::chrono::milliseconds(20));  // The parent's worker falls asleep.
      return this_worker()->index;
    });
    started.pass();
    return child.get() != this_worker()->index;
  });
  EXPECT_TRUE(parent.get());
}

TEST(ForkedCalls, ThatAreCancelledBeforeTheyStartNeverRun) {
  runtime rt(cpus(1));
  bool ran = false;
  rt.submit("parent", [&] {
    const auto dropped = rt.spawn("dropped", [&] { ran = true; });
    const auto read = rt.spawn("read", [&] { ran = true; });
    dropped.cancel(), read.cancel();
    EXPECT_THAT([&] { read.wait(); }, throws<task_error>("\"read\" was cancelled"));
  });
  rt.wait();
  EXPECT_FALSE(ran);
}

TEST(ForkedCalls, ThatAreSkippedFailTheirParentThoughTheProgramKnowsOfTheCancellation) {
  runtime rt(cpus(2));
  gate started;
  gate caught;
  const auto parent = rt.spawn("parent", [&] {
    started.open();
    caught.pass();
    const auto skipped = rt.spawn("skipped", [] {});
  });
  started.pass();
  rt.cancel();
  EXPECT_THROW(rt.spawn("other", [] {}).wait(), task_error);
  caught.open();
  EXPECT_THAT([&] { parent.wait(); }, throws<task_error>("cancelled"));
}

TEST(ForkedCalls, DoNotHideTheirFailureBehindACancellation) {
  runtime rt(cpus(1));
  const auto parent = [&] {
    const auto cancelled = rt.spawn("cancelled", [] {});
    const auto broken = rt.spawn("broken", [] { fail_with("real"); });
    cancelled.cancel();
    cancelled.wait();
  };
  rt.submit("task", parent);
  EXPECT_THAT([&] { rt.wait(); }, throws<task_error>("real"));
  EXPECT_THAT([&] { rt.spawn("call", parent).wait(); }, throws<task_error>("real"));
}

TEST(ForkedCalls, LoseTheirCapturesWithTheirFutureWhoeverRunsThem) {
  runtime rt(cpus(2));
  rt.submit("parent", [&] {
    for (int round = 0; round != 500; ++round) {
      const auto captured = std::make_shared<gate>();
      {
        const auto call = rt.spawn("call", [captured] { captured->open(); });
        captured->pass();
      }
      ASSERT_EQ(captured.use_count(), 1);
    }
  });
  rt.wait();
}

TEST(CallsInACallback, RunAtOnce) {
  runtime rt(cpus(1));
  long result = 0;
  rt.submit(
        "task", [] {}, on_done([&] { result = fibonacci(rt, 10); }))
      .wait();
  EXPECT_EQ(result, 55);
}

TEST(CallQueue, GivesEachCallToOneThread) {
  std::vector<std::atomic<int>> taken(200'000);
  detail::call_queue<std::atomic<int>, 4> queue;
  {
    const auto steal = [&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        if (std::atomic<int>* call = queue.steal()) ++*call;
      }
    };
    const std::jthread first(steal);
    const std::jthread second(steal);
    for (std::size_t index = 0; index != taken.size(); ++index) {
      if (!queue.push(taken[index])) ++taken[index];
      if (index % 7 < 4) continue;
      while (std::atomic<int>* call = queue.pop(0)) ++*call;
    }
    while (std::atomic<int>* call = queue.pop(0)) ++*call;
  }
  EXPECT_TRUE(std::ranges::all_of(taken, [](const std::atomic<int>& count) { return count == 1; }));
}

}  // namespace
}  // namespace sidus::test
