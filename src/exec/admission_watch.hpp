#pragma once

// Keeps nodes that wait for memory from waiting for ever.
//
// The order of submission is not always one in which a program can run: it may hold a host access, wait for a
// tag, or receive messages in another order. So while nodes are parked, the watchdog looks for those that the
// program is waiting for, or that would free their memory again at once, and marks them *urgent*. It also
// widens the window for as long as nothing is freed.
//
// A node whose buffers could not be allocated while others may yet free some is *starved*. It tries again
// whenever memory is freed, and is left to fail once none will be.

#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "exec/copy_shedders.hpp"
#include "exec/held_accesses.hpp"
#include "exec/memory_ledger.hpp"
#include "sched/scheduler.hpp"

namespace sidus::detail {

class outside_events;

/// The caller has the ledger's lock, unless a function says otherwise.
class admission_watch {
 public:
  struct collaborators {
    std::mutex& lock;
    memory_ledger& ledger;
    copy_shedders& shedders;
    host_memory& host;
    held_accesses& accesses;
    outside_events& events;
    wait_room& room;
    scheduler& scheduling;
    task_flow& flow;
  };
  explicit admission_watch(const collaborators& with);

  /// Comes before a node is parked. Returns false if the system refuses the watchdog's thread.
  [[nodiscard]] bool start();

  /// Returns false if the node is now starved, and no longer the caller's.
  [[nodiscard]] bool lets_start(node& starting, bool has_buffers);
  /// If not, a node that has its buffers need not ask that. It needs no lock.
  [[nodiscard]] bool has_hopeless() const { return has_hopeless_.load(std::memory_order_relaxed); }
  void take_starved(node_list& starved);

 private:
  using step = admission_step;

  /// On the watchdog's thread, as are the rest. It and `retry_starved` take the lock themselves.
  [[nodiscard]] std::optional<nanoseconds> look();
  void find_awaited(bool counts_leaves);
  void find_self_freeing();
  void force_one(node_list& admitted);
  void retry_starved(bool is_stuck);

  const collaborators with_;
  std::vector<node*> starved_;
  /// Starved nodes that are not to wait again.
  std::set<task_ref> hopeless_;
  std::atomic<bool> has_hopeless_{false};

  bool is_watching_ = false;
  /// Whether the program has proved unable to run within the budget in the order of submission.
  bool is_out_of_order_ = false;
  std::uint64_t activity_ = 0;
  clock::time_point checked_at_;
  clock::time_point active_at_;
  clock::time_point next_search_;
  std::uint64_t searched_up_to_ = 0;
  watchdog::check check_;
};

}  // namespace sidus::detail
