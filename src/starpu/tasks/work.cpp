#include "starpu/tasks/work.hpp"

#include <algorithm>
#include <cstdlib>

#include "starpu/tasks/job.hpp"

namespace sidus::detail::capi {

void* allocate_values(std::size_t bytes) {
  void* block = std::malloc(bytes);
  if (block == nullptr) refuse("starpu_task_insert", "there is no memory for a task's values");
  return block;
}

starpu_task& task_of(work& closure) {
  if (closure.task != nullptr) return *closure.task;
  node& self = *closure.self;
  if (closure.carries_values()) closure.move_values_to(allocate_values(closure.argument_bytes));
  starpu_task& task = *starpu_task_create();
  describe_light_task(closure, task);
  task.cl_arg_free = self.has_epilogue || self.type->closure_bytes != sizeof(work) ? 1 : 0;
  task.status = STARPU_TASK_BLOCKED;
  task.sidus_private = &self;
  self.has_epilogue = true;
  return *(closure.task = &task);
}

void describe_light_task(const work& closure, starpu_task& blank) {
  node& self = *closure.self;
  blank.cl = closure.codelet;
  blank.cl_arg = closure.argument;
  blank.cl_arg_size = closure.argument_bytes;
  blank.name = closure.name;
  if (self.where.line() != 0) {
    blank.file = self.where.file_name();
    blank.line = static_cast<int>(self.where.line());
  }
  blank.flops = closure.flops;
  blank.priority = self.priority;
  blank.sched_ctx = 0;
  for (const node_access access : self.accesses()) {
    const auto first =
        std::ranges::find(self.accesses(), &access.target(), [](node_access each) { return &each.target(); });
    handle_state& handle = state_of(data_of(access));
    blank.handles[blank.nbuffers] = &handle;
    blank.interfaces[blank.nbuffers] = handle.descriptor(static_cast<unsigned>(self.place));
    blank.modes[blank.nbuffers++] = static_cast<starpu_data_access_mode>(
        (first->reads() ? STARPU_R : 0) | (first->writes() ? STARPU_W : 0) |
        (first->commutes() ? STARPU_COMMUTE : 0));
  }
}

void name_scratch_copies(node& c_task, starpu_data_handle_t* handles) {
  for (std::size_t index = 0; const node_access access : c_task.accesses()) {
    if (access.is_scratch()) handles[index] = &state_of(data_of(access));
    ++index;
  }
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

starpu_task* starpu_task_get_current() {
  if (calling.task == nullptr && calling.closure != nullptr) calling.task = &task_of(*calling.closure);
  if (calling.closure != nullptr && !calling.closure->self->gated) calling.task->status = STARPU_TASK_RUNNING;
  return calling.task;
}

int starpu_task_get_current_data_node(unsigned buffer) {
  if (calling.task == nullptr && calling.closure == nullptr) return -1;
  if (calling.task != nullptr && calling.task->starpu_private != nullptr) {
    for (const auto& [index, held] : job_of(*calling.task).on_host) {
      if (index == buffer) return STARPU_MAIN_RAM;
    }
  }
  return static_cast<int>(starpu_worker_get_local_memory_node());
}
