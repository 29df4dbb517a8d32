#pragma once

// Decides when a task may take the memory that Sidus allocates for it, so that running ahead never costs a
// program its memory.
//
// The first node to write a handle makes a *request* for the handle's size, and the node that frees the
// buffers is a *release*. Scratch is both at once. Both kinds join a queue in the order of submission, and
// leave it in that order. A request leaves, and is *granted*, if it fits the budget beside those granted
// before it, and if the releases that have left but not run add up to no more than a *window*. Once every
// older node has finished, what is granted is exactly what the program would hold if it ran one task at a
// time, so the oldest node always gets its memory. A program that frees nothing never waits.
//
// A node that is ready before its request is granted may go *ahead* of the queue, within a second window and
// only into room that no older request will need. Otherwise it is *parked* here, and holds no worker.
//
// The order of submission is not always one in which a program can run: it may hold a host access, wait for a
// tag, or receive messages in another order. So while nodes are parked, the watchdog looks for those that the
// program is waiting for, or that would free their memory again at once, and marks them *urgent*. It also
// widens the window for as long as nothing is freed.
//
// All of this counts bytes and allocates none. Only under a budget that the user has set does a node allocate
// its buffers before it starts; if that fails while others may yet free some, it is *starved*, and tries
// again.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <shared_mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/sync.hpp"
#include "data/data.hpp"
#include "graph/node.hpp"

namespace sidus::detail {

class stall_report;

/// Some of the memory that is requested or released.
struct memory_amount {
  std::size_t bytes = 0;
  /// Those of them that cannot go to a disk, and so must fit the budget.
  std::size_t resident = 0;
  /// Objects have no size before they are written, so they are counted.
  std::size_t objects = 0;

  [[nodiscard]] bool empty() const { return bytes == 0 && objects == 0; }
  void operator+=(const memory_amount& more);
  void operator-=(const memory_amount& less);
};

/// A request or a release.
struct admission_step;

/// The program has one queue. A body whose subtasks come before its successors has its own.
struct admission_queue {
  std::map<std::uint64_t, std::shared_ptr<admission_step>> steps;
  /// The releases that have left the queue, but have not run.
  memory_amount behind;
};

/// Thread-safe.
class admission {
 public:
  explicit admission(engine& runtime);
  ~admission();
  admission(const admission&) = delete;
  admission& operator=(const admission&) = delete;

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
  [[nodiscard]] bool allocate(node& starting);

  /// For the watchdog. Returns the time until the next check, if one is needed.
  [[nodiscard]] std::optional<nanoseconds> check();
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

  /// Frees copies that can be fetched again, and returns whether it has freed or will free any. It is called
  /// with no lock of the engine's held: before a submission that would exceed the budget, and by the watchdog
  /// while a node is starved.
  using shedder = std::function<bool(std::size_t missing_bytes, bool at_submission)>;
  void add_shedder(const void* key, shedder added);
  /// Waits for a call that is under way.
  void remove_shedder(const void* key);

  /// The size of the program's data sets how far it may run ahead.
  void note_creation(const data& target);
  void note_end(const data& target);
  [[nodiscard]] std::size_t handle_count() const { return handles_.load(std::memory_order_relaxed); }

 private:
  using step = admission_step;
  using step_ptr = std::shared_ptr<step>;
  using parked_steps = std::map<std::uint64_t, step*>;
  friend struct memory_claim;

  /// One handle's part of a request.
  struct share {
    step_ptr request;
    memory_amount amount;
  };
  struct entry {
    step_ptr request;
    step_ptr release;
    std::vector<share> freed;
  };

  // admission.cpp. The caller has the lock.
  [[nodiscard]] bool is_worth_counting(const data& target, bool is_scratch) const;
  [[nodiscard]] step_ptr enqueue(bool is_release);
  [[nodiscard]] entry& entry_for(node& fresh);
  void add_release(entry& listed, std::vector<share> shares);
  [[nodiscard]] std::size_t weight(const memory_amount& amount) const;
  [[nodiscard]] std::size_t worker_count() const;
  [[nodiscard]] std::size_t budget() const;
  [[nodiscard]] std::size_t window(const step& request) const;
  [[nodiscard]] bool fits(const step& request) const;
  [[nodiscard]] bool may_go_ahead(const step& request) const;
  void go_ahead(step& request, node_list& admitted);
  void unpark(step& request, node_list& admitted);
  void advance(admission_queue& queue, node_list& admitted);
  void admit_parked(node_list& admitted);
  void make_urgent(step& request);
  void give_back(const share& freed);
  [[nodiscard]] bool start_watching();
  /// The caller does not have the lock.
  bool shed(std::size_t missing_bytes, bool at_submission);

  // admission_checks.cpp
  void find_awaited(bool counts_leaves);
  void find_self_freeing();
  void force_one(node_list& admitted);
  void retry_starved(bool is_stuck);

  engine& runtime_;
  alignas(cache_line) std::atomic<std::size_t> handles_{0};
  std::atomic<std::size_t> borrowed_bytes_{0};

  alignas(cache_line) std::mutex lock_;
  const std::shared_ptr<admission_queue> program_ = std::make_shared<admission_queue>();
  std::unordered_map<const node*, entry> entries_;
  std::uint64_t steps_ = 0;
  /// Requested and not released, as if all had run; and its most resident bytes since the queue was empty.
  memory_amount sequential_;
  std::size_t sequential_peak_ = 0;
  /// What is not yet freed of the requests that are granted, and of those that went ahead.
  memory_amount granted_;
  memory_amount ahead_;
  /// All the releases that have not run.
  memory_amount unreleased_;
  /// What the open reductions may take beyond one copy each.
  std::size_t extra_copy_bytes_ = 0;
  /// The size of recent objects, or 0 before the first has ended.
  std::size_t object_bytes_ = 0;
  parked_steps parked_;
  parked_steps urgent_;
  std::vector<node*> starved_;
  /// Starved nodes that are not to wait again.
  std::set<task_ref> hopeless_;
  std::atomic<bool> has_hopeless_{false};

  // The watchdog's.
  bool is_watched_ = false;
  /// Whether a release has run since the last check.
  bool has_freed_ = false;
  /// What urgent requests may hold ahead, if that is more than usual.
  std::size_t urgent_limit_ = 0;
  /// How many windows the others may.
  double windows_ = 1;
  /// Whether the program has proved unable to run within the budget in the order of submission.
  bool is_out_of_order_ = false;
  std::uint64_t activity_ = 0;
  clock::time_point checked_at_;
  clock::time_point active_at_;
  clock::time_point next_search_;
  std::uint64_t searched_up_to_ = 0;

  std::shared_mutex shedders_lock_;
  std::map<const void*, shedder> shedders_;
  std::atomic<bool> has_shedders_{false};
};

struct admission_step {
  enum class standing : std::uint8_t { queued, ahead, granted };

  std::uint64_t number = 0;
  std::shared_ptr<admission_queue> queue;
  bool is_release = false;
  standing state = standing::queued;
  /// A request's shrinks as its handles are freed.
  memory_amount amount;
  std::size_t largest_buffer = 0;
  /// Whether all of it ends with its node.
  bool is_scratch = false;
  /// Set while the request's node is parked.
  node* parked = nullptr;
  bool is_urgent = false;
};

}  // namespace sidus::detail
