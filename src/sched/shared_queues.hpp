#pragma once

// Queues that only some workers serve: those of a team, of a NUMA node, or of a kind of task.
//
// A queue has owners and thieves. A thief takes from it only when it has nothing else to do and no owner is
// idle. Each worker has a list of the queues that it owns and one of those that it may rob. The lists only
// grow, and a queue is on them before its first task, so a worker that serves none pays one load.
//
// A CPU worker is idle while it searches or sleeps, and a device from a pull that found nothing to the next
// that finds something. Whoever adds a task then summons a worker: an idle owner, or failing that an idle
// thief. A worker looks at its queues after it has said that it is idle or asleep, and a worker that stops
// being idle summons another for each of its queues that is not empty. All of this is sequentially
// consistent, so no task waits while every worker that may take it is asleep.

#include <atomic>
#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "sched/parking.hpp"
#include "sched/places.hpp"
#include "sched/priority_heap.hpp"

namespace sidus::detail {

inline constexpr std::int64_t no_priority = std::numeric_limits<std::int64_t>::min();

class shared_queue {
 public:
  shared_queue(std::vector<worker_index> owning, std::vector<worker_index> stealing, place_set able)
      : owners(std::move(owning)), thieves(std::move(stealing)), places(able) {}

  /// Both are in ascending order.
  const std::vector<worker_index> owners;
  const std::vector<worker_index> thieves;
  /// Those of the owners and the thieves.
  const place_set places;

 private:
  friend class shared_queues;

  // Copies of what the heap has on top, written under the lock.
  alignas(cache_line) std::atomic<std::int64_t> top_priority_{no_priority};
  std::atomic<std::uint64_t> top_arrival_{0};
  spin_lock lock_;
  priority_heap tasks_;
};

class SIDUS_INTERNAL shared_queues {
 public:
  /// The most urgent of a worker's queues, and among equals the one whose task came first.
  struct offer {
    shared_queue* queue = nullptr;
    std::int64_t priority = no_priority;
  };

  shared_queues(const place_table& places, parking& parking_slots)
      : places_(places), parking_(parking_slots), worker_slots_(places.cpu_count() + max_devices) {}

  /// The queue lasts as long as this object.
  [[nodiscard]] shared_queue& create(std::vector<worker_index> owners, std::vector<worker_index> thieves);
  void push(shared_queue& queue, node& task, int priority);

  // A worker calls these for itself.

  [[nodiscard]] bool owns_any(worker_index me) const {
    return worker_slots_[me].owned.load(std::memory_order_relaxed) != nullptr;
  }
  [[nodiscard]] offer best_owned(worker_index me) const { return best(me, false); }
  /// Null if another worker has changed the queue since the offer was made.
  [[nodiscard]] static node* take(const offer& chosen);
  [[nodiscard]] node* steal(worker_index me) { return take_best(me, true); }
  [[nodiscard]] bool has_work(worker_index me) const {
    return best(me, false).queue != nullptr || best(me, true).queue != nullptr;
  }
  void begin_idling(worker_index me) { worker_slots_[me].idle.store(true); }
  void end_idling(worker_index me);
  /// A device's whole search. If this returns null, the device is idle or has been woken again.
  [[nodiscard]] node* pull(worker_index me);

  /// The device has been given a task directly, or has been retired, so others should not leave work to it.
  void relieve(memory_id device);

 private:
  struct link {
    shared_queue* queue;
    const link* next;
  };
  struct alignas(cache_line) worker_id {
    std::atomic<const link*> owned{nullptr};
    std::atomic<const link*> robbed{nullptr};
    std::atomic<bool> idle{false};
    /// Whether a device has been relieved since its last pull that found nothing.
    std::atomic<bool> relieved{false};
  };

  [[nodiscard]] offer best(worker_index me, bool stealing) const;
  [[nodiscard]] node* take_best(worker_index me, bool stealing);
  /// A retired device serves only the queues that nothing else does.
  [[nodiscard]] bool serves(worker_index who, const shared_queue& queue) const;
  [[nodiscard]] bool is_available(worker_index who, const shared_queue& queue) const;
  void summon(const shared_queue& queue);
  /// Returns whether one of these workers is idle, and so will look at the queue.
  bool summon_among(std::span<const worker_index> workers, const shared_queue& queue);

  const place_table& places_;
  parking& parking_;
  std::vector<worker_id> worker_slots_;

  std::mutex creating_;
  std::deque<shared_queue> queues_;
  std::map<std::pair<std::vector<worker_index>, std::vector<worker_index>>, shared_queue*> by_members_;
  std::deque<link> links_;

  alignas(cache_line) std::atomic<std::uint64_t> arrivals_{0};
};

}  // namespace sidus::detail
