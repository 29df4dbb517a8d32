#pragma once

// The one ordering mechanism.
//
// A resource remembers its current group of compatible accesses: the last writer, and the readers since.
// Linking a node adds an edge from each member that it conflicts with. Only submitters touch a resource, and
// only under its lock; a node takes all its locks before it adds any edge, so two nodes are ordered the same
// way on every resource that they share. Workers touch nodes alone.
//
// node::state is a generation above four flags:
//   locked    a thread is adding an edge, or reading the list; nobody else changes the state meanwhile
//   issued    the work is in a device's stream (node::issued_on)
//   released  the work is over and the edge list is closed, but a callback has yet to end
//   watched   a thread sleeps until the generation changes
// The generation changes when the node is wholly done. Every change releases and every look acquires, so a
// node that finds its predecessor done sees what that wrote.
//
// node::blockers counts unfinished predecessors in its high half. A node that may run ahead also counts the
// unissued ones in its low half, and holds one extra high count: the token. Whoever brings the low half to
// zero gets the token, and with it the node: they may issue it behind its predecessors and drop the token
// when its work is over, or drop it at once. Whoever brings the whole word to zero gets the node for good.
// The submitter biases both halves until every edge is in.

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <sidus/task.hpp>

#include "base/sync.hpp"
#include "graph/node.hpp"
#include "graph/node_pool.hpp"

namespace sidus::detail {

struct memory_claim;

struct alignas(cache_line) resource {
  /// The node that is being linked, or any other address that is unique to the holder.
  std::atomic<const void*> locked_by{nullptr};
  task_ref writer;
  std::vector<task_ref> readers;
  /// Where the node that holds the lock first names this resource.
  std::uint32_t first_mention = 0;
  /// Whether the program so far has given it a value.
  bool has_value = false;
  /// Whether only the planner may link nodes to it, as long as it has views or an open group.
  bool planned = false;
  /// For `admission`: whether the next writer may have to ask for memory, and what has been asked for.
  /// Relaxed: its lock orders the changes that matter.
  std::atomic<bool> unclaimed{true};
  std::atomic<memory_claim*> claim{nullptr};
};

/// Changes how one node is linked, while it is the `rule` of the thread's cache.
class link_rule {
 public:
  /// Whether the node may follow these on the resource, which is locked. The planner does not ask.
  [[nodiscard]] virtual bool allows(resource& target, std::span<const task_ref> earlier) = 0;
  /// Throws the error for a node that was not allowed.
  [[noreturn]] virtual void refuse() const = 0;

  const node* subject = nullptr;
  /// The node does not follow this one, whatever they share.
  task_ref skipped;
  /// In place of the submission's own list.
  std::vector<task_ref> also_after;

 protected:
  ~link_rule() = default;
};

namespace node_state {
inline constexpr std::uint64_t locked = 1, issued = 2, released = 4, watched = 8, generation = 16;
}

inline constexpr std::uint64_t one_unissued = 1;
inline constexpr std::uint64_t one_unfinished = std::uint64_t{1} << 32;

/// `predecessors_on` when they were issued on different devices.
inline constexpr memory_id several_devices{0xFF};

enum class readiness : std::uint8_t {
  /// Others still hold the node; do not touch it.
  blocked,
  /// Every predecessor is issued or finished, and the caller holds the token.
  issuable,
  /// Every predecessor has finished, and the caller holds the node.
  ready,
};

/// Takes `amount` off a node's blockers.
[[nodiscard]] inline readiness unblock(node& waiting, std::uint64_t amount) {
  // acq_rel: whoever gets the node must see what the submitter and all the predecessors wrote.
  const std::uint64_t left = waiting.blockers.fetch_sub(amount, std::memory_order_acq_rel) - amount;
  if (left == 0) return readiness::ready;
  if (amount % one_unfinished == 0 || left % one_unfinished != 0) return readiness::blocked;
  return left == one_unfinished ? readiness::ready : readiness::issuable;  // Only the token may be left.
}

struct link_result {
  /// If set, the node was not linked, since this resource is planned or is read before any write.
  resource* obstacle = nullptr;
  /// What the submitter must `unblock` to let the node go; 0 if it has no predecessor and is ready.
  std::uint64_t hold = 0;
  /// Whether the reason for the obstacle is a `link_rule`.
  bool refused = false;
};

/// Merges the node's repeated resources, and orders it behind everything that it conflicts with and behind
/// `after`. The planner has made its own checks, and meets no obstacle.
[[nodiscard]] link_result link(node& fresh, node_cache& cache, std::span<const task_ref> after,
                               bool by_planner) noexcept;
/// Blocks a node that the caller holds, and that does not run ahead, again. Returns the hold.
[[nodiscard]] std::uint64_t block_behind(node& held, std::span<const task_ref> after,
                                         node_cache& cache) noexcept;

void set_planned(resource& target, bool planned);
[[nodiscard]] bool is_planned(resource& target);
/// False also if only the planner can tell.
[[nodiscard]] SIDUS_INTERNAL bool plainly_has_value(resource& target);
/// Makes later nodes write before they read, and links none. Returns false if that is the planner's to do.
[[nodiscard]] SIDUS_INTERNAL bool plainly_forget_value(resource& target);

/// Calls a function while no node can be linked to the resource.
SIDUS_INTERNAL void while_locked(resource& target, const std::function<void()>& function);

/// The nodes that a writer of this resource would wait for now.
[[nodiscard]] SIDUS_INTERNAL std::vector<task_ref> current_group(resource& target);

/// The caller holds the node.
[[nodiscard]] inline task_ref ref_to(node& held) {
  return {&held, held.state.load(std::memory_order_relaxed) / node_state::generation};
}

[[nodiscard]] inline bool is_done(task_ref task) {
  return task.block == nullptr || task.block->state.load() / node_state::generation != task.generation;
}

/// The node that a public `task` stands for.
[[nodiscard]] inline task_ref ref_of(const task& submitted) {
  const auto [block, generation] = door::identity(submitted);
  return {block, generation};
}

/// Whether the task's work is over, though its callback may not be.
[[nodiscard]] SIDUS_INTERNAL bool is_released(task_ref task);

/// Whether the task is in a device's stream, or beyond that.
[[nodiscard]] bool has_started(task_ref task);

/// Whether the submitter has launched a node that is blocked, so that all of it may be read.
[[nodiscard]] SIDUS_INTERNAL bool is_launched(const node& blocked);

/// Asks to be told when the task is done.
SIDUS_INTERNAL void watch(task_ref task);

/// Some of a node's edges, in the order in which they were added.
class edge_range {
 public:
  /// The caller has locked or closed the list. Later additions leave these edges alone.
  explicit edge_range(const node& from)
      : inline_(from.edges),
        count_(from.edge_count),
        first_block_(count_ > node::inline_edges ? from.last_block->next : nullptr) {}

  template <class Visit>
  void for_each(Visit visit) const {
    const edge* at = inline_;
    const edge* end = at + node::inline_edges;
    const edge_block* block = nullptr;
    for (std::uint32_t left = count_; left != 0; --left) {
      if (at == end) {
        block = block == nullptr ? first_block_ : block->next;
        at = block->edges;
        end = at + edge_block::capacity;
      }
      visit(*at++);
    }
  }

 private:
  const edge* inline_;
  std::uint32_t count_;
  const edge_block* first_block_;
};

/// The edges so far of a node that the caller holds.
[[nodiscard]] SIDUS_INTERNAL edge_range current_edges(node& held);

/// Notes that the node's work is in a stream of `device`. The caller owes each returned edge that runs ahead
/// a `note_issued_predecessor` and one `one_unissued`; edges added later do not count it as unissued.
[[nodiscard]] edge_range mark_issued(node& held, memory_id device);
void note_issued_predecessor(node& successor, memory_id device);

/// Replaces the state of a node that the caller holds, once nobody has it locked. Returns the old state.
template <class Change>
std::uint64_t change_state(node& held, Change change) {
  std::uint64_t state = held.state.load(std::memory_order_relaxed);
  for (spinner spin;; spin.pause()) {
    state &= ~node_state::locked;
    if (held.state.compare_exchange_strong(state, change(state))) return state;
  }
}

/// Closes the edge list. Both return the old state.
inline std::uint64_t mark_released(node& held) {
  return change_state(held, [](std::uint64_t state) { return state | node_state::released; });
}
inline std::uint64_t mark_done(node& held) {
  return change_state(held, [](std::uint64_t state) { return (state | (node_state::generation - 1)) + 1; });
}

/// Returns a done node, with its edge blocks, to the pool.
inline void recycle(node& done, node_cache& cache) {
  if (done.edge_count > node::inline_edges) {
    for (edge_block* block = done.last_block->next; block != done.last_block;) {
      cache.give(*std::exchange(block, block->next));
    }
    cache.give(*done.last_block);
  }
  done.edge_count = 0;
  cache.give(done);
}

}  // namespace sidus::detail
