#include "starpu/tasks/kernels.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include <fmt/format.h>

#include "exec/reduction_group.hpp"
#include "starpu/core/codelet_calls.hpp"
#include "starpu/layouts/multiformat.hpp"
#include "starpu/tasks/argument_list.hpp"
#include "starpu/tasks/codelets.hpp"
#include "starpu/tasks/job_flow.hpp"
#include "starpu/tasks/kernel_timing.hpp"
#include "starpu/tasks/overtaking.hpp"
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
constinit thread_local kernel_cache own_kernel_cache;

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
  bool has_started_any = false;
  for (const node_access access : self.accesses()) {
    data& copy = data_of(access);
    if (access.reduces() && !access.reads()) {
      copy.contributes_to->rule().start(line, copy, **bindings);
      has_started_any = true;
    }
    ++bindings;
  }
  // The kernel may read its copies in any stream.
  if (has_started_any && line != nullptr &&
      self.type->traits(self.closure(), current_worker->kind).needs_ready_data)
    line->drain();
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
    if (Weight == weight::light && closure.carries_values()) {
      has_cached_values = !self.has_epilogue;
      closure.move_values_to(has_cached_values ? take_cached_block()
                                               : allocate_values(closure.argument_bytes));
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

template <processor Kind>
void call_kernel_of_any_weight(work& closure, stream* line, const binding* const* bindings) {
  if (closure.task == nullptr) return call_kernel<weight::light, Kind>(closure, line, bindings);
  if (!closure.self->gated) return call_kernel<weight::plain, Kind>(closure, line, bindings);
  call_kernel<weight::gated, Kind>(closure, line, bindings);
}

void run_on_cpu(void* closure, void* /*queue*/, const binding* const* bindings) {
  work& task = *static_cast<work*>(closure);
  kernel_in_progress& shown = *filled_kernel_cache().shown;
  const job* const its_job = task.self->gated ? &job_of(*task.task) : nullptr;
  // A node with buffers on the host does not name them while it runs.
  if (its_job == nullptr || its_job->on_host.empty()) shown.task.store(task.self, std::memory_order_release);
  if (its_job != nullptr && its_job->turn) shown.turn.store(its_job->turn->holder, std::memory_order_release);
  call_kernel_of_any_weight<processor::cpu>(task, nullptr, bindings);
  if (its_job != nullptr) shown.turn.store(nullptr, std::memory_order_release);
  shown.task.store(nullptr, std::memory_order_release);
}

template <processor Kind>
void run_on_device(void* closure, void* queue, const binding* const* bindings) {
  const on_stream as_worker(static_cast<stream*>(queue));
  call_kernel_of_any_weight<Kind>(*static_cast<work*>(closure), static_cast<stream*>(queue), bindings);
}

/// For a task that was submitted with a callback or a job.
void call_back_work(void* closure, const std::exception_ptr& abandoned) {
  const work& over = *static_cast<work*>(closure);
  over.self->gated ? finish_job(job_of(*over.task), *over.self, !abandoned)
                   : finish_plain(*over.task, !abandoned);
}

/// For the others. Their kernels may have given them either.
void end_work(void* closure) noexcept {
  const work& over = *static_cast<work*>(closure);
  if (over.self == nullptr) return;  // It could not be linked.
  if (over.task == nullptr) {
    if (!over.carries_values()) std::free(over.argument);
  } else if (over.self->gated) {
    finish_job(job_of(*over.task), *over.self, !over.self->failed);
  } else {
    finish_plain(*over.task, over.task->callback_func != nullptr && !over.self->failed);
  }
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

constexpr operation_type describe_work(bool calls_back, bool is_gated) {
  operation_type type = describe_closure<work>();
  type.bodies[0] = &run_on_cpu;
  type.bodies[1] = &run_on_device<processor::cuda>;
  type.bodies[2] = &run_on_device<processor::opencl>;
  type.destroy = calls_back ? nullptr : &end_work;
  type.callback = calls_back ? &call_back_work : nullptr;
  type.origin = node_origin::c_program;
  type.traits = &traits_of_work;
  type.gated = is_gated;
  type.gate = &gate_of_jobs;
  return type;
}

constexpr operation_type describe_empty_work() {
  operation_type type = describe_work(true, true);
  type.bodies[0] = type.bodies[1] = type.bodies[2] = nullptr;
  type.kind = node_kind::event;
  type.start = &pass_through;
  return type;
}

void move_with_values(void* to, void* from) {
  work& moved = *::new (to) work(*static_cast<work*>(from));
  static_cast<const argument_list*>(std::exchange(moved.argument, &moved + 1))->pack_into(&moved + 1);
}

constexpr std::size_t carried_step = 32;
constexpr auto carrying_types = [] {
  std::array<operation_type, most_carried_bytes / carried_step + 1> all;
  for (std::size_t bytes = sizeof(work); operation_type & each : all) {
    each = describe_work(false, false);
    each.move = &move_with_values;
    each.closure_bytes = bytes;
    bytes += carried_step;
  }
  return all;
}();

}  // namespace

constinit const operation_type plain_type = describe_work(false, false);
constinit const operation_type plain_calling_type = describe_work(true, false);
constinit const operation_type gated_type = describe_work(true, true);
constinit const operation_type gated_empty_type = describe_empty_work();

const operation_type& carrying_type(std::size_t bytes) {
  return carrying_types[(bytes + carried_step - 1) / carried_step];
}

bool is_c_task(const node& any) {
  return any.type->origin == node_origin::c_program && operation_type_of(any).gate == &gate_of_jobs;
}

}  // namespace sidus::detail::capi
