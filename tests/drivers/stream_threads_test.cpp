// Bodies that are called on their streams' own threads, watched on a simulated device.

#include <chrono>
#include <map>
#include <mutex>
#include <set>

#include "support/blend.hpp"
#include "support/helpers.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

class StreamThreads : public testing::Test {
 protected:
  void start(std::optional<bool> threads, int cores = 0, settings wanted = cpus(0)) {
    device.lent_cores = cores;
    wanted.stream_threads = threads;
    rt = simulate(device, wanted);
  }

  /// The threads that call a backlog of bodies, each of which is slow to return.
  std::set<std::thread::id> callers_of_slow_bodies() {
    std::mutex lock;
    std::set<std::thread::id> callers;
    gate submitted;
    for (int i = 0; i != 200; ++i) {
      rt->submit("slow", on_cuda([&](cuda_queue& /*queue*/) {
                   submitted.pass();
                   std::this_thread::sleep_for(std::chrono::microseconds(50));
                   EXPECT_EQ(this_worker(), (worker{processor::cuda, 0}));
                   const std::lock_guard held(lock);
                   callers.insert(std::this_thread::get_id());
                 }));
    }
    submitted.open();
    rt->wait();
    return callers;
  }

  /// Returns once the body is running. It adds 1 to the first word, after the gate has opened.
  task hold_body(const handle<word>& target, const gate& released) {
    gate entered;
    task held = rt->submit("held", read_write(target), on_cuda([&](cuda_queue& queue, view<word> words) {
                             entered.open();
                             released.pass();
                             static_cast<simulated_queue&>(queue).enqueue([words] { ++words[0]; });
                           }));
    entered.pass();
    return held;
  }

  simulation device;
  std::unique_ptr<runtime> rt;
};

TEST_F(StreamThreads, SlowBodiesGetThemWhileCoresAreIdle) {
  start(std::nullopt, 4);
  EXPECT_GT(callers_of_slow_bodies().size(), 1U);
}

TEST_F(StreamThreads, ThereAreNoneWithoutAnIdleCore) {
  start(std::nullopt, 0);
  EXPECT_EQ(callers_of_slow_bodies().size(), 1U);
}

TEST_F(StreamThreads, TheyCanBeSwitchedOff) {
  start(false, 4);
  EXPECT_EQ(callers_of_slow_bodies().size(), 1U);
}

TEST_F(StreamThreads, SwitchedOnEachStreamKeepsOneThread) {
  start(true);
  std::mutex lock;
  std::map<cuda_queue*, std::set<std::thread::id>> callers;
  std::atomic<int> inside{0};
  for (int i = 0; i != 100; ++i) {
    rt->submit("meet", on_cuda([&](cuda_queue& queue) {
                 ++inside;
                 spin_until([&] { return inside >= 4; });
                 const std::lock_guard held(lock);
                 callers[&queue].insert(std::this_thread::get_id());
               }));
  }
  rt->wait();
  ASSERT_EQ(callers.size(), 4U);
  for (const auto& [queue, threads] : callers) EXPECT_EQ(threads.size(), 1U);
}

TEST_F(StreamThreads, ASuccessorIsNotCalledBeforeTheBodyReturns) {
  start(true);
  word value = 1;
  const auto x = rt->vector("x", &value, 1);
  gate released;
  hold_body(x, released);
  std::atomic<bool> called{false};
  rt->submit("next", read(x), on_cuda([&](cuda_queue& /*queue*/, auto /*words*/) { called = true; }));
  rt->submit("unrelated", on_cuda([](cuda_queue& /*queue*/) {})).wait();
  EXPECT_FALSE(called);
  released.open();
  rt->wait();
  EXPECT_TRUE(called);
  EXPECT_EQ(rt->acquire(read(x))[0], 2U);
}

TEST_F(StreamThreads, WhatABodyUsesIsNotEvictedUnderIt) {
  constexpr std::size_t words = 1024;
  settings wanted = cpus(0);
  wanted.cuda_memory = {{2 * words * sizeof(word)}};
  start(true, 0, wanted);
  std::vector<word> memory(8 * words, 1);
  const auto x = rt->vector("x", memory.data(), words);
  gate released;
  hold_body(x, released);
  std::vector<handle<word>> others;
  for (std::size_t i = 1; i != 8; ++i) {
    const auto& other = others.emplace_back(rt->vector("other", &memory[i * words], words));
    blend(*rt, bodies::cuda, read_write(other), read(other), read(other), 1).wait();
  }
  released.open();
  EXPECT_EQ(rt->acquire(read(x))[0], 2U);
}

TEST_F(StreamThreads, AnExceptionFailsTheTaskAndItsReaders) {
  start(true);
  const auto x = rt->vector<word>("x", 4);
  rt->submit("thrower", write(x),
             on_cuda([](cuda_queue& /*queue*/, auto /*words*/) { throw error("no luck"); }));
  blend(*rt, bodies::cuda, read_write(x), read(x), read(x), 1);
  EXPECT_THAT([&] { rt->wait(); }, throws<task_error>("\"thrower\" failed: no luck"));
  EXPECT_EQ(device.kernels_enqueued, 0);
}

TEST_F(StreamThreads, AFaultWaitsForTheBodyAndFailsItsTask) {
  start(true);
  word value = 1;
  const auto x = rt->vector("x", &value, 1);
  gate released;
  const task held = hold_body(x, released);
  device.broken = true;
  rt->submit("other", on_cuda([](cuda_queue& /*queue*/) {}));
  spin_until([&] { return device.failed_polls != 0; });
  EXPECT_FALSE(held.done());
  released.open();
  EXPECT_THAT([&] { rt->wait(); }, throws<task_error>("has failed"));
  EXPECT_THROW(held.wait(), task_error);
}

}  // namespace
}  // namespace sidus::test
