#pragma once

// The accounts by which a task may take the memory that Sidus allocates for it, so that running ahead never
// costs a program its memory. They count bytes, and allocate none.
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

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "data/host_memory.hpp"
#include "exec/worker_inventory.hpp"
#include "graph/node.hpp"

namespace sidus::detail {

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

struct admission_step;

/// The program has one queue. A body whose subtasks come before its successors has its own.
struct admission_queue {
  std::map<std::uint64_t, std::shared_ptr<admission_step>> steps;
  /// The releases that have left the queue, but have not run.
  memory_amount behind;
};

/// A request or a release.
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

/// One handle's part of a request.
struct memory_share {
  std::shared_ptr<admission_step> request;
  memory_amount amount;
};

/// The requests that a handle's buffers are part of. A reduction's token has one for each private copy.
struct memory_claim {
  std::vector<memory_share> shares;
};

/// No machine has this much, and sums of such sizes do not wrap.
inline constexpr std::size_t most_counted_bytes = std::size_t{1} << 48;
/// A smaller buffer weighs no more than its handle and its tasks, which back-pressure bounds.
inline constexpr std::size_t least_counted_bytes = 1024;

[[nodiscard]] inline std::size_t less_or_zero(std::size_t from, std::size_t taken) {
  return from - std::min(from, taken);
}

/// Its user locks it. A function that takes `admitted` adds the parked nodes that it lets go.
class memory_ledger {
 public:
  using step = admission_step;
  using step_ptr = std::shared_ptr<step>;
  /// Null stands for the program's.
  using queue_ptr = std::shared_ptr<admission_queue>;
  /// Oldest first.
  using parked_steps = std::map<std::uint64_t, step*>;

  /// What one node takes and frees.
  struct entry {
    /// Null if it was granted at once.
    step_ptr request;
    step_ptr release;
    std::vector<memory_share> freed;
  };

  memory_ledger(const host_memory& host, const worker_inventory& workers) : host_(host), workers_(workers) {}

  /// Puts an empty request in a queue. The caller gives it its amount, and then calls one of the next two.
  [[nodiscard]] step_ptr open_request(queue_ptr queue);
  void submit_request(const step_ptr& request, node& fresh);
  /// For memory that is allocated already.
  void count_as_taken(step& request);
  void add_release(node& fresh, std::vector<memory_share> shares, queue_ptr queue);

  /// Null unless the node is marked as `needs_admission`.
  [[nodiscard]] const entry* find(const node& task) const;
  /// Whether a request that is still queued may go ahead now.
  [[nodiscard]] bool may_go_ahead(const step& request) const;
  void go_ahead(step& request, node_list& admitted);
  void park(step& request, node& ready);
  /// Forgets the node. Returns whether it has freed anything.
  bool finish(node& done, node_list& admitted);
  /// An object of this size is about to end.
  void note_object(std::size_t bytes);

  // For when the order of submission is not one in which the program can run.

  [[nodiscard]] const parked_steps& parked() const { return parked_; }
  /// The parked requests that come before those.
  [[nodiscard]] const parked_steps& urgent() const { return urgent_; }
  void make_urgent(step& request);
  /// Also makes room for it in the window.
  void hurry(step& request);
  void widen(double windows) { windows_ += windows; }
  /// Undoes `hurry` and `widen`.
  void narrow();
  /// Lets go what the limits allow by now.
  void reconsider(node_list& admitted);
  /// Whether a release has run since the last call.
  [[nodiscard]] bool has_freed() { return std::exchange(has_freed_, false); }

  /// What the program would hold now, had it run one task at a time.
  [[nodiscard]] std::size_t sequential_bytes() const { return sequential_.resident; }
  /// Whether a release has yet to run.
  [[nodiscard]] bool expects_room() const { return !unreleased_.empty(); }
  [[nodiscard]] bool has_spare(std::size_t bytes) const;
  [[nodiscard]] bool is_crowded(std::size_t bytes) const;

  // These need no lock.

  [[nodiscard]] std::size_t budget() const;
  /// How many tasks may be using their memory at once.
  [[nodiscard]] std::size_t concurrency() const;
  /// The size of the program's own data sets how far it may run ahead.
  void note_borrowed(std::size_t bytes) { borrowed_bytes_.fetch_add(bytes, std::memory_order_relaxed); }
  void note_returned(std::size_t bytes);

 private:
  [[nodiscard]] step_ptr enqueue(queue_ptr queue, bool is_release);
  [[nodiscard]] entry& entry_for(node& fresh);
  void count_request(const step& request);
  [[nodiscard]] std::size_t weight(const memory_amount& amount) const;
  [[nodiscard]] std::size_t window(const step& request) const;
  [[nodiscard]] bool fits(const step& request) const;
  void unpark(step& request, node_list& admitted);
  void advance(admission_queue& queue, node_list& admitted);
  void advance_if_alone(const step& added);
  void give_back(const memory_share& freed);

  const host_memory& host_;
  const worker_inventory& workers_;
  std::atomic<std::size_t> borrowed_bytes_{0};

  const queue_ptr program_ = std::make_shared<admission_queue>();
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
  /// The size of recent objects, or 0 before the first has ended.
  std::size_t object_bytes_ = 0;
  parked_steps parked_;
  parked_steps urgent_;
  bool has_freed_ = false;
  /// What urgent requests may hold ahead, if that is more than usual.
  std::size_t urgent_limit_ = 0;
  /// How many windows the others may.
  double windows_ = 1;
};

}  // namespace sidus::detail
