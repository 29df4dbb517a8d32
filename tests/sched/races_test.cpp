// The lock-free parts, shrunk so that their rare paths are the common ones.

#include <algorithm>
#include <array>
#include <vector>

#include "sched/parking.hpp"
#include "sched/ready_queue.hpp"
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
  detail::parking beds(workers);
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
        beds.start_searching();
        while (!stopping && !take()) beds.sleep(index, has_work);
        beds.stop_searching(has_work);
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
      beds.notify();
    }
    spin_until([&] { return done == job; });
  }
  stopping = true;
  beds.wake_all();
  threads.clear();
  EXPECT_EQ(done, jobs);
}

}  // namespace
}  // namespace sidus::test
