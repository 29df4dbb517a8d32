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
    lie_down(mine, mine.own_bell);
    if (has_work()) get_up(mine);
    for (std::uint32_t ticket = mine.own_bell.ticket(); mine.occupied.load(); ticket = mine.own_bell.ticket())
      mine.own_bell.sleep(ticket);
  }

  /// The same for a worker whose body waits. It sleeps on the bell that rings for the body, and for a limited
  /// time, so it may be back before there is work.
  template <class HasWork>
  void sleep_on(doorbell& bell, nanoseconds limit, std::size_t worker, HasWork has_work) {
    bed& mine = parking_slots_[worker];
    const std::uint32_t ticket = bell.ticket();
    lie_down(mine, bell);
    if (!has_work()) bell.sleep_for(ticket, limit);
    get_up(mine);
  }

  /// For work that only some workers may take. Whoever publishes it, and then finds a worker not asleep,
  /// knows that the worker will look again before it sleeps.
  [[nodiscard]] bool is_asleep(std::size_t worker) const { return parking_slots_[worker].occupied.load(); }

  void wake(std::size_t worker) {
    std::unique_lock held(lock_);
    doorbell* const bell = rouse(parking_slots_[worker]);
    held.unlock();
    if (bell != nullptr) bell->ring();
  }

  void wake_all() {
    if (sleepers_.load() == 0) return;
    const std::lock_guard held(lock_);
    for (bed& each : parking_slots_) {
      if (doorbell* bell = rouse(each)) bell->ring();
    }
  }

 private:
  struct alignas(cache_line) bed {
    std::atomic<bool> occupied{false};
    doorbell own_bell;
    /// The one that it sleeps on. Under the lock.
    doorbell* bell = nullptr;
  };

  void lie_down(bed& mine, doorbell& bell) {
    {
      const std::lock_guard held(lock_);
      mine.bell = &bell;
      mine.occupied.store(true);
      sleepers_.fetch_add(1);
    }
    searchers_.fetch_sub(1);
  }
  void get_up(bed& mine) {
    const std::lock_guard held(lock_);
    rouse(mine);
  }

  /// Returns the bell to ring, or null if the worker is awake.
  doorbell* rouse(bed& sleeper) {
    if (!sleeper.occupied.load()) return nullptr;
    searchers_.fetch_add(1);
    sleepers_.fetch_sub(1);
    sleeper.occupied.store(false);
    return sleeper.bell;
  }

  /// Prefers low numbers: they have cores to themselves, and their caches stay warm.
  void wake_one() {
    std::unique_lock held(lock_);
    if (searchers_.load() != 0) return;
    for (bed& each : parking_slots_) {
      doorbell* const bell = rouse(each);
      if (bell == nullptr) continue;
      held.unlock();
      return bell->ring();
    }
  }

  std::vector<bed> parking_slots_;
  alignas(cache_line) std::atomic<std::size_t> sleepers_{0};
  alignas(cache_line) std::atomic<std::size_t> searchers_{0};
  alignas(cache_line) spin_lock lock_;
};

}  // namespace sidus::detail
