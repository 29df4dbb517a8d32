// The lock-free parts, shrunk so that their rare paths are the common ones.

#include <algorithm>
#include <array>
#include <vector>

#include "sched/parking.hpp"
#include "sched/ready_queue.hpp"
#include "sched/shared_queues.hpp"
#include "support/helpers.hpp"

namespace sidus::test {
namespace {

TEST(ReadyQueue, EveryItemComesOutOnceWhileTheRingWrapsAndGrows) {
  using item = std::atomic<int>;
  for (int round = 0; round != 40; ++round) {
    detail::ready_queue<item> queue(2);
    std::vector<item> items(2000);
    std::atomic<bool> all_pushed{false};
    std::vector<std::jthread> thieves;
    for (int thief = 0; thief != 3; ++thief) {
      thieves.emplace_back([&] {
        for (std::array<item*, 3> taken{}; !all_pushed || !queue.empty();) {
          const std::size_t count = queue.take(taken);
          for (std::size_t i = 0; i != count; ++i) ++*taken[i];
          if (count == 0) std::this_thread::yield();
        }
      });
    }
    for (std::size_t i = 0; i != items.size(); ++i) {
      queue.push(&items[i]);
      // The first half keeps the ring small and wrapping; the second outruns the thieves.
      item* own = i < items.size() / 2 || i % 3 == 0 ? queue.pop() : nullptr;
      if (own != nullptr) ++*own;
    }
    all_pushed = true;
    thieves.clear();
    ASSERT_TRUE(std::ranges::all_of(items, [](const item& count) { return count == 1; }))
        << "round " << round;
  }
}

TEST(Parking, NoWakeUpIsLostWhenWorkersNeverSpin) {
  constexpr std::size_t workers = 3;
  detail::parking parking_slots(workers);
  std::atomic<int> queued{0};
  std::atomic<int> running{0};
  std::atomic<int> done{0};
  std::atomic<bool> stopping{false};
  const auto has_work = [&] { return queued.load() > 0 || stopping.load(); };
  const auto take = [&] {
    int count = queued.load();
    while (count > 0 && !queued.compare_exchange_weak(count, count - 1)) {
    }
    return count > 0;
  };
  std::vector<std::jthread> threads;
  for (std::size_t index = 0; index != workers; ++index) {
    threads.emplace_back([&, index] {
      for (;;) {
        parking_slots.start_searching();
        while (!stopping && !take()) parking_slots.sleep(index, has_work);
        parking_slots.stop_searching(has_work);
        if (stopping) return;
        // Jobs come in pairs that must run together, so a second worker has to be woken as well.
        const int partner = running++ / 2 * 2 + 2;
        spin_until([&] { return running >= partner; });
        ++done;
      }
    });
  }
  constexpr int jobs = 20'000;
  for (int job = 2; job <= jobs; job += 2) {
    for (int half = 0; half != 2; ++half) {
      ++queued;
      parking_slots.notify();
    }
    spin_until([&] { return done == job; });
  }
  stopping = true;
  parking_slots.wake_all();
  threads.clear();
  EXPECT_EQ(done, jobs);
}

TEST(SharedQueues, AThiefLeavesATaskToAnIdleOwner) {
  const detail::place_table places(2);
  detail::parking parking_slots(2);
  detail::shared_queues queues(places, parking_slots);
  detail::node task;
  queues.begin_idling(0);
  queues.push(queues.create({0}, {1}), task, 0);
  EXPECT_FALSE(queues.has_work(1));
  EXPECT_EQ(queues.steal(1), nullptr);
  queues.end_idling(0);
  EXPECT_EQ(queues.steal(1), &task);
}

TEST(SharedQueues, NoWakeUpIsLostWhenWorkersNeverSpin) {
  constexpr std::size_t workers = 4;
  const detail::place_table places(workers);
  detail::parking parking_slots(workers);
  detail::shared_queues queues(places, parking_slots);
  detail::shared_queue* const overlapping[] = {&queues.create({1, 2}, {}), &queues.create({2, 3}, {}),
                                               &queues.create({3}, {1})};
  std::atomic<int> running{0};
  std::atomic<int> done{0};
  std::atomic<bool> stopping{false};
  std::vector<std::jthread> threads;
  for (std::size_t me = 0; me != workers; ++me) {
    threads.emplace_back([&, me] {
      const auto take = [&] {
        const detail::shared_queues::offer best = queues.best_owned(me);
        return (best.queue != nullptr ? detail::shared_queues::take(best) : queues.steal(me)) != nullptr;
      };
      for (;;) {
        parking_slots.start_searching();
        queues.begin_idling(me);
        while (!stopping && !take()) parking_slots.sleep(me, [&] { return stopping || queues.has_work(me); });
        parking_slots.stop_searching([] { return false; });
        queues.end_idling(me);
        if (stopping) return;
        const int partner = running++ / 2 * 2 + 2;
        spin_until([&] { return running >= partner; });
        ++done;
      }
    });
  }
  // Each pair must run together. Whichever worker takes one job, another is left that may take the other.
  std::array<detail::node, 2> pair;
  constexpr int rounds = 9000;
  for (int round = 0; round != rounds; ++round) {
    queues.push(*overlapping[round % 3], pair[0], 0);
    queues.push(*overlapping[round / 3 % 3], pair[1], 0);
    spin_until([&] { return done == 2 * round + 2; });
  }
  stopping = true;
  parking_slots.wake_all();
  threads.clear();
  EXPECT_EQ(done, 2 * rounds);
}

}  // namespace
}  // namespace sidus::test
