#include "graph/ordering.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

/// More than a node can have predecessors.
constexpr std::uint64_t bias = std::uint64_t{1} << 31;

void lock(resource& target, const void* holder) {
  for (spinner spin;; spin.pause()) {
    const void* found = target.locked_by.load(std::memory_order_relaxed);
    if (found == nullptr && target.locked_by.compare_exchange_weak(found, holder, std::memory_order_acquire))
      return;
  }
}

void unlock(resource& target) { target.locked_by.store(nullptr, std::memory_order_release); }

bool takes_lock(node_access access) { return !access.repeats() && !access.is_loose(); }

void unlock_all(std::span<node_access> accesses) {
  for (const node_access access : accesses) {
    if (takes_lock(access)) unlock(access.target());
  }
}

class resource_guard {
 public:
  explicit resource_guard(resource& target) : target_(target) { lock(target, this); }
  ~resource_guard() { unlock(target_); }
  resource_guard(const resource_guard&) = delete;
  resource_guard& operator=(const resource_guard&) = delete;

 private:
  resource& target_;
};

/// Waiting for locks is safe from deadlock in the order of their addresses.
void lock_in_order(node& fresh) {
  const std::span<node_access> accesses = fresh.accesses();
  std::vector<std::pair<resource*, std::uint32_t>> order;
  for (std::uint32_t index = 0; index != accesses.size(); ++index) {
    if (takes_lock(accesses[index])) order.emplace_back(&accesses[index].target(), index);
  }
  std::ranges::sort(order);
  for (const resource* previous = nullptr; const auto& [target, index] : order) {
    if (std::exchange(previous, target) == target) {
      accesses[target->first_mention].absorb(accesses[index]);
    } else {
      lock(*target, &fresh);
      target->first_mention = index;
    }
  }
}

/// Whether only the planner may link this access, or refuse it. Its resource is locked.
bool meets_obstacle(node_access access) {
  const resource& target = access.target();
  return target.planned || (access.reads() && !target.has_value);
}

/// Tries the locks as they come, which needs no sort, and finds repeats as locks that the node already holds.
/// Returns true if that was all: no access repeats or meets an obstacle, and no other thread had a lock.
bool lock_all(node& fresh) {
  const std::span<node_access> accesses = fresh.accesses();
  bool is_clear = true;
  for (std::uint32_t index = 0; index != accesses.size(); ++index) {
    const node_access access = accesses[index];
    if (access.is_loose()) continue;
    resource& target = access.target();
    const void* holder = nullptr;
    if (target.locked_by.compare_exchange_strong(holder, &fresh, std::memory_order_acquire)) [[likely]] {
      target.first_mention = index;
      if (meets_obstacle(access)) is_clear = false;
      if (target.writer.block != nullptr) prefetch_for_write(target.writer.block);
    } else if (holder == &fresh) {
      accesses[target.first_mention].absorb(accesses[index]);
      is_clear = false;
    } else {
      unlock_all(accesses.first(index));
      lock_in_order(fresh);
      return false;
    }
  }
  return is_clear;
}

/// Sets a flag unless the task is done or has one of the flags `unless`. Returns the state before.
[[gnu::always_inline]] inline std::optional<std::uint64_t> set_flag(task_ref task, std::uint64_t flag,
                                                                    std::uint64_t unless) {
  for (spinner spin;; spin.pause()) {
    std::uint64_t state = task.block->state.load(std::memory_order_acquire);
    if (state / node_state::generation != task.generation || (state & unless) != 0) return std::nullopt;
    if ((state & node_state::locked) == 0 && task.block->state.compare_exchange_strong(state, state | flag)) {
      return state;
    }
  }
}

bool is_done_or(task_ref task, std::uint64_t flags) {
  if (task.block == nullptr) return true;
  const std::uint64_t state = task.block->state.load(std::memory_order_acquire);
  return state / node_state::generation != task.generation || (state & flags) != 0;
}

std::uint64_t lock_edges(node& held) {
  return change_state(held, [](std::uint64_t state) { return state | node_state::locked; });
}

void append(node& from, edge added, node_cache& cache) {
  const std::uint32_t index = from.edge_count++;
  if (index < node::inline_edges) {
    from.edges[index] = added;
    return;
  }
  const std::uint32_t slot = (index - node::inline_edges) % edge_block::capacity;
  if (slot == 0) {
    edge_block& block = cache.take_edges();
    block.next = index == node::inline_edges ? &block : std::exchange(from.last_block->next, &block);
    from.last_block = &block;
  }
  from.last_block->edges[slot] = added;
}

/// Adds the edges into one node.
class linker {
 public:
  linker(node& fresh, node_cache& cache) : fresh_(fresh), cache_(cache), runs_ahead_(fresh.runs_ahead()) {
    fresh.blockers.store(start(), std::memory_order_relaxed);
    fresh.predecessors_on.store(memory_id::host, std::memory_order_relaxed);
  }

  /// Returns false if the predecessor is known to be over.
  [[gnu::always_inline]] bool follow(task_ref predecessor) {
    if (predecessor.block == nullptr) return false;
    // Neighbouring handles often lead to one predecessor. A repeat that this misses is only a second edge.
    for (std::size_t index = 0; index != seen_count_; ++index) {
      if (seen_[index].block == predecessor.block && seen_[index].generation == predecessor.generation)
        return true;
    }
    if (seen_count_ != max_seen) seen_[seen_count_++] = {predecessor.block, predecessor.generation};
    return add_edge(predecessor);
  }

  /// Comes before the first `follow`.
  void skip(task_ref ignored) { seen_[seen_count_++] = {ignored.block, ignored.generation}; }

  [[nodiscard]] std::uint64_t hold() const {
    const std::uint64_t token = runs_ahead_ ? one_unfinished : 0;
    return edges_ == 0 ? 0 : start() - edges_ - token;
  }

 private:
  bool add_edge(task_ref predecessor) {
    if (cache_.observer != nullptr) [[unlikely]]
      cache_.observer->ordered(predecessor, ref_to(fresh_));

    const std::optional<std::uint64_t> state =
        set_flag(predecessor, node_state::locked, node_state::released);
    if (!state) return false;
    node& from = *predecessor.block;
    append(from, edge(fresh_, runs_ahead_), cache_);
    edges_ += one_unfinished;
    if (runs_ahead_ && (*state & node_state::issued) != 0) {
      note_issued_predecessor(fresh_, from.issued_on);
    } else if (runs_ahead_) {
      edges_ += one_unissued;
    }
    from.state.store(*state, std::memory_order_release);
    return true;
  }

  [[nodiscard]] std::uint64_t start() const { return bias * one_unfinished + (runs_ahead_ ? bias : 0); }

  struct seen_task {
    node* block;
    std::uint64_t generation;
  };
  static constexpr std::size_t max_seen = 8;

  node& fresh_;
  node_cache& cache_;
  bool runs_ahead_;
  std::uint64_t edges_ = 0;
  std::size_t seen_count_ = 0;
  std::array<seen_task, max_seen> seen_;
};

/// Before the list grows, drops the readers that are done, so that it stays in proportion to those pending.
void add_reader(std::vector<task_ref>& readers, task_ref reader, bool is_observed) {
  if (readers.size() == readers.capacity()) [[unlikely]] {
    if (readers.size() >= (is_observed ? edge_observer::remembered_readers : 16))
      std::erase_if(readers, is_done);
    readers.reserve(std::max<std::size_t>(4, 2 * readers.size()));
  }
  readers.push_back(reader);
}

/// The first resource on which the rule does not allow the node, whose resources are locked.
resource* find_refusal(node& fresh, link_rule& rule) {
  for (const node_access access : fresh.accesses()) {
    if (!takes_lock(access)) continue;
    resource& target = access.target();
    std::vector<task_ref> earlier = access.writes() ? target.readers : std::vector<task_ref>();
    earlier.push_back(target.writer);
    std::erase(earlier, rule.skipped);
    if (!rule.allows(target, earlier)) return &target;
  }
  return nullptr;
}

}  // namespace

link_result link(node& fresh, node_cache& cache, std::span<const task_ref> after, bool by_planner) noexcept
    try {
  const std::span<node_access> accesses = fresh.accesses();
  if (!lock_all(fresh) && !by_planner) [[unlikely]] {
    for (const node_access access : accesses) {
      if (access.is_loose() || !meets_obstacle(access)) continue;
      unlock_all(accesses);
      return {.obstacle = &access.target()};
    }
  }

  const task_ref self = ref_to(fresh);
  linker edges(fresh, cache);
  if (cache.rule != nullptr && cache.rule->subject == &fresh) [[unlikely]] {
    if (resource* refusal = by_planner ? nullptr : find_refusal(fresh, *cache.rule)) {
      unlock_all(accesses);
      return {.obstacle = refusal, .refused = true};
    }
    edges.skip(cache.rule->skipped);
  }
  const bool is_observed = cache.observer != nullptr;
  for (const node_access access : accesses) {
    if (!takes_lock(access)) continue;
    resource& target = access.target();
    if (access.writes() && !access.commutes()) {
      // Readers come after the writer, so following them is following it.
      if (target.readers.empty()) edges.follow(target.writer);
      for (const task_ref reader : target.readers) edges.follow(reader);
      target.readers.clear();
      target.writer = self;
      target.has_value = true;
    } else {
      if (!edges.follow(target.writer) && !is_observed && is_done(target.writer)) target.writer = {};
      add_reader(target.readers, self, is_observed);
    }
    unlock(target);
  }
  for (const task_ref earlier : after) edges.follow(earlier);
  return {.hold = edges.hold()};
} catch (const std::bad_alloc&) {
  out_of_memory();
}

std::uint64_t block_behind(node& held, std::span<const task_ref> after, node_cache& cache) noexcept try {
  linker edges(held, cache);
  for (const task_ref earlier : after) edges.follow(earlier);
  return edges.hold();
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void set_planned(resource& target, bool planned) {
  const resource_guard held(target);
  target.planned = planned;
}

bool is_planned(resource& target) {
  const resource_guard held(target);
  return target.planned;
}

bool plainly_has_value(resource& target) {
  const resource_guard held(target);
  return !target.planned && target.has_value;
}

bool plainly_forget_value(resource& target) {
  const resource_guard held(target);
  if (target.planned) return false;
  target.has_value = false;
  return true;
}

void while_locked(resource& target, const std::function<void()>& function) {
  const resource_guard held(target);
  function();
}

std::vector<task_ref> current_group(resource& target) {
  const resource_guard held(target);
  std::vector<task_ref> group = target.readers;
  group.push_back(target.writer);
  return group;
}

bool is_released(task_ref task) { return is_done_or(task, node_state::released); }

bool has_started(task_ref task) { return is_done_or(task, node_state::released | node_state::issued); }

bool is_launched(const node& blocked) { return blocked.blockers.load() < bias / 2 * one_unfinished; }

void watch(task_ref task) {
  if (task.block != nullptr) set_flag(task, node_state::watched, node_state::watched);
}

edge_range current_edges(node& held) {
  const std::uint64_t state = lock_edges(held);
  const edge_range edges(held);
  held.state.store(state, std::memory_order_release);
  return edges;
}

edge_range mark_issued(node& held, memory_id device) {
  const std::uint64_t state = lock_edges(held);
  held.issued_on = device;
  const edge_range edges(held);
  held.state.store(state | node_state::issued, std::memory_order_release);
  return edges;
}

void note_issued_predecessor(node& successor, memory_id device) {
  // Relaxed: the caller's change to the successor's blockers publishes it.
  memory_id found = memory_id::host;
  if (!successor.predecessors_on.compare_exchange_strong(found, device, std::memory_order_relaxed) &&
      found != device) {
    successor.predecessors_on.store(several_devices, std::memory_order_relaxed);
  }
}

}  // namespace sidus::detail
