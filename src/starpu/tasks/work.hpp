#pragma once

// The closure of a C task's node.
//
// There are three weights of task. A light one comes from an insertion, and has no `starpu_task` unless
// somebody asks for it. A plain one has a `starpu_task`, which ends with it. A gated one also has a `job`. A
// task can become heavier while it is blocked or running. Its node keeps its type then: the closure tells
// light from plain, and `node::gated` plain from gated.

#include <cstddef>
#include <cstring>

#include "base/small_vector.hpp"
#include "starpu/core/workers.hpp"

namespace sidus::detail::capi {

/// The fields after `task` are a light task's. That owns its argument if its node `has_epilogue`.
struct work {
  node* self = nullptr;
  starpu_task* task = nullptr;
  starpu_codelet* codelet = nullptr;
  void* argument = nullptr;
  std::size_t argument_bytes = 0;
  const char* name = nullptr;
  double flops = 0;

  /// Whether the argument is in the node, after this closure.
  [[nodiscard]] bool carries_values() const { return argument == this + 1; }
  /// Copies those values to a block from malloc, which becomes the argument.
  void move_values_to(void* block) { argument = std::memcpy(block, argument, argument_bytes); }
};

/// A light task with up to this many bytes of packed values carries them. The kernel gets a copy from malloc,
/// since a program may take its task's `cl_arg` over. A CPU worker uses one block for all its kernels, but
/// what a device's kernel has queued may read the copy until the task ends.
inline constexpr std::size_t most_carried_bytes = 512;
/// From malloc.
[[nodiscard]] void* allocate_values(std::size_t bytes);

/// Room for one item for each buffer, which is on the stack unless there are many.
template <class Item>
using buffer_array = small_vector<Item, 2 * std::size_t{STARPU_NMAXBUFS}>;

/// Fills in what a program may ask of a light task. The result owns nothing.
void describe_light_task(const work& closure, starpu_task& blank);
/// Makes a light task plain. The caller runs its kernel, or keeps it blocked.
[[nodiscard]] starpu_task& task_of(work& closure);

/// A scratch handle may end before the tasks that name it. This puts the node's own copies in their place.
void name_scratch_copies(node& c_task, starpu_data_handle_t* handles);

}  // namespace sidus::detail::capi
