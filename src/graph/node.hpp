#pragma once

// A node of the task graph: a task, a host access, a send, a receive or the end of a handle.
//
// A node is one pooled block: this header, its accesses, its closure, then its name. Blocks are reused but
// never unmapped while the runtime lives, and each use has its own generation. So a (block, generation) pair
// can always be asked whether it is done, and nothing counts references to a task.
//
// One thread at a time *holds* a node, and takes it through these stages. Its type, and so its `node_kind`,
// never changes on the way.
//
//   built     The submitter has filled the block in (exec/node_builder.hpp).
//   linked    Its edges are in, and the submitter keeps it blocked (ordering.hpp).
//   blocked   It is launched, and nobody holds it. Whoever takes away its last blocker gets it.
//   ready     Its gate, admission and the exclusion of commuters may each keep it a while. Then a task
//             goes to the scheduler, and any other node starts at once (exec/executor.hpp).
//   running   Its body or its operation is under way. On a device it is *issued*, and may be so while
//             it is still blocked.
//   executed  Its work is over. Its subtasks and its gate may keep it a while.
//   released  Its successors are unblocked, and its callback runs.
//   done      Its generation has changed, and the block is free.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <source_location>
#include <span>
#include <string_view>

#include <sidus/detail/submission.hpp>
#include <sidus/settings.hpp>

#include "base/sync.hpp"

namespace sidus::detail {

struct resource;
struct cost_model;

/// A memory, and with it the processors that work in it. Devices count from 1.
enum class memory_id : std::uint8_t { host = 0 };

[[nodiscard]] constexpr std::uint8_t bit(processor kind) {
  return static_cast<std::uint8_t>(1U << static_cast<unsigned>(kind));
}

/// A loose access takes no place in the handle's order: another node holds the turn for it.
inline constexpr std::uint8_t loose_bit = 32;
[[nodiscard]] constexpr mode loosened(mode how) {
  return static_cast<mode>(static_cast<std::uint8_t>(how) | loose_bit);
}
[[nodiscard]] constexpr bool is_unordered(mode how) {
  return how == mode::scratch || (static_cast<std::uint8_t>(how) & loose_bit) != 0;
}

/// A resource and a mode, in one word.
class node_access {
 public:
  node_access(resource* target, mode how)
      : word_(reinterpret_cast<std::uintptr_t>(target) | static_cast<std::uintptr_t>(how)) {}

  [[nodiscard]] resource& target() const { return *reinterpret_cast<resource*>(word_ & ~mode_bits); }
  [[nodiscard]] bool reads() const { return (word_ & static_cast<std::uintptr_t>(mode::read)) != 0; }
  [[nodiscard]] bool writes() const { return (word_ & static_cast<std::uintptr_t>(mode::write)) != 0; }
  /// Ordered as a reader, and kept apart from other writers by `exclusion`.
  [[nodiscard]] bool commutes() const { return (word_ & commute_bit) != 0; }
  /// It names a reduction's token, or once that is bound, a private copy that it reads and writes.
  [[nodiscard]] bool reduces() const { return (word_ & static_cast<std::uintptr_t>(mode::reduce)) != 0; }
  /// The handle ends with the node.
  [[nodiscard]] bool is_scratch() const { return how() == mode::scratch; }
  [[nodiscard]] bool is_loose() const { return (word_ & loose_bit) != 0; }
  [[nodiscard]] mode how() const { return static_cast<mode>(word_ & mode_bits); }
  /// A repeat of a handle has no mode: its first mention has the strongest.
  [[nodiscard]] bool repeats() const { return (word_ & mode_bits) == 0; }
  bool operator==(const node_access&) const = default;
  void absorb(node_access& repeat) {
    word_ |= repeat.word_ & mode_bits;
    repeat.word_ &= ~mode_bits;
  }

 private:
  static constexpr std::uintptr_t mode_bits = cache_line - 1, commute_bit = 4;
  std::uintptr_t word_;
};

/// A successor, and whether it may run ahead. Knowing that spares a read of its line before the decrement.
class edge {
 public:
  edge() = default;
  edge(node& successor, bool runs_ahead)
      : word_(reinterpret_cast<std::uintptr_t>(&successor) | (runs_ahead ? 1U : 0U)) {}

  [[nodiscard]] node& successor() const { return *reinterpret_cast<node*>(word_ & ~std::uintptr_t{1}); }
  [[nodiscard]] bool runs_ahead() const { return (word_ & 1U) != 0; }

 private:
  std::uintptr_t word_ = 0;
};

/// Successors that do not fit in the node. The blocks form a ring, which the node holds by its last.
struct edge_block {
  static constexpr std::uint32_t capacity = 15;
  edge_block* next;
  edge edges[capacity];
};

struct node {
  static constexpr std::uint32_t inline_edges = 4;
  static constexpr std::uint32_t most_accesses = (1U << 29) - 1;
  static constexpr std::uint8_t most_depth = 31;
  /// The first thread of the process to submit. Its tasks are the smaller for not naming it.
  static constexpr std::uint32_t usual_submitter = 1;

  // The first line is shared with neighbours in the graph. ordering.hpp has the protocol.
  std::atomic<std::uint64_t> state{0};
  std::atomic<std::uint64_t> blockers{0};
  std::uint32_t edge_count = 0;
  memory_id issued_on{};
  std::atomic<memory_id> predecessors_on{};
  std::uint8_t size_class = 0;
  // This byte belongs to the holder, and its flags are false in a free block.
  /// Whether `thread_registry::ready_nodes` counts it.
  bool counted_ready : 1 = false;
  /// It is known to `admission`, since it waits for memory or frees some.
  bool needs_admission : 1 = false;
  /// It is a subtask, or has some.
  bool nests : 1 = false;
  /// 0 if the program submitted it, and otherwise one more than the task whose body or callback did. It
  /// returns to 1 after `most_depth`, and whenever the task finds the queues short.
  std::uint8_t depth : 5 = 0;
  edge edges[inline_edges];
  edge_block* last_block = nullptr;

  // The rest belongs to whichever thread holds the node.
  const task_type* type = nullptr;
  std::source_location where;
  node* next = nullptr;
  /// Set while the task is charged to a place's backlog.
  cost_model* model = nullptr;
  int priority = 0;
  float expected_ns = 0;
  // The bit-fields below never change once the node is linked, so any thread may read them.
  std::uint32_t access_count : 29 = 0;
  /// The number of its submitter follows its name, since that is not `usual_submitter`.
  bool names_submitter : 1 = false;
  /// A pointer to its team follows its name and submitter.
  bool has_team : 1 = false;
  /// It is not issued before its predecessors have finished.
  bool never_ahead : 1 = false;
  std::uint8_t name_length = 0;
  /// The kinds that have both a body and a worker. None for an operation, which has no body.
  std::uint8_t processors = 0;
  memory_id place{};
  /// Issued before its predecessors finished, or about to be.
  bool ahead : 1 = false;
  /// Its work is over; only its predecessors' bookkeeping may be left.
  bool executed : 1 = false;
  bool failed : 1 = false;
  bool timed : 1 = false;
  /// Waiting for everything does not wait for it.
  bool uncounted : 1 = false;
  /// Starting or finishing it takes more than a plain CPU task does.
  bool slow_path : 1 = false;
  /// Its type's `node_gate` is asked at each stage. Set it only together with `slow_path`.
  bool gated : 1 = false;
  /// Its type's `callback` and `destroy` are called when it ends.
  bool has_epilogue : 1 = false;

  /// Returns what `counted_ready` was.
  bool clear_counted_ready() {
    const bool was = counted_ready;
    counted_ready = false;
    return was;
  }
  [[nodiscard]] bool has_device_body() const { return processors > bit(processor::cpu); }
  [[nodiscard]] bool runs_ahead() const { return has_device_body() && !never_ahead; }
  /// Whether its body is the program's own, in either language.
  [[nodiscard]] bool is_users() const { return type->origin != node_origin::runtime; }
  /// Whether its epilogue may run a callback. A C task that is gated late calls its own from `destroy`.
  [[nodiscard]] bool calls_back() const {
    return type->callback != nullptr || (gated && type->origin == node_origin::c_program);
  }
  [[nodiscard]] bool is(node_kind kind) const { return type->kind == kind; }
  [[nodiscard]] bool is_plain() const { return processors == bit(processor::cpu) && !slow_path; }

  [[nodiscard]] static std::size_t closure_offset(std::size_t accesses, const task_type& type) {
    const std::size_t end = sizeof(node) + accesses * sizeof(node_access);
    return (end + type.closure_alignment - 1) & ~(type.closure_alignment - 1);
  }
  [[nodiscard]] std::span<node_access> accesses() {
    return {reinterpret_cast<node_access*>(this + 1), access_count};
  }
  [[nodiscard]] void* closure() {
    return reinterpret_cast<char*>(this) + closure_offset(access_count, *type);
  }
  [[nodiscard]] char* name_bytes() { return static_cast<char*>(closure()) + type->closure_bytes; }
  [[nodiscard]] std::string_view name() { return {name_bytes(), name_length}; }
  /// The thread that hears of its failure (submitter.hpp).
  [[nodiscard]] std::uint32_t submitter() {
    std::uint32_t found = usual_submitter;
    if (names_submitter) std::memcpy(&found, name_bytes() + name_length, sizeof found);
    return found;
  }
  [[nodiscard]] char* team_bytes() {
    return name_bytes() + name_length + (names_submitter ? sizeof(std::uint32_t) : 0);
  }
  /// The workers that may run it; null for all.
  [[nodiscard]] team* workers() {
    team* found = nullptr;
    if (has_team) std::memcpy(&found, team_bytes(), sizeof(void*));
    return found;
  }
  /// Stored after the team's pointer, in a task that is submitted with a device body.
  struct device_notes {
    /// Its place in the order of submission.
    std::uint64_t sequence = 0;
    /// A bit for each memory whose device has turned it away.
    std::uint32_t refused_by = 0;
    /// For each kind of device, a bit for each compute stream that it may use; 0 for all.
    std::array<std::uint16_t, processor_kinds - 1> streams{};

    [[nodiscard]] std::uint16_t streams_on(processor kind) const {
      return streams[static_cast<std::size_t>(kind) - 1];
    }
  };
  /// For a node that has a team already.
  void set_workers(team* changed) { std::memcpy(team_bytes(), &changed, sizeof(void*)); }
  [[nodiscard]] char* notes_bytes() { return team_bytes() + (has_team ? sizeof(void*) : 0); }
  [[nodiscard]] device_notes notes() {
    device_notes found;
    std::memcpy(&found, notes_bytes(), sizeof found);
    return found;
  }
  void set_notes(const device_notes& changed) { std::memcpy(notes_bytes(), &changed, sizeof changed); }
};

static_assert(offsetof(node, type) == cache_line);
static_assert(sizeof(node) <= 112, "a task with one access and a short name has to fit in two lines");

/// One use of a block.
struct task_ref {
  node* block = nullptr;
  std::uint64_t generation = 0;
  auto operator<=>(const task_ref&) const = default;
};

/// A first-in, first-out list through `node::next`.
class node_list {
 public:
  [[nodiscard]] bool empty() const { return first_ == nullptr; }
  [[nodiscard]] node& front() const { return *first_; }
  void push(node& item) {
    (first_ == nullptr ? first_ : last_->next) = &item;
    last_ = &item;
  }
  node* pop() {
    node* item = first_;
    if (item != nullptr) first_ = item == last_ ? nullptr : item->next;
    return item;
  }

 private:
  node* first_ = nullptr;
  node* last_ = nullptr;
};

}  // namespace sidus::detail
