// Creating and destroying tasks.

#include "starpu/tasks/tasks.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "starpu/core/codelet_calls.hpp"
#include "starpu/tasks/job.hpp"

namespace sidus::detail::capi {
namespace {

/// One thread creates tasks and another destroys them, so their blocks go round in batches.
struct task_batch {
  std::size_t count = 0;
  std::array<starpu_task*, 62> blocks;
  task_batch* next = nullptr;
};

struct task_depot {
  static constexpr std::size_t limit = 256;

  spin_lock lock;
  task_batch* full = nullptr;
  task_batch* empty = nullptr;
  std::size_t full_count = 0;
};
alignas(cache_line) constinit task_depot depot;

void free_blocks(task_batch& batch) {
  while (batch.count != 0) std::free(batch.blocks[--batch.count]);
}

constinit thread_local task_batch* own_batch = nullptr;

[[gnu::noinline]] task_batch& first_batch() {
  struct at_thread_end {
    ~at_thread_end() {
      if (own_batch != nullptr) free_blocks(*own_batch);
      delete std::exchange(own_batch, nullptr);
    }
  };
  thread_local const at_thread_end cleaner;
  return *(own_batch = new task_batch);
}

void give_task_block(starpu_task* block) {
  task_batch* batch = own_batch != nullptr ? own_batch : &first_batch();
  if (batch->count == batch->blocks.size()) {
    std::unique_lock held(depot.lock);
    if (depot.full_count == task_depot::limit) {
      held.unlock();
      free_blocks(*batch);
    } else {
      ++depot.full_count;
      batch->next = std::exchange(depot.full, batch);
      batch = depot.empty != nullptr ? std::exchange(depot.empty, depot.empty->next) : nullptr;
      held.unlock();
      own_batch = batch = batch != nullptr ? batch : new task_batch;
    }
  }
  batch->blocks[batch->count++] = block;
}

void free_belongings(starpu_task& task) {
  const auto free_if = [](unsigned flag, void* block) {
    if (flag != 0) std::free(block);
  };
  free_if(task.cl_arg_free, task.cl_arg);
  free_if(task.callback_arg_free, task.callback_arg);
  free_if(task.epilogue_callback_arg_free, task.epilogue_callback_arg);
  free_if(task.prologue_callback_arg_free, task.prologue_callback_arg);
  free_if(task.prologue_callback_pop_arg_free, task.prologue_callback_pop_arg);
}

void clean_task(starpu_task& task) {
  if (task.starpu_private != nullptr) forget_job(job_of(task));
  if (task.bundle != nullptr) (void)starpu_task_bundle_remove(task.bundle, &task);
  if (task.dyn_interfaces != nullptr) {
    void** const many = std::exchange(task.dyn_interfaces, nullptr);
    if (many != task.interfaces) std::free(many);
  }
  if (task.dyn_handles != nullptr) std::free(std::exchange(task.dyn_handles, nullptr));
  if (task.dyn_modes != nullptr) std::free(std::exchange(task.dyn_modes, nullptr));
  if (task.profiling_info != nullptr) std::free(std::exchange(task.profiling_info, nullptr));
}

template <class Item>
Item* copy_of_array(const Item* items, std::size_t count) {
  if (items == nullptr) return nullptr;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): handles are pointers.
  auto* copy = static_cast<Item*>(std::calloc(count + 1, sizeof(Item)));
  if (copy == nullptr) refuse("starpu_task_dup", "there is no memory");
  std::copy_n(items, count, copy);
  return copy;
}

constexpr starpu_task describe_blank_task() {
  starpu_task task{};
  task.where = -1;
  task.sequential_consistency = task.detach = 1;
  task.magic = 42;
  task.sched_ctx = STARPU_NMAX_SCHED_CTXS;
  task.predicted = task.predicted_transfer = task.predicted_start = std::numeric_limits<double>::quiet_NaN();
  return task;
}

constexpr starpu_codelet describe_nop() {
  starpu_codelet codelet{};
  codelet.cpu_funcs[0] = codelet.cuda_funcs[0] = codelet.opencl_funcs[0] = [](void**, void*) {};
  codelet.cuda_flags[0] = STARPU_CUDA_ASYNC;
  codelet.opencl_flags[0] = STARPU_OPENCL_ASYNC;
  codelet.name = "nop";
  return codelet;
}

}  // namespace

constinit const starpu_task blank_task = describe_blank_task();

starpu_task* take_task_block() {
  task_batch* batch = own_batch != nullptr ? own_batch : &first_batch();
  if (batch->count == 0) {
    const std::lock_guard held(depot.lock);
    if (depot.full != nullptr) {
      --depot.full_count;
      batch->next = std::exchange(depot.empty, batch);
      own_batch = batch = std::exchange(depot.full, depot.full->next);
    }
  }
  if (batch->count == 0) {
    void* fresh = std::malloc(sizeof(starpu_task));
    if (fresh == nullptr) refuse("starpu_task_create", "there is no memory");
    return static_cast<starpu_task*>(fresh);
  }
  constexpr std::size_t lookahead = 3;
  for (std::size_t line = 0; batch->count > lookahead && line < sizeof(starpu_task); line += cache_line)
    prefetch_for_write(reinterpret_cast<char*>(batch->blocks[batch->count - lookahead]) + line);
  return batch->blocks[--batch->count];
}

void free_task(starpu_task& task) {
  clean_task(task);
  free_belongings(task);
  give_task_block(&task);
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

constinit starpu_codelet starpu_codelet_nop = describe_nop();

void starpu_task_init(starpu_task* task) { *task = blank_task; }

void starpu_task_set_destroy(starpu_task* task) {
  if (task == nullptr) refuse(__func__, "the task is NULL");
  bool was_submitted = false;
  if (task->starpu_private != nullptr) {
    const std::unique_lock held = job_of(*task).lock();
    was_submitted = job_of(*task).was_submitted;
  }
  was_submitted ? starpu_task_destroy(task) : void(task->destroy = 1);
}

starpu_task* starpu_task_create() {
  starpu_task* task = take_task_block();
  *task = blank_task;
  task->destroy = 1;
  return task;
}

starpu_task* starpu_task_create_sync(starpu_data_handle_t handle, starpu_data_access_mode mode) {
  static constinit starpu_codelet only_orders = [] {
    starpu_codelet codelet = describe_nop();
    codelet.where = STARPU_NOWHERE;
    codelet.nbuffers = STARPU_VARIABLE_NBUFFERS;
    return codelet;
  }();
  starpu_task* task = starpu_task_create();
  task->cl = &only_orders;
  task->nbuffers = 1;
  task->handles[0] = handle;
  task->modes[0] = mode;
  return task;
}

starpu_task* starpu_task_dup(starpu_task* task) {
  if (task == nullptr) refuse(__func__, "the task is NULL");
  starpu_task& copy = *take_task_block() = *task;
  const std::size_t buffers = task->cl != nullptr ? STARPU_TASK_GET_NBUFFERS(task) : 0;
  copy.dyn_handles = copy_of_array(task->dyn_handles, buffers);
  copy.dyn_modes = copy_of_array(task->dyn_modes, buffers);
  copy.cl_arg_free = copy.callback_arg_free = copy.epilogue_callback_arg_free = 0;
  copy.prologue_callback_arg_free = copy.prologue_callback_pop_arg_free = 0;
  copy.status = STARPU_TASK_INIT;
  copy.profiling_info = nullptr;
  copy.dyn_interfaces = nullptr;
  copy.bundle = nullptr;
  copy.sidus_private = copy.starpu_private = copy.prev = copy.next = nullptr;
  if (running != nullptr) {
    for (task_observer* each : running->observers) each->duplicated(*task, copy);
  }
  return &copy;
}

void starpu_task_clean(starpu_task* task) {
  if (task == nullptr) refuse(__func__, "the task is NULL");
  // Whoever saw its tag may get here before its callback has ended.
  if (task->starpu_private != nullptr && job_of(*task).in_flight != 0) {
    require_may_block();
    wait_for_job(job_of(*task));
  }
  clean_task(*task);
  task->magic = 0;
}

void starpu_task_destroy(starpu_task* task) {
  if (task == nullptr) refuse(__func__, "the task is NULL");
  if (task->starpu_private != nullptr) {
    job& ending = job_of(*task);
    const std::unique_lock held = ending.lock();
    ending.doomed = ending.in_flight != 0;
    if (ending.doomed) return;
  }
  // A plain task that has been submitted ends by itself.
  if (task->status == STARPU_TASK_INIT || (task->starpu_private != nullptr && job_of(*task).was_submitted))
    free_task(*task);
}

unsigned long starpu_task_get_job_id(starpu_task* task) {
  if (task == nullptr) refuse(__func__, "the task is NULL");
  static std::atomic<unsigned long> last_id{0};
  job& named = job_of(*task);
  const std::unique_lock held = named.lock();
  if (named.id == 0) named.id = ++last_id;
  return named.id;
}

const char* starpu_task_get_model_name(starpu_task* task) {
  return task != nullptr && task->cl != nullptr && task->cl->model != nullptr ? task->cl->model->symbol
                                                                              : nullptr;
}

const char* starpu_task_get_name(starpu_task* task) {
  if (task == nullptr || task->name != nullptr) return task != nullptr ? task->name : nullptr;
  return task->cl != nullptr && task->cl->name != nullptr ? task->cl->name : starpu_task_get_model_name(task);
}

const char* starpu_task_status_get_as_string(starpu_task_status status) {
  constexpr const char* names[] = {"STARPU_TASK_INIT",
                                   "STARPU_TASK_BLOCKED",
                                   "STARPU_TASK_READY",
                                   "STARPU_TASK_RUNNING",
                                   "STARPU_TASK_FINISHED",
                                   "STARPU_TASK_BLOCKED_ON_TAG",
                                   "STARPU_TASK_BLOCKED_ON_TASK",
                                   "STARPU_TASK_BLOCKED_ON_DATA",
                                   "STARPU_TASK_STOPPED"};
  return status <= STARPU_TASK_STOPPED ? names[status] : "unknown";
}

void starpu_task_set_implementation(starpu_task* task, unsigned implementation) {
  if (implementation >= STARPU_MAXIMPLEMENTATIONS) refuse(__func__, "there is no such implementation");
  job_of(*task).implementation = static_cast<int>(job_of(*task).chosen = implementation);
}

unsigned starpu_task_get_implementation(starpu_task* task) {
  if (task->starpu_private != nullptr) return job_of(*task).chosen;
  const std::optional<sidus::worker> engine_worker = sidus::this_worker();
  return engine_worker && task->cl != nullptr
             ? first_kernel(*task->cl, engine_worker->kind) % STARPU_MAXIMPLEMENTATIONS
             : 0;
}

void starpu_iteration_push(unsigned long /*iteration*/) {}
void starpu_iteration_pop() {}
