#pragma once

// A task with its types erased: what the templates hand to the compiled engine.

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>

#include <sidus/detail/export.hpp>
#include <sidus/label.hpp>
#include <sidus/settings.hpp>
#include <sidus/view.hpp>

namespace sidus {
class task;
}

namespace sidus::detail {

class data;
class engine;
struct batch_type;
struct node;
struct reduction_rule;
struct team;
template <bool Distributed, class Derived>
class submitter;

inline constexpr std::size_t processor_kinds = 3;

/// The low two bits say whether the body needs the old value, and whether it leaves a new one.
enum class mode : std::uint8_t {
  read = 1,
  write = 2,
  read_write = 3,
  commute = 4 | 3,
  reduce = 8,
  scratch = 16 | 2
};

/// What an argument of `submit` is. The bodies come first, in the order of `processor`, and then the
/// batch bodies in that order.
enum class part : std::uint8_t {
  cpu_body,
  access = 2 * processor_kinds,
  callback,
  priority,
  arguments,
  workers,
  after,
  rank
};

constexpr part body_on(processor kind) { return static_cast<part>(kind); }
constexpr bool is_body(part role) { return role < part::access; }

/// `queue` is the driver's queue object, or null on a CPU. There is one binding for each use.
using body_function = void (*)(void* closure, void* queue, const binding* const* bindings);

/// What a device must know about a C program's kernel before it calls it.
struct kernel_traits {
  /// It may use its data outside the stream that it is given, so all earlier work on that data must be over.
  bool needs_ready_data = false;
  /// It is enough that every stream of the device waits for that work.
  bool accepts_fence = false;
  /// It returns only when its work is over.
  bool blocks = false;
  /// It may change descriptors that other tasks share, so no other kernel may be called meanwhile.
  bool exclusive = false;
};

/// What a node of the task graph does when its turn comes.
enum class node_kind : std::uint8_t {
  /// Runs one of its bodies on a worker.
  task,
  /// A task that adds up a reduction's copies. The program never asked for it, so skipping it is not news.
  fold,
  /// Moves data early. It goes straight to its place, may be dropped, and cannot fail.
  hint,
  /// Starts, on any thread, with its values on the host: a host access, or a switch between views.
  operation,
  /// Only takes a place in the order, and leaves its handles' values where they are.
  event,
  /// Ends or discards the value that it writes, and so needs no buffer.
  release,
  /// A send or a receive.
  transfer,
};

/// Whose code a node runs.
enum class node_origin : std::uint8_t {
  cpp_program,
  /// A C program has no way to hear of a failure, so one ends the process.
  c_program,
  runtime,
};

/// Everything that tasks from one call site share. Any function may be null.
struct task_type {
  body_function bodies[processor_kinds] = {};
  void (*callback)(void* closure, const std::exception_ptr& failure) = nullptr;
  void (*move)(void* to, void* from) = nullptr;
  void (*destroy)(void* closure) noexcept = nullptr;
  std::size_t closure_bytes = 0;
  std::size_t closure_alignment = 1;
  node_kind kind = node_kind::task;
  node_origin origin = node_origin::cpp_program;
  /// For an internal type: its nodes are gated from the start.
  bool gated = false;
  /// It comes from `spawn`: in a body it is a child, and its failure is first the future's to report.
  bool has_future = false;
  /// Whether what its device bodies enqueue may be repeated in their place. It may not if a language's
  /// libraries reuse their temporaries.
  bool may_capture = true;
  /// Set for a C program's task, and for a step that calls such a program's kernel.
  kernel_traits (*traits)(void* closure, processor kind) = nullptr;
  /// The bodies for many tasks at once. A kind that has only this one runs a lone task as a batch of one.
  const batch_type* batches[processor_kinds] = {};

  [[nodiscard]] constexpr bool has_body(std::size_t index) const {
    return bodies[index] != nullptr || batches[index] != nullptr;
  }
  /// Whether it is an `operation_type`. Its device bodies then get the driver's stream, and its CPU body can
  /// do without a worker.
  [[nodiscard]] constexpr bool is_internal() const { return origin != node_origin::cpp_program; }
};

struct scratch_shape {
  std::size_t element_bytes = 0;
  std::size_t rank = 0;
  std::size_t extents[max_rank] = {};
};

struct use {
  /// For scratch: null, or a handle whose shape it takes.
  data* target = nullptr;
  mode how = mode::read;
  /// The `reduction_rule` of a reduce, or the `scratch_shape` of a scratch that has no target.
  const void* details = nullptr;
};

/// The workers that a task may run on: a group, one worker, or one worker of a group.
struct worker_choice {
  team* group = nullptr;
  bool pinned = false;
  processor kind{};
  /// How many CPU workers it asks for, or 0 if it does not say.
  std::uint16_t cores = 0;
  int index = 0;
};

/// Which rank of a cluster runs a task.
struct rank_choice {
  enum class rule : std::uint8_t { written, named, owner, traffic };
  rule by = rule::written;
  int rank = 0;
  data* owned = nullptr;
};

struct submission {
  label name;
  const task_type* type;
  /// Moved from.
  void* closure;
  std::span<const use> uses;
  int priority;
  worker_choice workers{};
  const task* after = nullptr;
  std::size_t after_count = 0;
  const rank_choice* executor = nullptr;
};

}  // namespace sidus::detail
