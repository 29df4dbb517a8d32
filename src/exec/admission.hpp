#pragma once

// Decides when a node may take the memory that Sidus allocates for it. This class works out what each node
// takes and frees, `memory_ledger` keeps the accounts, and `admission_watch` keeps nodes from waiting for
// ever.
//
// Only under a budget that the user has set does a node allocate its buffers before it starts.

#include <atomic>
#include <cstddef>
#include <mutex>
#include <span>

#include "data/coherence.hpp"
#include "exec/admission_watch.hpp"
#include "exec/memory_ledger.hpp"

namespace sidus::detail {

class stall_report;
class subtask_registry;

/// Thread-safe.
class SIDUS_INTERNAL admission {
 public:
  struct collaborators {
    host_memory& host;
    coherence& values;
    const worker_inventory& workers;
    subtask_registry& scopes;
    // The watch's.
    held_accesses& accesses;
    outside_events& events;
    wait_room& room;
    scheduler& scheduling;
    task_flow& flow;
  };
  explicit admission(const collaborators& with);

  /// Comes before a node with these uses is linked. It has copies shed, if the node needs their room.
  void make_room(std::span<const use> uses);

  // For a node that is linked, and not yet launched.

  /// Requests room for the handles that it is the first to write, its scratch and its private copies.
  void request(node& fresh);
  /// Notes that the handle's buffers will be free once the node has finished.
  void frees(node& fresh, data& target);

  // For the holder of a node that is marked as `needs_admission`.

  /// Returns false if the ready node is no longer the caller's.
  [[nodiscard]] bool admit(node& ready);
  /// The same without parking it.
  [[nodiscard]] bool try_admit(node& issuable);
  /// Gives the caller the parked nodes that are to be routed again, and the starved ones for
  /// `task_flow::resume`.
  void finish(node& done, node_list& admitted, node_list& starved);

  /// Allocates the host buffers that a gathered node writes, under a budget that the user has set. Returns
  /// false if the node is starved, and no longer the caller's. If room will never come, it returns true and
  /// the node fails where it needs the buffers.
  [[nodiscard]] bool allocate(node& starting) { return !host_.is_strict() || allocate_now(starting); }

  void explain(stall_report& report);

  // For those who allocate by themselves.

  /// Allocates a root's host buffer now, ahead of the queue, and counts it. Returns false if there is no
  /// room.
  [[nodiscard]] bool reserve(data& root);
  /// What the program would hold now, had it run one task at a time.
  [[nodiscard]] std::size_t sequential_bytes();
  /// By how much that would exceed the budget, with this many bytes more.
  [[nodiscard]] std::size_t excess(std::size_t bytes);
  /// Whether there is room that no submitted node will need.
  [[nodiscard]] bool has_spare(std::size_t bytes);
  /// Whether a buffer of this size had better wait for the releases that have been submitted.
  [[nodiscard]] bool is_crowded(std::size_t bytes);

  /// How many private copies a new reduction into this handle may have. If it is to run within a budget that
  /// the user has set, that may be fewer than one for each worker.
  struct copy_allowance {
    std::size_t copies;
    /// For `return_copies`, when the reduction is closed.
    std::size_t extra_bytes;
  };
  [[nodiscard]] copy_allowance allow_copies(const data& target);
  void return_copies(const copy_allowance& allowed);

  [[nodiscard]] copy_shedders& shedders() { return shedders_; }

  /// The size of the program's data sets how far it may run ahead.
  void note_creation(const data& target);
  void note_end(const data& target);
  [[nodiscard]] std::size_t handle_count() const { return handles_.load(std::memory_order_relaxed); }

 private:
  [[nodiscard]] bool is_worth_counting(const data& target, bool is_scratch) const;
  [[nodiscard]] bool allocate_now(node& starting);

  host_memory& host_;
  coherence& values_;
  const worker_inventory& workers_;
  subtask_registry& scopes_;
  thread_registry& threads_;
  copy_shedders shedders_;
  alignas(cache_line) std::atomic<std::size_t> handles_{0};

  alignas(cache_line) std::mutex lock_;
  memory_ledger ledger_;
  /// What the open reductions may take beyond one copy each.
  std::size_t extra_copy_bytes_ = 0;
  admission_watch watch_;
};

}  // namespace sidus::detail
