#pragma once

// Lets idle workers sleep without losing a wake-up.
//
// A worker is busy, searching or asleep. Whoever publishes work then calls `notify`, which wakes a sleeper
// only if nobody is searching; the woken worker counts as searching at once. A searcher that leaves, for work
// or for sleep, first stops counting and then looks at the queues again. All of this is sequentially
// consistent, so if `notify` saw a searcher or no sleeper, the worker that later leaves last sees the work.

#include <atomic>
#include <cstddef>
#include <mutex>
#include <vector>

#include "base/sync.hpp"

namespace sidus::detail {

class parking {
 public:
  explicit parking(std::size_t workers) : parking_slots_(workers) {}

  void notify() {
    if (sleepers_.load() != 0 && searchers_.load() == 0) wake_one();
  }

  [[nodiscard]] std::size_t awake() const {
    return parking_slots_.size() - sleepers_.load(std::memory_order_relaxed);
  }

  /// Only a hint.
  [[nodiscard]] bool all_busy() const {
    return !parking_slots_.empty() && awake() == parking_slots_.size() &&
           searchers_.load(std::memory_order_relaxed) == 0;
  }

  void start_searching() { searchers_.fetch_add(1); }

  /// The last searcher to leave passes the search on if there is more to find.
  template <class HasWork>
  void stop_searching(HasWork has_work) {
    if (searchers_.fetch_sub(1) == 1 && sleepers_.load() != 0 && has_work()) wake_one();
  }

  /// A searcher sleeps, unless there is work. It is searching again when this returns.
  template <class HasWork>
  void sleep(std::size_t worker, HasWork has_work) {
    bed& mine = parking_slots_[worker];
    {
      const std::lock_guard held(lock_);
      mine.occupied.store(true);
      sleepers_.fetch_add(1);
    }
    searchers_.fetch_sub(1);
    if (has_work()) {
      const std::lock_guard held(lock_);
      rouse(mine);
    }
    for (std::uint32_t ticket = mine.bell.ticket(); mine.occupied.load(); ticket = mine.bell.ticket()) {
      mine.bell.sleep(ticket);
    }
  }

  /// For work that only some workers may take. Whoever publishes it, and then finds a worker not asleep,
  /// knows that the worker will look again before it sleeps.
  [[nodiscard]] bool is_asleep(std::size_t worker) const { return parking_slots_[worker].occupied.load(); }

  void wake(std::size_t worker) {
    std::unique_lock held(lock_);
    if (!rouse(parking_slots_[worker])) return;
    held.unlock();
    parking_slots_[worker].bell.ring();
  }

  void wake_all() {
    if (sleepers_.load() == 0) return;
    const std::lock_guard held(lock_);
    for (bed& each : parking_slots_) {
      if (rouse(each)) each.bell.ring();
    }
  }

 private:
  struct alignas(cache_line) bed {
    std::atomic<bool> occupied{false};
    doorbell bell;
  };

  bool rouse(bed& sleeper) {
    if (!sleeper.occupied.load()) return false;
    searchers_.fetch_add(1);
    sleepers_.fetch_sub(1);
    sleeper.occupied.store(false);
    return true;
  }

  /// Prefers low numbers: they have cores to themselves, and their caches stay warm.
  void wake_one() {
    std::unique_lock held(lock_);
    if (searchers_.load() != 0) return;
    for (bed& each : parking_slots_) {
      if (!rouse(each)) continue;
      held.unlock();
      return each.bell.ring();
    }
  }

  std::vector<bed> parking_slots_;
  alignas(cache_line) std::atomic<std::size_t> sleepers_{0};
  alignas(cache_line) std::atomic<std::size_t> searchers_{0};
  alignas(cache_line) spin_lock lock_;
};

}  // namespace sidus::detail
