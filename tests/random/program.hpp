#pragma once

// A random program as plain data, which one seed determines. Any subset of its steps is a program too: a step
// that would read what has no value is left out when its turn comes.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <sidus/settings.hpp>

#include "support/blend.hpp"

namespace sidus::test {

/// A root, which is a matrix, or a child of one.
struct piece {
  std::size_t root;
  /// Where it lies in the root.
  std::size_t top, left, rows, columns;
  /// Its root, then a cut and a child for each level.
  std::vector<std::size_t> path;

  [[nodiscard]] std::size_t size() const { return rows * columns; }
};

/// Its children are consecutive pieces, with rows counting fastest.
struct cut {
  std::size_t parent, down, across, first_child;
};

/// Root i is piece i.
struct root {
  bool borrowed;
  int owner;
  std::vector<cut> cuts;
};

enum class action : std::uint8_t {
  // Tasks that blend `a` and `b` into `out`.
  write,
  update,
  commute,
  reduce,
  reduce_in_order,
  update_through_scratch,
  /// The same with two tasks, and between them a new handle on `rank`.
  update_through_temporary,
  // The rest of the graph.
  fill,
  copy,
  discard,
  prefetch,
  wont_use,
  // Acquires, which are held until the next step that `needs_free_hands`.
  acquire_read,
  acquire_write,
  acquire_update,
  let_go,
  wait,
  // These name a root.
  cut_again,
  renew,
  migrate,
  // Only across ranks.
  broadcast,
  flush,
  /// Only in C++: up to `length` of the steps that follow are recorded, and replayed for `rounds`.
  loop,
};
inline constexpr std::size_t action_count = static_cast<std::size_t>(action::loop) + 1;

[[nodiscard]] constexpr bool is_blend(action what) { return what <= action::update_through_temporary; }
[[nodiscard]] constexpr bool is_reduction(action what) {
  return what == action::reduce || what == action::reduce_in_order;
}
[[nodiscard]] constexpr bool needs_free_hands(action what) {
  return what >= action::acquire_read && what <= action::renew;
}
[[nodiscard]] constexpr bool can_be_recorded(action what) {
  return (what <= action::wont_use && what != action::update_through_temporary) ||
         what == action::broadcast || what == action::flush;
}
/// As in `blend_job`.
[[nodiscard]] constexpr word keep_of(action what) {
  return what == action::write ? 0 : what == action::commute || is_reduction(what) ? 2 : 1;
}

enum class place : std::uint8_t { cpu, device, anywhere };
enum class fate : std::uint8_t { runs, throws, is_cancelled };

struct step {
  action what;
  std::size_t out;
  std::size_t a = 0, b = 0;
  word salt = 0;
  place where = place::cpu;
  int priority = 0;
  fate ending = fate::runs;
  bool after_previous = false;
  /// Whether a task runs on `rank`, wherever its data is. Moves always go there.
  bool pinned = false;
  int rank = 0;
  /// Whether its body takes its time, so that what comes before it runs ahead.
  bool is_slow = false;
  /// Whether its temporary lives until the next wait. Only its owner has room for that.
  bool keeps_temporary = false;
  /// Whether its task has batch bodies. On a device alone, it then has no others.
  bool has_batch_body = false;
  /// For a loop.
  std::size_t length = 0, rounds = 0;
};

// A step's salt also decides how a C++ program takes it, in ways that change no result.

/// 0 unless its task asks for a team.
[[nodiscard]] constexpr int cores_of(const step& task) {
  return task.salt % 11 == 3 ? 1 + static_cast<int>(task.salt / 11 % 4) : 0;
}
/// Whether its task waits for an event, which a later task sets. If the task is to throw, the event fails.
[[nodiscard]] constexpr bool awaits_event(const step& task) { return task.salt % 7 == 2; }
[[nodiscard]] constexpr bool is_submitted_in_pause(const step& task) { return task.salt % 29 == 5; }
/// How its CPU body hands the work on. The last three give the output to children, which a private copy
/// cannot be.
enum class nesting : std::uint8_t { none, loop, calls, futures, pieces, child };
[[nodiscard]] constexpr nesting nesting_of(const step& task) {
  const word choice = task.salt % 17;
  return choice > (is_reduction(task.what) ? 2 : 5) ? nesting::none : static_cast<nesting>(choice);
}
enum class acquiring : std::uint8_t { blocks, tries_first, calls_back };
[[nodiscard]] constexpr acquiring style_of(const step& acquire) {
  return static_cast<acquiring>(acquire.salt % 3);
}

/// What a seed does not decide.
struct program_kind {
  bool c_api = false;
  int ranks = 1;
  bool real_devices = false;
  /// Such a program is short, since it runs again for each point at which a fault can strike.
  bool faults = false;
};

struct program {
  unsigned seed;
  program_kind kind;
  settings wanted;
  // Of the simulated devices.
  int devices;
  bool direct, can_pin, connected;
  // The files that it writes.
  bool has_disk, is_traced, stores_models;
  /// Only in C.
  bool has_own_layout;
  /// If set, the host has no disk, and little more memory than running the steps one by one needs.
  std::optional<std::size_t> tight_budget;
  /// If set, only this rank has that budget. It also has a single worker, and is late now and then.
  std::optional<int> weak_rank;

  std::vector<root> roots;
  std::vector<piece> pieces;
  std::vector<step> steps;
};

[[nodiscard]] program draw_program(unsigned seed, const program_kind& kind);

/// The simulated device whose memory a C++ root's borrowed memory passes for, if any. That has no margin.
[[nodiscard]] std::optional<int> home_device_of(const program& whole, std::size_t root);

[[nodiscard]] std::string name_of(const program& whole, std::size_t piece_index);
[[nodiscard]] std::string describe(const program& whole, const step& one);
/// Its machine, and the roots that its steps use.
[[nodiscard]] std::string describe_setting(const program& whole);

/// What `fill` and an acquire put at a position.
[[nodiscard]] constexpr word filler(word salt, std::size_t position) {
  return (salt + static_cast<word>(position)) * 2654435761U;
}

}  // namespace sidus::test
