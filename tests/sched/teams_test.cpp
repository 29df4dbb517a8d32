// Tasks that take several cores.

#include <omp.h>
#include <sched.h>

#include <set>

#include "exec/task_gang.hpp"
#include "support/helpers.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

std::set<int> allowed_cpus() {
  cpu_set_t mask;
  EXPECT_EQ(sched_getaffinity(0, sizeof mask, &mask), 0);
  std::set<int> all;
  for (std::size_t cpu = 0; cpu != CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) all.insert(static_cast<int>(cpu));
  }
  return all;
}

std::set<int> cpus_of_worker(runtime& rt, int index) {
  std::set<int> found;
  rt.submit("look", on_worker({processor::cpu, index}), [&] { found = allowed_cpus(); }).wait();
  return found;
}

TEST(Teams, ABodyGetsWhatItAsksForOrAllThatThereAre) {
  runtime rt(cpus(3));
  const worker_group pair(rt, "pair", {{processor::cpu, 0}, {processor::cpu, 2}});
  const auto size_with = [&](const auto&... parts) {
    int size = 0;
    rt.submit("ask", parts..., [&] { size = team_size(); }).wait();
    return size;
  };
  EXPECT_EQ(size_with(cores(1)), 1);
  EXPECT_EQ(size_with(cores(2)), 2);
  EXPECT_EQ(size_with(cores(1'000'000)), 3);
  EXPECT_EQ(size_with(cores(3), in_group(pair)), 2);
  EXPECT_EQ(size_with(cores(3), on_worker({processor::cpu, 1})), 3);
  EXPECT_EQ(size_with(), 1);
  EXPECT_EQ(team_size(), 1);
}

TEST(Teams, ACountBelowOneAndTwoCountsAreRefused) {
  runtime rt(cpus(1));
  EXPECT_THAT([&] { rt.submit("none", cores(0), [] {}); }, throws("teams_test.cpp", "asks for 0 cores"));
  EXPECT_THAT([&] { rt.submit("both", cores(2), cores(3), [] {}); }, throws("both 2 and 3 cores"));
}

TEST(Teams, NoMoreCoresAreInUseThanThereAreWorkersUnderAnyPolicy) {
  constexpr int workers = 4;
  for (const char* policy : {"default", "eager", "priority", "work_stealing", "earliest_finish"}) {
    settings wanted = cpus(workers);
    wanted.policy = policy;
    runtime rt(wanted);
    std::atomic<int> in_use{0};
    std::atomic<int> granted{0};
    const auto occupy = [&] {
      EXPECT_LE(in_use += team_size(), workers) << policy;
      granted += team_size();
      std::this_thread::yield();
      in_use -= team_size();
    };
    for (int round = 0; round != 30; ++round) {
      for (int size = 1; size <= workers; ++size) {
        rt.submit("team", cores(size), occupy);
        rt.submit("plain", occupy);
      }
    }
    rt.wait();
    EXPECT_EQ(granted, 30 * (10 + workers)) << policy;
  }
}

TEST(Teams, WorkersOutsideTheGroupGoOn) {
  runtime rt(cpus(3));
  const worker_group pair(rt, "pair", {{processor::cpu, 0}, {processor::cpu, 2}});
  gate began;
  gate other_ran;
  rt.submit("team", cores(2), in_group(pair), [&] {
    began.open();
    other_ran.pass();
  });
  began.pass();
  rt.submit("other", [&] {
    EXPECT_EQ(this_worker()->index, 1);
    other_ran.open();
  });
  pair.wait();
  rt.wait();
}

TEST(Teams, TheBodyAndItsThreadsHaveTheCoresOfAllAndTheLeaderGetsItsOwnBack) {
  runtime rt(cpus(2));
  const std::set<int> own = cpus_of_worker(rt, 0);
  std::set<int> both = cpus_of_worker(rt, 1);
  both.insert(own.begin(), own.end());
  rt.submit("team", cores(2), on_worker({processor::cpu, 0}), [&] {
      EXPECT_EQ(allowed_cpus(), both);
      std::thread([&] { EXPECT_EQ(allowed_cpus(), both); }).join();
    }).wait();
  EXPECT_EQ(cpus_of_worker(rt, 0), own);
}

TEST(Teams, OpenMPThreadsOfAnEarlierBodyMoveToTheTeamsCores) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer cannot see how OpenMP orders its threads";
#endif
  runtime rt(cpus(2));
  const on_worker first({processor::cpu, 0});
  std::atomic<int> threads{0};
  rt.submit("narrow", first, [&] {
      omp_set_num_threads(3);
#pragma omp parallel
      ++threads;
    }).wait();
  ASSERT_EQ(threads.exchange(0), 3);
  rt.submit("team", cores(2), first, [&] {
      const std::set<int> leaders = allowed_cpus();
#pragma omp parallel
      threads += allowed_cpus() == leaders ? 1 : 100;
    }).wait();
  EXPECT_EQ(threads, 2);
  rt.submit("later", first, [] { EXPECT_EQ(omp_get_max_threads(), 3); }).wait();
}

TEST(Teams, TheHelpersRunOtherTasksDuringARecess) {
  runtime rt(cpus(3));
  rt.submit("outer", cores(3), [&] {
    {
      const detail::task_gang::recess waiting;
      EXPECT_EQ(team_size(), 1);
      const int other = (this_worker()->index + 1) % 3;
      const task inner = rt.submit("inner", on_worker({processor::cpu, other}), [] {});
      spin_until([&] { return inner.done(); });
    }
    EXPECT_EQ(team_size(), 3);
  });
  rt.wait();
}

TEST(Teams, ABodyThatThrowsLetsItsHelpersGo) {
  runtime rt(cpus(2));
  rt.submit("throws", cores(2), [] { throw std::runtime_error("singular"); });
  EXPECT_THAT([&] { rt.wait(); }, throws<task_error>("singular"));
  int size = 0;
  rt.submit("next", cores(2), [&] { size = team_size(); }).wait();
  EXPECT_EQ(size, 2);
}

TEST(Teams, ADeviceBodyTakesNoWorkers) {
  simulation world;
  const auto rt = simulate(world, {.cpu_workers = 2});
  int size = 0;
  rt->submit("kernel", cores(2), on_cuda([&](cuda_queue& /*queue*/) { size = team_size(); })).wait();
  EXPECT_EQ(size, 1);
}

TEST(Teams, TheCheckingModeSeesAWriteByAnotherThreadOfTheBody) {
  settings wanted = cpus(2);
  wanted.check = true;
  runtime rt(wanted);
  int value = 1;
  const auto input = rt.value("input", value);
  rt.submit("cheats", cores(2), read(input),
            [](const int& seen) { std::thread([&] { const_cast<int&>(seen) = 2; }).join(); });
  EXPECT_THAT([&] { rt.wait(); }, throws<task_error>("cheats", "\"input\""));
}

}  // namespace
}  // namespace sidus::test
