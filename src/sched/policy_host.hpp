#pragma once

// Serves the scheduling policies that programs write, in C++ or in C.
//
// Such a policy keeps its ready tasks out of the engine's queues, and only it knows which worker it has one
// for. So workers are *asked* to pop, whenever an answer may have changed. `ask` sets the worker's flag and
// wakes it, and the worker clears the flag before it pops. Both are sequentially consistent, as the parking
// protocol needs. So whoever finds the flag set knows that a pop is still to come.
//
// A policy may also change its mind without saying so. While any task is kept, the watchdog therefore has the
// policies look at their tasks, less and less often, and tells them for how long nothing has moved.

#include <atomic>
#include <cstdint>
#include <optional>
#include <shared_mutex>
#include <vector>

#include "sched/parking.hpp"
#include "sched/places.hpp"
#include "sched/wait_room.hpp"
#include "sched/watchdog.hpp"

namespace sidus::detail {

/// For how long tasks have been kept while every worker was idle. Both are sums of the watchdog's pauses, and
/// not read from a clock, so a process that was stopped or starved blames nobody.
struct standstill {
  nanoseconds total{};
  /// The last stretch of that, during which a thread was waiting.
  nanoseconds awaited{};
};

/// Translates between the host and a program's policy.
class hosted_policy {
 public:
  /// Called on the thread of a worker that was asked. Returns a task that has its place there, or null. It
  /// may also queue a task for the worker in the usual way.
  [[nodiscard]] virtual node* pop(worker_index me) = 0;
  /// Called by the watchdog. It should ask the workers again, and may complain.
  virtual void review(standstill so_far) = 0;

 protected:
  ~hosted_policy() = default;
};

/// Thread-safe.
class SIDUS_INTERNAL policy_host {
 public:
  policy_host(const place_table& places, parking& parking_slots, wait_room& room, watchdog& checks);

  void add(hosted_policy& policy);
  /// Waits for the calls into the policy that are under way.
  void remove(hosted_policy& policy);

  /// Counts a ready task that is being kept from the workers, until `release`.
  void keep();
  void release() { released_.fetch_add(1); }

  /// Makes a worker pop. Returns false if it was going to anyway.
  bool ask(worker_index worker_id);
  void ask_all();

  /// Whether the worker must call `pop` before it sleeps.
  [[nodiscard]] bool is_asked(worker_index me) const { return flags_[me].asked.load(); }
  /// Lets each policy answer, if the worker is asked. Returns the first task that one of them gives.
  [[nodiscard]] node* pop(worker_index me);

 private:
  struct alignas(cache_line) worker_flag {
    std::atomic<bool> asked{false};
  };

  [[nodiscard]] std::optional<nanoseconds> check();
  void measure_standstill();

  const place_table& places_;
  parking& parking_;
  wait_room& room_;
  std::vector<worker_flag> flags_;

  /// Shared during the calls into `policies_`.
  alignas(cache_line) std::shared_mutex lock_;
  std::vector<hosted_policy*> policies_;

  // All three are sequentially consistent: either the check sees a kept task before it goes to sleep, or
  // `keep` sees it asleep.
  std::atomic<std::uint64_t> kept_{0};
  std::atomic<std::uint64_t> released_{0};
  std::atomic<bool> check_is_asleep_{true};

  // These are the watchdog's own.
  std::uint64_t moves_seen_ = 0;
  nanoseconds pause_{};
  standstill standstill_;
  watchdog::check check_;
};

}  // namespace sidus::detail
