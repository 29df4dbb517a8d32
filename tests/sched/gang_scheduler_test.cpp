// Gangs, with plain threads for workers.

#include "sched/gang_scheduler.hpp"

#include <gmock/gmock.h>

#include <atomic>
#include <barrier>
#include <thread>

namespace sidus::detail {
namespace {

TEST(GangScheduler, PrefersTheLeadersAlignedBlockToItsNearestNeighbours) {
  gang_scheduler gangs;
  std::vector<std::jthread> helpers;
  std::vector<worker_index> chosen;
  const auto summon = [&](worker_index helper) { helpers.emplace_back([&, helper] { gangs.join(helper); }); };
  gangs.lead({.leader = 4, .candidates = {0, 1, 2, 3, 5, 6, 7}, .helpers = 3, .summon = summon},
             [&](int rank, std::span<const worker_index> members) {
               EXPECT_EQ(rank, 0);
               EXPECT_TRUE(gangs.is_helping(7));
               EXPECT_FALSE(gangs.is_helping(3) || gangs.is_helping(4));
               chosen.assign(members.begin(), members.end());
             });
  EXPECT_THAT(chosen, testing::ElementsAre(5, 6, 7));
  EXPECT_FALSE(gangs.is_helping(7));
}

TEST(GangScheduler, LeadersThatNeedEachOtherTakeTurns) {
  constexpr int workers = 3;
  constexpr int rounds = 50;
  gang_scheduler gangs;
  std::atomic<int> leading{workers};
  std::atomic<int> ranks{0};
  const auto work = [&](worker_index me) {
    const gang_plan plan{
        me, {(me + 1) % workers, (me + 2) % workers}, workers - 1, true, false, [](worker_index) {}};
    for (int round = 0; round != rounds; ++round) {
      std::barrier all(workers);
      gangs.lead(plan, [&](int rank, std::span<const worker_index> /*helpers*/) {
        all.arrive_and_wait();
        ranks += 1 << rank;
      });
    }
    for (--leading; leading != 0; std::this_thread::yield()) gangs.join(me);
  };
  {
    std::vector<std::jthread> threads;
    for (worker_index me = 0; me != workers; ++me) threads.emplace_back(work, me);
  }
  EXPECT_EQ(ranks, workers * rounds * 0b111);
}

}  // namespace
}  // namespace sidus::detail
