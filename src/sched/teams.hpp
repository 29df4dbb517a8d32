#pragma once

// The sets of workers that tasks are confined to: named groups, single workers, and single workers of a
// group.

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "graph/failure.hpp"
#include "sched/places.hpp"
#include "sched/shared_queues.hpp"
#include "sched/wait_room.hpp"

namespace sidus::detail {

/// A team may outlive its runtime, but then has no task, and only its description may be used.
struct team {
  team(const place_table& table, std::vector<worker> workers);

  /// The queue for the team's tasks that may run in the places `able`. With a `home`, the members in the
  /// other places only steal from it.
  [[nodiscard]] shared_queue& queue(shared_queues& all, const place_table& table, place_set able,
                                    std::optional<memory_id> home);

  // The description, which is settled before the team is shared. The lists are in ascending order.
  std::uint64_t runtime = 0;
  std::string name;
  std::vector<worker> members;
  std::vector<worker_index> worker_slots;
  std::size_t cpu_count = 0;
  place_set places = 0;
  std::uint8_t kinds = 0;
  /// The group whose `wait` covers the team's tasks: itself, the one that it is part of, or none.
  team* group = nullptr;
  /// For each member, the team of that one alone.
  std::vector<std::unique_ptr<team>> singles;
  /// If its tasks ask for cores: how many CPU workers each gets, and the team that they come from.
  std::size_t gang_size = 0;
  const team* gang_pool = nullptr;

  // A group's unfinished tasks, and the threads that wait for them. Both are sequentially consistent: either
  // the last task sees the waiter, or the waiter sees no task.
  alignas(cache_line) std::atomic<std::size_t> unfinished{0};
  std::atomic<int> waiting{0};

  alignas(cache_line) std::mutex lock;
  /// Those since the group's last wait. Under the lock.
  std::vector<failure_ptr> failures;

 private:
  struct known_queue {
    place_set able;
    std::optional<memory_id> home;
    shared_queue* queue;
    const known_queue* next;
  };

  /// The list grows at its head, under the lock, and is read without it.
  std::atomic<const known_queue*> first_queue_{nullptr};
  std::vector<std::unique_ptr<known_queue>> queues_;
};

/// Thread-safe after `start`.
class SIDUS_INTERNAL team_registry {
 public:
  team_registry(const place_table& places, wait_room& room, failure_log& failures)
      : places_(places), room_(room), failures_(failures) {}

  /// After the last device is added.
  void start() { everyone_ = make(places_.workers()); }
  [[nodiscard]] team& everyone() { return *everyone_; }

  /// As the constructor of `worker_group`.
  [[nodiscard]] std::shared_ptr<team> group(const label& name, std::vector<worker> members);
  [[nodiscard]] std::shared_ptr<team> find(std::string_view name);
  /// A team that nobody waits for. The members exist, and are in ascending order.
  [[nodiscard]] team& unnamed(const std::vector<worker>& members);

  // As the scheduler's functions of these names.
  [[nodiscard]] team& team_for(const submission& wanted, std::uint8_t& processors);
  static void joined(team& workers) {
    if (workers.group != nullptr) workers.group->unfinished.fetch_add(1);
  }
  void left(team& workers, task_ref done);

 private:
  [[nodiscard]] std::shared_ptr<team> make(std::vector<worker> members) const;
  /// A team like `leaders`, whose tasks each take so many of the CPU workers of `pool`.
  [[nodiscard]] team& with_gangs(const team& leaders, const team& pool, std::size_t size);
  /// `user` says who names the worker, as in "task \"x\" is pinned to".
  [[noreturn]] void refuse_absent(worker named, std::source_location where, std::string_view user) const;

  const place_table& places_;
  wait_room& room_;
  failure_log& failures_;
  std::shared_ptr<team> everyone_;

  std::mutex lock_;
  std::map<std::vector<worker>, std::shared_ptr<team>> unnamed_;
  std::map<std::string, std::shared_ptr<team>, std::less<>> groups_;
  /// By the leaders and the size.
  std::map<std::pair<const team*, std::size_t>, std::unique_ptr<team>> with_gangs_;
};

}  // namespace sidus::detail
