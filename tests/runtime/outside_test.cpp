// Events, acquires that do not block, and pauses.

#include <memory>
#include <optional>
#include <vector>

#include "support/helpers.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

std::exception_ptr disk_error() { return std::make_exception_ptr(std::runtime_error("the disk is gone")); }

/// With one worker, this returns once everything that was ready has run.
void let_ready_tasks_run(runtime& rt) {
  rt.submit("last", priority(-1), [] {}).wait();
}

TEST(Events, ATaskWaitsUntilAnotherThreadSetsItsEvent) {
  runtime rt(cpus(1));
  const event loaded(rt, "loaded");
  int input = 0;
  int seen = 0;
  const task user = rt.submit("use", after(loaded, task()), [&] { seen = input; });
  let_ready_tasks_run(rt);
  EXPECT_FALSE(loaded.done() || user.done());
  const std::jthread loader([&] {
    input = 7;
    loaded.set();
  });
  rt.wait();
  EXPECT_EQ(seen, 7);
  EXPECT_TRUE(loaded.done());
}

TEST(Events, OnlyTheFirstCallCountsAndABodyMayMakeIt) {
  runtime rt(cpus(1));
  const event ready(rt, "ready");
  rt.submit("sets", [ready] { ready.set(); });
  ready.wait();
  ready.fail(disk_error());
  ready.set();
  bool ran = false;
  rt.submit("late", after(ready), [&] { ran = true; });
  rt.wait();
  EXPECT_TRUE(ran);
}

TEST(Events, AFailureSkipsTheTasksSubmittedBeforeAndAfterIt) {
  runtime rt(cpus(2));
  const event loaded(rt, "loaded");
  const auto x = rt.value<int>("x");
  const task early = rt.submit("early", after(loaded), write(x), [](int& /*x*/) { ADD_FAILURE(); });
  loaded.fail(disk_error());
  const task late = rt.submit("late", after(loaded), [] { ADD_FAILURE(); });
  const auto names_it = throws<task_error>("outside_test.cpp", "event \"loaded\" failed: the disk is gone");
  EXPECT_THAT([&] { early.wait(); }, names_it);
  EXPECT_THAT([&] { late.wait(); }, names_it);
  EXPECT_THAT([&] { loaded.wait(); }, names_it);
  EXPECT_THAT([&] { x.wait(); }, names_it);
  EXPECT_THAT([&] { rt.wait(); }, names_it);
}

TEST(Events, NoFollowerEscapesAFailureThatRacesWithItsSubmission) {
  runtime rt(cpus(2));
  std::atomic<int> ran{0};
  for (int round = 0; round != 200; ++round) {
    const event racing(rt, "racing");
    std::thread failer([&] { racing.fail(disk_error()); });
    for (int index = 0; index != 20; ++index) rt.submit("follower", after(racing), [&] { ++ran; });
    failer.join();
    EXPECT_THROW(rt.wait(), task_error);
  }
  EXPECT_EQ(ran, 0);
}

TEST(Events, AFailureSkipsATaskOnADevice) {
  simulation world;
  const auto rt = simulate(world);
  const event loaded(*rt, "loaded");
  rt->submit("kernel", after(loaded), on_cuda([](cuda_queue& /*queue*/) { ADD_FAILURE(); }));
  loaded.fail(disk_error());
  EXPECT_THAT([&] { rt->wait(); }, throws<task_error>("the disk is gone"));
}

TEST(Events, OneThatIsDestroyedUnsetFailsItsFollowersAndIsNoNewsWithoutAny) {
  runtime rt(cpus(1));
  { const event unused(rt, "unused"); }
  rt.wait();
  std::optional<event> first(std::in_place, rt, "forgotten");
  std::optional<event> second = first;
  const task follower = rt.submit("follower", after(*first), [] { ADD_FAILURE(); });
  first.reset();
  let_ready_tasks_run(rt);
  EXPECT_FALSE(follower.done());
  second.reset();
  EXPECT_THAT([&] { rt.wait(); }, throws<task_error>("event \"forgotten\" was destroyed before it was set"));
}

TEST(Events, TheCheckingModeWarnsOfOneThatIsDestroyedUnset) {
  settings wanted = cpus(1);
  wanted.check = true;
  runtime rt(wanted);
  testing::internal::CaptureStderr();
  { const event unused(rt, "unused"); }
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("\"unused\" was destroyed"));
}

TEST(Events, OneThatNothingFollowsHoldsUpNoWaitAndMayOutliveItsRuntime) {
  std::optional<runtime> rt(std::in_place, cpus(1));
  const event idle(*rt, "idle");
  rt->wait();
  rt.reset();
  idle.set();
  EXPECT_TRUE(idle.done());
}

TEST(Events, TheLimitOnPendingTasksYieldsToAnEventAndToAPause) {
  settings wanted = cpus(1);
  wanted.pending_tasks = 4;
  runtime rt(wanted);
  const event go(rt, "go");
  std::atomic<int> ran{0};
  for (int index = 0; index != 20; ++index) rt.submit("waits", after(go), [&] { ++ran; });
  rt.pause();
  go.set();
  for (int index = 0; index != 20; ++index) rt.submit("paused", [&] { ++ran; });
  rt.resume();
  rt.wait();
  EXPECT_EQ(ran, 40);
}

TEST(Events, TasksWaitForTheMemoryThatASlowOneWillFree) {
  settings wanted = cpus(1);
  wanted.host_memory = 1'000'000;
  runtime rt(wanted);
  const event go(rt, "go");
  int used = 0;
  for (int round = 0; round != 2; ++round) {
    const auto large = rt.vector<char>("large", 700'000);
    rt.submit("make", write(large), [](view<char> /*large*/) {});
    rt.submit("use", after(go), read(large), [&](view<const char> /*large*/) { ++used; });
  }
  const std::jthread setter([&] {
    std::this_thread::sleep_for(
        std::chrono::milliseconds(1500));  // A wait that is merely stuck gives up sooner.
    go.set();
  });
  rt.wait();
  EXPECT_EQ(used, 2);
}

TEST(Events, ASubtaskMayWaitForOne) {
  runtime rt(cpus(1));
  const event go(rt, "go");
  int value = 1;
  const auto x = rt.value("x", value);
  rt.submit("parent", read_write(x),
            [&](int& /*x*/) { rt.submit("child", after(go), read_write(x), [](int& own) { own += 1; }); });
  rt.submit("next", read_write(x), [](int& own) { own *= 10; });
  let_ready_tasks_run(rt);
  go.set();
  rt.wait();
  EXPECT_EQ(value, 20);
}

TEST(CudaEvents, ATaskWaitsUntilTheProgramsEventIsComplete) {
  simulation world;
  const auto rt = simulate(world, {.cpu_workers = 1});
  simulated_event recorded;
  const task copied = when_complete(*rt, "copied", recorded.native());
  const task user = rt->submit("use", after(copied), [&] { EXPECT_TRUE(recorded.complete); });
  let_ready_tasks_run(*rt);
  EXPECT_FALSE(user.done());
  recorded.complete = true;
  user.wait();
}

TEST(CudaEvents, AnErrorSkipsTheFollowers) {
  simulation world;
  const auto rt = simulate(world);
  simulated_event recorded;
  rt->submit("use", after(when_complete(*rt, "copied", recorded.native())), [] { ADD_FAILURE(); });
  recorded.faulty = true;
  EXPECT_THAT([&] { rt->wait(); }, throws<task_error>("CUDA event \"copied\" failed", "the simulation"));
}

TEST(CudaEvents, AreRefusedIfNullOrWithoutADevice) {
  runtime rt(cpus(1));
  simulated_event recorded;
  EXPECT_THAT([&] { when_complete(rt, "copied", nullptr); }, throws("\"copied\" is null"));
  EXPECT_THAT([&] { when_complete(rt, "copied", recorded.native()); }, throws("without a CUDA device"));
}

TEST(TryAcquire, FailsOnlyWhileSomethingThatConflictsIsUnfinished) {
  runtime rt(cpus(1));
  int value = 1;
  const auto x = rt.value("x", value);
  const event may_read(rt, "may read");
  const event may_write(rt, "may write");
  const task reader = rt.submit("reader", after(may_read), read(x), [](int /*x*/) {});
  EXPECT_EQ(*rt.try_acquire(read(x)).value(), 1);
  EXPECT_FALSE(rt.try_acquire(read_write(x)) || rt.try_acquire(write(x)));
  rt.submit("writer", after(may_write), read_write(x), [](int& own) { own = 2; });
  may_read.set();
  reader.wait();
  EXPECT_FALSE(rt.try_acquire(read(x)));
  may_write.set();
  rt.wait();
  const auto held = rt.try_acquire(read_write(x));
  EXPECT_EQ(*held.value(), 2);
  EXPECT_FALSE(rt.try_acquire(read(x)));
}

TEST(TryAcquire, WritesAHandleThatHasNoValueOrAFailedOne) {
  runtime rt(cpus(1));
  const auto x = rt.value<int>("x");
  EXPECT_THAT([&] { (void)rt.try_acquire(read(x)); }, throws("no value"));
  *rt.try_acquire(write(x)).value() = 3;
  rt.submit("throws", read_write(x), [](int& /*x*/) { throw std::runtime_error("broken"); });
  EXPECT_THROW(rt.wait(), task_error);
  EXPECT_THAT([&] { (void)rt.try_acquire(read(x)); }, throws<task_error>("broken"));
  *rt.try_acquire(write(x)).value() = 4;
  EXPECT_EQ(*rt.acquire(read(x)), 4);
}

TEST(TryAcquire, LosesNoUpdateToAThreadThatSubmitsMeanwhile) {
  runtime rt(cpus(2));
  int value = 0;
  const auto x = rt.value("x", value);
  std::thread other([&] {
    for (int index = 0; index != 2000; ++index)
      rt.submit("add", read_write(x), [](int& own) { ++own; }).wait();
  });
  for (int added = 0; added != 2000; std::this_thread::yield()) {
    const auto held = rt.try_acquire(read_write(x));
    if (!held) continue;
    ++**held;
    ++added;
  }
  other.join();
  EXPECT_EQ(*rt.acquire(read(x)), 4000);
}

TEST(AcquireAsync, ALongChainKeepsItsPlaceAmongTheTasks) {
  constexpr int length = 20'000;
  runtime rt(cpus(1));
  const auto x = rt.value<int>("x");
  const event go(rt, "go");
  rt.submit("first", after(go), write(x), [](int& own) { own = 0; });
  for (int index = 0; index != length; ++index)
    rt.acquire_async(read_write(x), [index](host_access<int, 0> own) { EXPECT_EQ((*own)++, index); });
  go.set();
  EXPECT_EQ(*rt.acquire(read(x)), length);
}

TEST(AcquireAsync, TheCallbackMayKeepTheAccessBeyondAWait) {
  runtime rt(cpus(1));
  int value = 1;
  const auto x = rt.value("x", value);
  std::optional<host_access<int, 0>> kept;
  rt.acquire_async(read_write(x), [&, only = std::make_unique<int>()](auto own) {
      kept = std::move(own);
    }).wait();
  rt.wait();
  const task later = rt.submit("later", read_write(x), [](int& own) { own *= 10; });
  let_ready_tasks_run(rt);
  EXPECT_FALSE(later.done());
  *kept.value() = 5;
  kept.reset();
  rt.wait();
  EXPECT_EQ(value, 50);
}

TEST(AcquireAsync, AFailedValueOrACallbackThatThrowsFailsTheTask) {
  runtime rt(cpus(1));
  int value = 1;
  const auto x = rt.value("x", value);
  const task waits = rt.acquire_async(read(x), [&](const auto& /*x*/) { rt.wait(); });
  EXPECT_THAT([&] { waits.wait(); }, throws<task_error>("wait"));
  rt.submit("throws", read_write(x), [](int& /*x*/) { throw std::runtime_error("broken"); });
  const task skipped = rt.acquire_async(read(x), [](const auto& /*x*/) { ADD_FAILURE(); });
  EXPECT_THAT([&] { skipped.wait(); }, throws<task_error>("broken"));
  EXPECT_THROW(rt.wait(), task_error);
}

TEST(AcquireAsync, ABodyMayAskForItsOwnData) {
  runtime rt(cpus(1));
  const auto x = rt.value<int>("x");
  int seen = 0;
  rt.submit("asks", write(x), [&](int& own) {
    rt.acquire_async(read(x), [&](const auto& result) { seen = *result; });
    own = 9;
  });
  rt.wait();
  EXPECT_EQ(seen, 9);
}

TEST(AcquireAsync, ItAndATryTakeACompound) {
  runtime rt(cpus(1));
  int values[] = {2, 3};
  const compound pair{[](auto left, auto right) { return std::pair(left.data(), right.data()); },
                      rt.value("left", values[0]), rt.value("right", values[1])};
  rt.acquire_async(read_write(pair), [](const auto& both) { *both->first *= *both->second; }).wait();
  const auto held = rt.try_acquire(read(pair));
  EXPECT_EQ(*held.value()->first, 6);
}

TEST(Pause, NoTaskStartsUntilEveryPauseHasItsResume) {
  simulation world;
  const auto rt = simulate(world, {.cpu_workers = 2});
  std::atomic<bool> resumed{false};
  std::atomic<int> ran{0};
  rt->pause();
  rt->pause();
  rt->submit("cpu", [&] { ran += resumed ? 1 : 100; });
  rt->submit("team", cores(2), [&] { ran += resumed ? 1 : 100; });
  rt->submit("kernel", on_cuda([&](cuda_queue& /*queue*/) { ran += resumed ? 1 : 100; }));
  rt->resume();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // Gives a faulty pause its chance.
  resumed = true;
  rt->resume();
  rt->wait();
  EXPECT_EQ(ran, 3);
  EXPECT_THAT([&] { rt->resume(); }, throws("more often than pause()"));
}

TEST(Pause, TheEndOfTheRuntimeResumesIt) {
  bool ran = false;
  {
    runtime rt(cpus(1));
    rt.pause();
    rt.submit("late", [&] { ran = true; });
  }
  EXPECT_TRUE(ran);
}

}  // namespace
}  // namespace sidus::test
