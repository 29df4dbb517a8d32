#include "starpu/tasks/kernels.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include <fmt/format.h>

#include "exec/reduction_group.hpp"
#include "starpu/layouts/multiformat.hpp"
#include "starpu/tasks/codelets.hpp"
#include "starpu/tasks/insertion.hpp"
#include "starpu/tasks/job_flow.hpp"
#include "starpu/tasks/kernel_timing.hpp"
#include "starpu/tasks/overtaking.hpp"
#include "starpu/tasks/tasks.hpp"
#include "starpu/tasks/transactions.hpp"

namespace sidus::detail::capi {
namespace {

enum class weight : std::uint8_t { light, plain, gated };

/// What a CPU worker keeps from one kernel to the next.
struct kernel_cache {
  run_counts* runs = nullptr;
  kernel_in_progress* shown = nullptr;
  /// From malloc, with room for any carried values. A kernel that asks for its task keeps it.
  void* values = nullptr;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local kernel_cache own_kernel_cache;

bool carries_values(const work& closure) { return closure.argument == &closure + 1; }

void* allocate_values(std::size_t bytes) {
  void* block = std::malloc(bytes);
  if (block == nullptr) refuse("starpu_task_insert", "there is no memory for a task's values");
  return block;
}

[[gnu::noinline]] void* allocate_cached_block() {
  struct at_thread_end {
    ~at_thread_end() { std::free(std::exchange(own_kernel_cache.values, nullptr)); }
  };
  thread_local const at_thread_end cleaner;
  return allocate_values(most_carried_bytes);
}

void* take_cached_block() {
  void* const cached = std::exchange(own_kernel_cache.values, nullptr);
  return cached != nullptr ? cached : allocate_cached_block();
}

void move_values_to(void* block, work& closure) {
  closure.argument = std::memcpy(block, closure.argument, closure.argument_bytes);
}

kernel_cache& filled_kernel_cache() {
  if (own_kernel_cache.runs == nullptr) [[unlikely]] {
    own_kernel_cache.runs = &runs_on(starpu_worker_get_id());
    own_kernel_cache.shown = &kernel_on(starpu_worker_get_id());
  }
  return own_kernel_cache;
}

void show_interfaces(starpu_task& task, void* const* buffers, std::size_t count) {
  std::copy_n(buffers, count, STARPU_TASK_GET_INTERFACES(&task));
}

void start_reductions(node& self, stream* line, const binding* const* bindings) {
  for (const node_access access : self.accesses()) {
    data& copy = data_of(access);
    if (access.reduces() && !access.reads()) copy.contributes_to->rule().start(line, copy, **bindings);
    ++bindings;
  }
}

void run_job(job& running_job, processor kind, stream* line, void** buffers) {
  starpu_task& task = running_job.task;
  if (running_job.is_ahead) {
    for (task_observer* each : observers_of(running_job)) each->became_ready(running_job);
  }
  running_job.ran_on = starpu_worker_get_id();
  task.status = STARPU_TASK_RUNNING;
  for (const auto& [index, held] : running_job.on_host)
    buffers[index] = state_of(*held.target).bind(0, held.target->host);
  std::size_t count = running_job.self->access_count;
  if (running_job.transaction != nullptr) buffers[--count] = nullptr;
  show_interfaces(task, buffers, count);
  if (task.prologue_callback_pop_func != nullptr)
    task.prologue_callback_pop_func(task.prologue_callback_pop_arg);
  const std::optional<unsigned> index = implementation_for(task, static_cast<unsigned>(running_job.ran_on));
  if (!index)
    throw error(fmt::format("can_execute has changed its mind about worker {}", running_job.ran_on));
  running_job.chosen = *index;
  for (task_observer* each : observers_of(running_job)) each->before_kernel(running_job);
  if (running_job.transaction == nullptr || !running_job.transaction->is_cancelled) {
    count_run(runs_on(running_job.ran_on), *task.cl);
    kernel_timing timing(*task.cl, operation_of<work>(*running_job.self), *index);
    if (line != nullptr) {
      call_on_device(*task.cl, kind, *index, *line, buffers, task.cl_arg);
    } else if (running_job.call_instead) {
      running_job.call_instead(kernel_of(*task.cl, kind, *index), buffers);
    } else {
      kernel_of(*task.cl, kind, *index)(buffers, task.cl_arg);
    }
    timing.end();
  }
  for (task_observer* each : observers_of(running_job)) each->after_kernel(running_job);
}

template <weight Weight, processor Kind>
void call_kernel(work& closure, stream* line, const binding* const* bindings) {
  node& self = *closure.self;
  const unsigned memory = Kind == processor::cpu ? 0 : static_cast<unsigned>(self.place);
  // Kernels test the entries after their last buffer, to find optional ones.
  buffer_array<void*> buffers(self.access_count);
  std::fill_n(buffers.data(), STARPU_NMAXBUFS, nullptr);
  for (void** next = buffers.data(); const node_access access : self.accesses())
    *next = state_of(data_of(access)).bind(memory, *bindings[next - buffers.data()]), ++next;
  calling.task = closure.task;
  calling.closure = &closure;
  if constexpr (Kind != processor::cpu) {
    for (const node_access access : self.accesses()) {
      handle_state& state = state_of(data_of(access));
      if (state.ops->is_multiformat != 0) convert_for_device(state, memory, *line);
    }
  }
  if (self.slow_path) start_reductions(self, line, bindings);
  if constexpr (Weight == weight::gated) {
    job& running_job = job_of(*closure.task);
    const auto run = [&] { run_job(running_job, Kind, line, buffers.data()); };
    running_job.around_kernel ? running_job.around_kernel(run) : run();
  } else {
    const starpu_codelet& codelet = Weight == weight::light ? *closure.codelet : *closure.task->cl;
    bool has_cached_values = false;
    if (Weight == weight::light && carries_values(closure)) {
      has_cached_values = self.type->destroy == nullptr;
      move_values_to(has_cached_values ? take_cached_block() : allocate_values(closure.argument_bytes),
                     closure);
    }
    if (Weight == weight::plain && (Kind != processor::cpu || self.slow_path))
      show_interfaces(*closure.task, buffers.data(), self.access_count);
    void* argument = Weight == weight::light ? closure.argument : closure.task->cl_arg;
    const unsigned index = first_kernel(codelet, Kind);
    count_run(Kind == processor::cpu ? *own_kernel_cache.runs : runs_on(starpu_worker_get_id()), codelet);
    kernel_timing timing(codelet, closure, index);
    if constexpr (Kind == processor::cpu) {
      kernel_of(codelet, Kind, index)(buffers.data(), argument);
    } else {
      call_on_device(codelet, Kind, index, *line, buffers.data(), argument);
    }
    timing.end();
    if (has_cached_values && closure.task == nullptr) own_kernel_cache.values = argument;
  }
  if constexpr (Kind != processor::cpu) {
    for (const node_access access : self.accesses()) {
      if (access.writes()) state_of(data_of(access)).written_on(memory);
    }
  }
  calling.task = nullptr;
  calling.closure = nullptr;
}

template <weight Weight, processor Kind>
void run_work(void* closure, void* queue, const binding* const* bindings) {
  if constexpr (Kind == processor::cpu) {
    work& task = *static_cast<work*>(closure);
    kernel_in_progress& shown = *filled_kernel_cache().shown;
    // A node with buffers on the host does not name them while it runs.
    if (Weight != weight::gated || job_of(*task.task).on_host.empty())
      shown.task.store(task.self, std::memory_order_release);
    if (Weight == weight::gated) shown.turn.store(job_of(*task.task).turn, std::memory_order_release);
    call_kernel<Weight, Kind>(task, nullptr, bindings);
    if (Weight == weight::gated) shown.turn.store(nullptr, std::memory_order_release);
    shown.task.store(nullptr, std::memory_order_release);
  } else {
    const on_stream as_worker(static_cast<stream*>(queue));
    call_kernel<Weight, Kind>(*static_cast<work*>(closure), static_cast<stream*>(queue), bindings);
  }
}

void free_argument(void* closure) noexcept {
  const work& over = *static_cast<work*>(closure);
  if (!carries_values(over)) std::free(over.argument);
}

/// Its kernel may have given it a callback.
void end_plain(void* closure) noexcept {
  const work& over = *static_cast<work*>(closure);
  finish_plain(*over.task, over.task->callback_func != nullptr && !over.self->failed);
}

void call_back_plain(void* closure, const std::exception_ptr& abandoned) {
  finish_plain(*static_cast<work*>(closure)->task, !abandoned);
}

void call_back_gated(void* closure, const std::exception_ptr& abandoned) {
  finish_job(job_of(*static_cast<work*>(closure)->task), !abandoned);
}

kernel_traits traits_of_work(void* closure, processor kind) {
  const work& task = *static_cast<work*>(closure);
  kernel_traits traits = traits_of_codelet(task.task != nullptr ? *task.task->cl : *task.codelet, kind);
  traits.exclusive = std::ranges::any_of(task.self->accesses(), [](node_access each) {
    const data& target = data_of(each);
    return !target.is_array && is_c_handle(target) && state_of(target).ops->is_multiformat != 0;
  });
  return traits;
}

job& job_in(node& self) { return job_of(*operation_of<work>(self).task); }

struct job_gate final : node_gate {
  constexpr job_gate() : node_gate(true) {}
  bool admit(node& self) const override { return admit_job(job_in(self)); }
  bool admit_ahead(node& self, memory_id device) const override {
    return admit_job_ahead(job_in(self), device);
  }
  bool may_be_followed(node& self) const override { return may_follow_job(job_in(self)); }
  bool may_finish(node& self) const override { return may_finish_job(job_in(self)); }
};
constexpr job_gate gate_of_jobs;

/// What is written without a kernel has some value, as far as later readers go.
bool pass_through(node& self, const failure_ptr& /*failed_input*/) {
  engine& runtime = *running->runtime;
  for (const node_access access : self.accesses()) {
    if (access.writes() && data_of(access).status.load() == 0)
      guarded([&] { runtime.values().claim_host(data_of(access)); }, "starpu_task_submit");
  }
  return true;
}

template <weight Weight>
constexpr operation_type describe_work(void (*destroy)(void*) noexcept,
                                       void (*callback)(void*, const std::exception_ptr&)) {
  operation_type type = describe_closure<work>();
  type.bodies[0] = &run_work<Weight, processor::cpu>;
  type.bodies[1] = &run_work<Weight, processor::cuda>;
  type.bodies[2] = &run_work<Weight, processor::opencl>;
  type.destroy = destroy;
  type.callback = callback;
  type.origin = node_origin::c_program;
  type.traits = &traits_of_work;
  type.gated = Weight == weight::gated;
  type.gate = &gate_of_jobs;
  return type;
}

constexpr operation_type describe_empty_work() {
  operation_type type = describe_work<weight::gated>(nullptr, &call_back_gated);
  type.bodies[0] = type.bodies[1] = type.bodies[2] = nullptr;
  type.kind = node_kind::event;
  type.start = &pass_through;
  return type;
}

void move_with_values(void* to, void* from) {
  work& moved = *::new (to) work(*static_cast<work*>(from));
  static_cast<const arguments*>(std::exchange(moved.argument, &moved + 1))->pack_into(&moved + 1);
}

/// A node's layout depends on its closure's size, so a task that becomes heavier must keep that.
struct types_of_one_size {
  operation_type light, owning, plain, gated;
};
constexpr std::size_t carried_step = 32;
constexpr auto types_by_size = [] {
  std::array<types_of_one_size, most_carried_bytes / carried_step + 1> all;
  for (std::size_t bytes = sizeof(work); types_of_one_size & each : all) {
    each = {describe_work<weight::light>(nullptr, nullptr),
            describe_work<weight::light>(&free_argument, nullptr),
            describe_work<weight::plain>(&end_plain, nullptr),
            describe_work<weight::gated>(nullptr, &call_back_gated)};
    each.light.move = each.owning.move = &move_with_values;
    each.light.closure_bytes = each.owning.closure_bytes = each.plain.closure_bytes =
        each.gated.closure_bytes = bytes;
    bytes += carried_step;
  }
  return all;
}();

const types_of_one_size& types_for(const node& self) {
  return types_by_size[(self.type->closure_bytes - sizeof(work)) / carried_step];
}

/// Gives a light task its `starpu_task`.
starpu_task* make_plain(work& closure) {
  node& self = *closure.self;
  if (carries_values(closure)) move_values_to(allocate_values(closure.argument_bytes), closure);
  starpu_task& task = *starpu_task_create();
  describe_light_task(closure, task);
  task.cl_arg_free = self.type == &light_owning_type || self.type->closure_bytes != sizeof(work) ? 1 : 0;
  task.status = STARPU_TASK_BLOCKED;
  task.sidus_private = &self;
  self.type = &types_for(self).plain;
  self.has_epilogue = true;
  return closure.task = &task;
}

}  // namespace

constinit const operation_type light_type = describe_work<weight::light>(nullptr, nullptr);
constinit const operation_type light_owning_type = describe_work<weight::light>(&free_argument, nullptr);
constinit const operation_type plain_type = describe_work<weight::plain>(&end_plain, nullptr);
constinit const operation_type plain_calling_type = describe_work<weight::plain>(nullptr, &call_back_plain);
constinit const operation_type gated_type = describe_work<weight::gated>(nullptr, &call_back_gated);
constinit const operation_type gated_empty_type = describe_empty_work();

const operation_type& light_carrying_type(std::size_t bytes, bool may_use_device) {
  const types_of_one_size& types = types_by_size[(bytes + carried_step - 1) / carried_step];
  return may_use_device ? types.owning : types.light;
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

bool is_c_task(const node& any) {
  return any.type->origin == node_origin::c_program && operation_type_of(any).gate == &gate_of_jobs;
}

starpu_task& task_of(node& c_task) {
  work& closure = operation_of<work>(c_task);
  return closure.task != nullptr ? *closure.task : *make_plain(closure);
}

void make_gated(node& c_task, bool is_running) {
  if (c_task.gated) return;
  job& late = job_in(c_task);
  late.self = &c_task;
  late.is_late = late.was_submitted = late.has_kernel = true;
  late.where = static_cast<std::int32_t>(c_task.processors * STARPU_CPU);
  late.admitted = is_running;
  late.missing = is_running ? 0 : 1;
  late.in_flight = 1;
  c_task.type = &types_for(c_task).gated;
  c_task.slow_path = c_task.gated = c_task.has_epilogue = true;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

starpu_task* starpu_task_get_current() {
  if (calling.task == nullptr && calling.closure != nullptr) calling.task = make_plain(*calling.closure);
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
