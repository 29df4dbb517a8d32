#pragma once

// A C task as a node of the graph, and the call of its kernel.
//
// There are three weights. A light task comes from an insertion and has no `starpu_task` unless its kernel
// asks for one. A plain task has one, which ends with it. A gated task also has a `job`.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/small_vector.hpp"
#include "starpu/core/codelet_calls.hpp"
#include "starpu/core/workers.hpp"
#include "starpu/tasks/job.hpp"

namespace sidus::detail::capi {

/// The closure of all three, so that a running task can become a heavier one. The fields after `task` are a
/// light task's.
struct work {
  node* self = nullptr;
  starpu_task* task = nullptr;
  starpu_codelet* codelet = nullptr;
  void* argument = nullptr;
  std::size_t argument_bytes = 0;
  const char* name = nullptr;
  double flops = 0;
};

/// The second frees its argument.
extern const operation_type light_type, light_owning_type;
/// A light task with up to this many bytes of packed values carries them in its node, after the closure. The
/// closure that is submitted has the `arguments` for its argument. The kernel gets a copy from malloc, since
/// a program may take its task's `cl_arg` over. A CPU worker uses one block for all its kernels, but what a
/// device's kernel has queued may read the copy until the task ends.
inline constexpr std::size_t most_carried_bytes = 512;
[[nodiscard]] const operation_type& light_carrying_type(std::size_t bytes, bool may_use_device);
extern const operation_type plain_type, plain_calling_type;
/// The second has no kernel.
extern const operation_type gated_type, gated_empty_type;

/// Room for one item for each buffer, which is on the stack unless there are many.
template <class Item>
using buffer_array = small_vector<Item, 2 * std::size_t{STARPU_NMAXBUFS}>;

/// Fills in what a program may ask of a light task. The result owns nothing.
void describe_light_task(const work& closure, starpu_task& blank);

/// A scratch handle may end before the tasks that name it. This puts the node's own copies in their place.
void name_scratch_copies(node& c_task, starpu_data_handle_t* handles);

[[nodiscard]] bool is_c_task(const node& any);
/// Makes a light task plain. The caller runs its kernel, or keeps it blocked.
[[nodiscard]] starpu_task& task_of(node& c_task);
/// Gives a plain task a job, under `edges_lock`. The caller runs its kernel, or keeps it blocked.
void make_gated(node& c_task, bool is_running);

}  // namespace sidus::detail::capi
