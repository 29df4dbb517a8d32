// What a recording keeps and refuses, and what a replay means.

#include <latch>
#include <memory>
#include <numeric>
#include <optional>

#include "replay/cells.hpp"
#include "support/helpers.hpp"

namespace sidus::test {
namespace {

class Recording : public testing::Test {
 protected:
  recording record_increment() {
    return rt.record([&] { rt.submit("add", read_write(x), [](int& value) { ++value; }); });
  }

  runtime rt{cpus(2)};
  int home = 0;
  handle<int, 0> x = rt.value("x", home);
};

TEST_F(Recording, RunsNothingUntilItIsReplayedAndThenTakesItsPlaceAmongOtherTasks) {
  const recording round = record_increment();
  rt.wait();
  EXPECT_EQ(home, 0);
  rt.replay(round, 0);
  for (const std::size_t rounds : {1U, 3U, 1000U}) {
    rt.submit("double", read_write(x), [](int& value) { value *= 2; });
    rt.replay(round, rounds);
  }
  rt.submit("negate", read_write(x), [](int& value) { value = -value; });
  rt.wait();
  EXPECT_EQ(home, -1010);
  EXPECT_EQ(rt.counters().tasks_finished, 1008U);
}

TEST_F(Recording, StopsWhenAValueSaysSo) {
  const handle<bool, 0> enough = rt.value<bool>("enough");
  const recording round = rt.record([&] {
    rt.submit("add", read_write(x), write(enough), [](int& value, bool& stop) { stop = ++value >= 10; });
  });
  EXPECT_EQ(rt.replay(round, until(enough, 4)), 4U);
  EXPECT_EQ(rt.replay(round, until(enough, 100)), 6U);
  EXPECT_EQ(rt.replay(round, until(enough, 100, 7)), 7U);
  EXPECT_EQ(*rt.acquire(read(x)), 17);
  EXPECT_THAT([&] { rt.replay(round, until(enough, 1, 0)); }, throws("at least one round"));
}

TEST_F(Recording, KeepsReductionsCopiesDiscardsScratchAndWhatTheRoundMakes) {
  std::vector<int> values(8, 1);
  const handle<int, 1> whole = rt.vector("whole", values);
  const handle<int, 0> total = rt.value<int>("total");
  const recording round = rt.record([&] {
    const reduction<int> sum(0, std::plus{});
    const handle<int, 1> spare = rt.vector<int>("spare", values.size());
    const auto halves = rt.partition(spare, split::rows(2));
    rt.copy(spare, whole);
    rt.discard(total);
    for (const auto& half : halves) {
      rt.submit("sum", read(half), reduce(total, sum), scratch<int>(3), [](auto part, int& into, auto room) {
        into += room[2] = std::accumulate(part.begin(), part.end(), 0);
      });
    }
    rt.submit("spread", read(total), read_write(whole), [](const int& all, auto out) { out[0] = all; });
  });
  rt.replay(round, 300);
  EXPECT_EQ(*rt.acquire(read(total)), 1 + 7 * 300);
}

TEST_F(Recording, CallsABodyThatOwnsSomethingOneRoundAtATimeAndEndsItOnce) {
  const auto calls = std::make_shared<int>(0);
  int callbacks = 0;
  {
    const recording round = rt.record([&] {
      rt.submit("count", read(x), [calls, mine = std::make_unique<int>(0)](const int&) { *calls = ++*mine; });
      rt.submit(
          "other", read_write(x), [](int&) {}, on_done([&callbacks] { std::atomic_ref(callbacks)++; }));
      rt.submit("alone", [calls, mine = std::make_unique<int>(0)] { std::this_thread::yield(), ++*mine; });
    });
    rt.replay(round, 500);
  }
  rt.wait();
  EXPECT_EQ(*calls, 500);
  EXPECT_EQ(callbacks, 500);
  EXPECT_EQ(calls.use_count(), 1);
}

TEST_F(Recording, KeepsEdgesWithinARound) {
  std::atomic<int> firsts{0};
  std::atomic<int> early{0};
  std::atomic<int> seconds{0};
  task first;
  const recording round = rt.record([&] {
    first = rt.submit("first", [&] { std::this_thread::yield(), ++firsts; });
    rt.submit("second", after(first), [&] { early += ++seconds > firsts ? 1 : 0; });
  });
  rt.replay(round, 300);
  rt.wait();
  EXPECT_EQ(seconds, 300);
  EXPECT_EQ(early, 0);
  EXPECT_THAT([&] { first.wait(); }, throws("wait() was given a recorded task"));
  EXPECT_THAT([&] { rt.submit("late", after(first), [] {}); }, throws("late was given a recorded task"));
}

TEST_F(Recording, RefusesByNameWhatItCannotKeep) {
  const recording inner = record_increment();
  const auto refuses = [&](const char* text, const std::function<void()>& call) {
    EXPECT_THAT([&] { (void)rt.record(call); }, throws("recording_test.cpp", text, "cannot be recorded"));
  };
  refuses("acquire()", [&] { (void)rt.acquire(read(x)); });
  refuses("try_acquire()", [&] { (void)rt.try_acquire(read(x)); });
  refuses("acquire_async()", [&] { rt.acquire_async(read(x), [](auto) {}); });
  refuses("a wait", [&] { rt.wait(); });
  refuses("a wait", [&] { x.wait(); });
  refuses("release()", [&] { rt.release(std::move(x)); });
  refuses("the future of \"f\"",
          [&] { (void)rt.spawn("f", read(x), [](const int& value) { return value; }); });
  refuses("spawn()", [&] { (void)rt.spawn("call", [] { return 1; }); });
  refuses("an event", [&] { const event gate(rt, "gate"); });
  refuses("record()", [&] { (void)record_increment(); });
  refuses("replay()", [&] { rt.replay(inner); });
  rt.replay(inner);
  EXPECT_EQ(*rt.acquire(read(x)), 1);
}

TEST_F(Recording, IsRefusedOnceAHandleOrItsRuntimeHasEnded) {
  recording round = record_increment();
  runtime other(cpus(1));
  EXPECT_THAT([&] { other.replay(round); }, throws("another runtime"));
  EXPECT_THAT([&] { rt.replay(recording()); }, throws("empty"));
  rt.replay(round, 1000);
  x = {};
  EXPECT_EQ(home, 1000);
  EXPECT_THAT([&] { rt.replay(round); }, throws("its handle \"x\" has ended"));
  const auto borrow_briefly = [&] {
    const handle<int, 0> brief = rt.value("brief", home);
    rt.submit("add", read_write(brief), [](int& value) { ++value; });
  };
  EXPECT_THAT([&] { (void)rt.record(borrow_briefly); }, throws("its handle \"brief\" has ended"));
  {
    runtime brief(cpus(1));
    round = brief.record([&] { brief.submit("set", write(brief.value<int>("y")), [](int& y) { y = 1; }); });
    brief.replay(round, 3);
  }
  EXPECT_EQ(round.tasks_in_graphs(), 0U);
}

TEST_F(Recording, LeavesOtherThreadsAlone) {
  const recording round = rt.record([&] {
    std::thread([&] { rt.submit("now", read_write(x), [](int& value) { value += 100; }).wait(); }).join();
    rt.submit("later", read_write(x), [](int& value) { ++value; });
  });
  rt.replay(round, 2);
  EXPECT_EQ(*rt.acquire(read(x)), 102);
}

TEST_F(Recording, WaitsForNothingThatTheProgramHasYetToDo) {
  int other_home = 0;
  const handle<int, 0> y = rt.value("y", other_home);
  const recording round = rt.record([&] {
    for (const auto* each : {&std::as_const(x), &y})
      rt.submit("add", read_write(*each), [](int& value) { ++value; });
  });
  for (int time = 1; time != 3; ++time) {
    {
      const auto held = rt.acquire(read(x));
      rt.replay(round, 1000);
      EXPECT_EQ(*rt.acquire(read(y)), 2000 * time - 1000);
    }
    rt.replay(round, 1000);
  }
  EXPECT_EQ(*rt.acquire(read(x)), 4000);
}

TEST_F(Recording, WaitsForNoAccessThatIsYetToBeGranted) {
  int other_home = 0;
  const handle<int, 0> y = rt.value("y", other_home);
  const recording round = rt.record([&] {
    for (const auto* each : {&std::as_const(x), &y})
      rt.submit("add", read_write(*each), [](int& value) { ++value; });
  });
  rt.replay(round, 1000);
  std::latch go(1);
  rt.submit("linger", read_write(x), [&](int& /*value*/) { go.wait(); });
  std::optional<decltype(rt.acquire(read(x)))> held;
  const task granted = rt.acquire_async(read(x), [&](auto given) { held = std::move(given); });
  rt.replay(round, 1000);
  go.count_down();
  granted.wait();
  EXPECT_EQ(*rt.acquire(read(y)), 2000);
  held.reset();
  EXPECT_EQ(*rt.acquire(read(x)), 2000);
}

TEST_F(Recording, SaysWhichTaskReadsAValueThatIsGone) {
  const recording round = record_increment();
  rt.replay(round, 1000);
  rt.discard(x);
  EXPECT_THAT([&] { rt.replay(round, 1000); }, throws("task \"add\" reads \"x\", which has no value"));
}

}  // namespace
}  // namespace sidus::test
