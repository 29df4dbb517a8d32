#include "starpu/tasks/submission.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include <fmt/format.h>

#include "starpu/core/codelet_calls.hpp"
#include "starpu/core/combined_workers.hpp"
#include "starpu/core/configuration.hpp"
#include "starpu/tasks/codelets.hpp"
#include "starpu/tasks/edges.hpp"
#include "starpu/tasks/job_flow.hpp"
#include "starpu/tasks/kernels.hpp"
#include "starpu/tasks/labels.hpp"
#include "starpu/tasks/transactions.hpp"

namespace sidus::detail::capi {
namespace {

constexpr const char* submitting = "starpu_task_submit";

/// What a task waits for.
enum class task_order : std::uint8_t {
  usual,
  /// It takes no place in its handles' order.
  regenerated,
  /// Nothing: another task holds its handles for it.
  none,
};

int refuse_for_lack_of_worker(session& now, const starpu_task& task) {
  std::string reasons;
  const std::uint8_t wanted = kinds_of(*task.cl, task.where, 7);
  for (const processor kind : {processor::cpu, processor::cuda, processor::opencl}) {
    if ((wanted & bit(kind)) == 0) continue;
    reasons +=
        fmt::format("{}{}: {}", reasons.empty() ? "" : "; ", name_of(kind),
                    now.runtime->workers().count(kind) == 0
                        ? now.runtime->workers().lack_of(kind)
                        : "can_execute, the task's context or its choice of worker rules them all out");
  }
  const label name = label_of(task);
  remark(fmt::format(
      "no worker can run task \"{}\"{}: {}", name.text, describe_site(name.where),
      wanted != 0 ? reasons : "its codelet has no CPU, CUDA or OpenCL function that `where` allows"));
  return -ENODEV;
}

/// Submits a task that writes nothing to the handle, after which it counts as having a value. The task has a
/// kernel so that its buffer waits for memory like any other. Returns false if no worker can run it.
bool give_unspecified_value(starpu_data_handle_t handle) {
  static starpu_codelet writes_nothing = [] {
    starpu_codelet codelet{};
    codelet.cpu_funcs[0] = codelet.cuda_funcs[0] = codelet.opencl_funcs[0] = [](void**, void*) {};
    codelet.nbuffers = 1;
    codelet.modes[0] = STARPU_W;
    codelet.name = "first value";
    return codelet;
  }();
  // The caller is halfway through a submission, where it must not block.
  const scoped_flag no_waits(this_thread.inside_runtime);
  return starpu_task_insert(&writes_nothing, STARPU_W, handle, 0) == 0;
}

use use_of(starpu_data_handle_t handle, int how) {
  handle_state& state = checked(handle, submitting);
  const mode wanted = engine_mode(how, submitting);
  // To the engine a commuter also reads, so it needs a value.
  if ((how & STARPU_COMMUTE) != 0 && wanted == mode::write &&
      (has_value(state) || give_unspecified_value(handle)))
    return {state.target, mode::commute};
  if (wanted == mode::reduce && !state.reduction)
    refuse(submitting,
           fmt::format("\"{}\" is used as STARPU_REDUX; call starpu_data_set_reduction_methods first",
                       state.target->name));
  return {state.target, wanted, wanted == mode::reduce ? state.reduction.get() : nullptr};
}

bool is_loose(const use& access) {
  const handle_state& state = state_of(*access.target);
  return state.special.load(std::memory_order_relaxed) && !state.sequential;
}

/// Links a task whose handles are not special, and leaves it to the caller to launch.
inline linked_node link_as_it_is(session& now, const submission& wanted, std::uint8_t kinds,
                                 const node::device_notes& streams) {
  const linked_node linked = now.runtime->submissions().link(wanted, kinds);
  operation_of<work>(linked.self).self = &linked.self;
  set_streams(linked.self, streams);
  return linked;
}

/// The same for any handles.
linked_node link_work(session& now, const submission& wanted, std::uint8_t kinds,
                      const node::device_notes& streams) {
  bool special = false;
  for (const use& each : wanted.uses) {
    handle_state& state = state_of(*each.target);
    if (!state.special.load(std::memory_order_relaxed) || is_unordered(each.how)) continue;
    special = true;
    (void)prepare(&state, each.how, submitting);
  }
  const linked_node linked = link_as_it_is(now, wanted, kinds, streams);
  for (const use& each : special ? wanted.uses : std::span<const use>()) {
    if (each.how >= mode::write && each.how <= mode::commute) write_through(state_of(*each.target));
  }
  return linked;
}

bool is_simple(const session& now, const starpu_codelet& codelet) {
  return codelet.can_execute == nullptr && codelet.type == STARPU_SEQ && codelet.specific_nodes == 0 &&
         now.reasons_to_observe.load(std::memory_order_relaxed) == 0;
}

bool needs_no_job(const session& now, const starpu_task& task) {
  return task.starpu_private == nullptr && task.cl != nullptr && is_simple(now, *task.cl) && task.detach &&
         task.cl->callback_func == nullptr && task.destroy && task.sequential_consistency && !task.use_tag &&
         !task.synchronous && !task.regenerate && task.handles_sequential_consistency == nullptr &&
         task.epilogue_callback_func == nullptr && task.prologue_callback_func == nullptr &&
         task.prologue_callback_pop_func == nullptr && task.workerorder == 0 && task.workerids == nullptr &&
         task.transaction == nullptr && task.profiling_info == nullptr &&
         (task.sched_ctx == 0 || task.sched_ctx == STARPU_NMAX_SCHED_CTXS);
}

worker_set workers_for(session& now, starpu_task& task) {
  worker_set able;
  const std::uint8_t kinds = kinds_of(*task.cl, task.where, now.runtime->workers().kinds());
  for (std::size_t kind = 0; kind != processor_kinds; ++kind) {
    if ((kinds >> kind & 1U) != 0) able |= now.of_kind[kind];
  }
  if (task.execute_on_a_specific_worker) able &= workers_named_by(task);
  for (unsigned id = 0;
       (task.workerids != nullptr || task.cl->can_execute != nullptr) && id != now.workers.size(); ++id) {
    const bool is_listed = task.workerids == nullptr ||
                           (id / 32 < task.workerids_len && (task.workerids[id / 32] >> id % 32 & 1U) != 0);
    if (able[id] && (!is_listed || !implementation_for(task, id))) able.reset(id);
  }
  return able;
}

/// Returns false if the task needs a job after all.
bool submit_plain(session& now, starpu_task& task, std::span<const use> uses) {
  std::uint8_t kinds = kinds_of(*task.cl, task.where, now.runtime->workers().kinds());
  worker_choice chosen{nullptr, now.all_streams()};
  if (task.execute_on_a_specific_worker) {
    if (task.workerid >= now.workers.size()) return false;
    kinds &= bit(now.workers[task.workerid].engine_worker.kind);
    chosen = worker_choice_of(now, worker_set().set(task.workerid));
  }
  if (kinds == 0 || std::ranges::any_of(uses, is_loose)) return false;
  work closure{.task = &task};
  const bool calls_back = task.callback_func != nullptr;
  task.status = STARPU_TASK_BLOCKED;
  task.sched_ctx = 0;
  const linked_node linked = link_work(now,
                                       {label_of(task),
                                        calls_back ? &plain_calling_type : &plain_type,
                                        &closure,
                                        uses,
                                        task.priority,
                                        {.group = chosen.members}},
                                       kinds, chosen.streams);
  task.sidus_private = &linked.self;
  now.runtime->flow().launch(linked);
  return true;
}

/// Notes the buffers that a device kernel is to get on the host.
void find_host_buffers(session& now, job& fresh, std::span<use> uses) {
  const starpu_codelet& codelet = *fresh.task.cl;
  for (unsigned index = 0; index != uses.size(); ++index) {
    const int node = codelet.dyn_nodes != nullptr || index < STARPU_NMAXBUFS
                         ? STARPU_CODELET_GET_NODE(&codelet, index)
                         : STARPU_SPECIFIC_NODE_LOCAL;
    for (std::size_t id = 0; node > 0 && id != now.workers.size(); ++id) {
      if (std::cmp_not_equal(now.workers[id].node, node)) fresh.workers.reset(id);
    }
    const bool on_host =
        node == STARPU_MAIN_RAM || node == STARPU_SPECIFIC_NODE_CPU || node == STARPU_SPECIFIC_NODE_SLOW;
    if (!on_host || (fresh.workers & ~now.of_kind[0]).none()) continue;
    // A contribution goes to the worker's own copy, wherever the codelet wants the handle.
    if (uses[index].how == mode::reduce) continue;
    if (uses[index].how == mode::commute) uses[index].how = mode::read_write;
    fresh.on_host.emplace_back(index, use{});
  }
}

/// Takes the accesses that have no sequential order out of it, and gives them to the job.
void loosen(job& fresh, std::span<use> uses, task_order order) {
  const starpu_task& task = fresh.task;
  std::vector<std::size_t> positions;
  for (std::size_t index = 0; index != uses.size(); ++index) {
    const bool unordered =
        order != task_order::usual || !task.sequential_consistency || is_loose(uses[index]) ||
        (task.handles_sequential_consistency != nullptr && task.handles_sequential_consistency[index] == 0);
    if (unordered && uses[index].how <= mode::commute) positions.push_back(index);
  }
  for (const std::size_t index : positions) {
    data* target = uses[index].target;
    if (std::ranges::count(fresh.loose, target, &use::target) != 0) continue;
    // Its own ordered access would keep it waiting for ever, so the handle is loose throughout.
    unsigned merged = 0;
    const auto is_same = [&](const use& each) { return each.target == target && each.how <= mode::commute; };
    for (const use& each : uses) merged |= is_same(each) ? static_cast<unsigned>(each.how) & 3U : 0;
    for (use& each : uses) each.how = is_same(each) ? loosened(static_cast<mode>(merged)) : each.how;
    // The task that holds the handle for this one also keeps it alive.
    if (order == task_order::none) continue;
    fresh.loose.push_back({target, static_cast<mode>(merged)});
    ++state_of(*target).claims;
  }
}

/// The task's `interfaces`, or its `dyn_interfaces` with room for this many.
void** room_for_interfaces(starpu_task& task, std::size_t count) {
  if (task.dyn_handles == nullptr) return task.interfaces;
  void** const allocated = task.dyn_interfaces != task.interfaces ? task.dyn_interfaces : nullptr;
  if (allocated == nullptr && count <= STARPU_NMAXBUFS) return task.dyn_interfaces = task.interfaces;
  void* const resized = std::realloc(allocated, (count + 1) * sizeof(void*));
  if (resized == nullptr) refuse(submitting, "there is no memory for the task's dyn_interfaces");
  return task.dyn_interfaces = static_cast<void**>(resized);
}

/// Whether running it takes no more than running a plain task does.
bool has_only_a_kernel(const job& fresh) {
  const starpu_task& task = fresh.task;
  return fresh.has_kernel && fresh.loose.empty() && fresh.on_host.empty() && fresh.transaction == nullptr &&
         task.prologue_callback_func == nullptr && task.prologue_callback_pop_func == nullptr &&
         task.epilogue_callback_func == nullptr && task.workerorder == 0 && !task.regenerate &&
         task.cl->type == STARPU_SEQ;
}

int submit_gated(session& now, starpu_task& task, std::span<use> uses, task_order order) {
  const bool synchronous = task.synchronous;
  if (synchronous) require_may_block(submitting);
  if (task.regenerate && (!task.detach || task.destroy || synchronous))
    refuse(submitting, "a task that regenerates must be detached, and neither synchronous nor destroyed");
  job& fresh = job_of(task);
  begin_submission(fresh);
  fresh.has_kernel = !lacks_kernel(task);
  fresh.where =
      task.where != -1 || task.cl == nullptr ? task.where : static_cast<std::int32_t>(task.cl->where);
  fresh.workers = fresh.has_kernel ? workers_for(now, task) : now.everyone;
  for (task_observer* each : now.observers) each->choose_workers(fresh);
  // Without a kernel, scratch buffers are taken out, and the others would lose their numbers.
  if (task.cl != nullptr && task.cl->specific_nodes != 0 &&
      (fresh.has_kernel || std::ranges::count(uses, mode::scratch, &use::how) == 0))
    find_host_buffers(now, fresh, uses);
  if (fresh.has_kernel && fresh.workers.none()) {
    for (task_observer* each : now.observers) each->refused(fresh);
    return refuse_for_lack_of_worker(now, task);
  }
  if (!fresh.has_kernel) {
    uses = uses.first(
        static_cast<std::size_t>(std::ranges::remove(uses, mode::scratch, &use::how).begin() - uses.begin()));
    for (use& each : uses)
      each = {each.target, each.how == mode::reduce ? mode::write : std::min(each.how, mode::read_write)};
  }
  loosen(fresh, uses, order);
  std::vector<use> with_transaction;
  fresh.transaction = order != task_order::none ? task.transaction : nullptr;
  if (fresh.transaction != nullptr) {
    with_transaction.assign(uses.begin(), uses.end());
    with_transaction.push_back({checked(fresh.transaction->epochs, submitting).target, mode::read});
    uses = with_transaction;
  }
  fresh.may_run_ahead = order == task_order::usual && has_only_a_kernel(fresh);
  const worker_choice chosen = fresh.has_kernel ? worker_choice_of(now, fresh.workers) : worker_choice{};
  work closure{.task = &task};
  const linked_node linked = link_work(
      now,
      {label_of(task),
       fresh.has_kernel ? &gated_type : &gated_empty_type,
       &closure,
       uses,
       task.priority,
       {.group = chosen.members}},
      fresh.has_kernel ? chosen.members->kinds & kinds_of(*task.cl, task.where, 7) : 0, chosen.streams);
  for (task_observer* each : now.observers) each->submitted(fresh);
  enter_job(fresh, linked.self, order != task_order::none);
  const unsigned context = task.sched_ctx;
  // From here on the task may be gone, and this thread may run callbacks.
  const refusal_subject nobody(nullptr, nullptr);
  now.runtime->flow().launch(linked);
  for (task_observer* each : now.observers) each->launched(context);
  if (!synchronous) return 0;
  wait_for_job(fresh, submitting);
  if (task.destroy) starpu_task_destroy(&task);
  return 0;
}

int submit_in_order(starpu_task& task, task_order order) {
  session& now = current(submitting);
  if (task.magic != 42)
    refuse(submitting, "the task comes from neither starpu_task_create nor starpu_task_init");
  const refusal_subject subject(
      [](const void* own) { return label_of(*static_cast<const starpu_task*>(own)); }, &task);
  const std::size_t count = task.cl != nullptr ? STARPU_TASK_GET_NBUFFERS(&task) : 0;
  if (count > STARPU_NMAXBUFS &&
      (task.dyn_handles == nullptr || count > 1U << 24 ||
       (task.dyn_modes == nullptr &&
        (task.cl->dyn_modes == nullptr || task.cl->nbuffers == STARPU_VARIABLE_NBUFFERS)))) {
    refuse(submitting, fmt::format("the task has {} buffers; more than {} need dyn_handles and dyn_modes",
                                   static_cast<int>(count), STARPU_NMAXBUFS));
  }
  return guarded(
      [&] {
        if (order != task_order::none) now.runtime->pace().before_task({std::string_view(), nowhere});
        if (task.cl != nullptr) adopt_if_new(*task.cl);
        buffer_array<use> uses(count);
        void** const interfaces = room_for_interfaces(task, count);
        for (std::size_t index = 0; index != count; ++index) {
          handle_state* const handle = STARPU_TASK_GET_HANDLE(&task, index);
          uses[index] = use_of(handle, STARPU_TASK_GET_MODE(&task, index));
          interfaces[index] = handle->descriptor(STARPU_MAIN_RAM);
        }
        if (order == task_order::usual && needs_no_job(now, task) && submit_plain(now, task, uses.all()))
          return 0;
        return submit_gated(now, task, uses.all(), order);
      },
      submitting);
}

}  // namespace

int submit_task(starpu_task& task) {
  const bool regenerates =
      task.regenerate && task.magic == 42 && std::exchange(job_of(task).is_regenerating, false);
  return submit_in_order(task, regenerates ? task_order::regenerated : task_order::usual);
}

bool submit_light(work& closure, light_argument argument, std::span<const starpu_data_descr> buffers,
                  int priority, std::source_location where) {
  session& now = current("starpu_task_insert");
  starpu_codelet& codelet = *closure.codelet;
  adopt_if_new(codelet);
  const std::uint8_t kinds = kinds_of(codelet, -1, now.runtime->workers().kinds());
  if (kinds == 0 || !is_simple(now, codelet) || codelet.callback_func != nullptr) return false;
  buffer_array<use> room(buffers.size());
  const std::span<use> uses = room.all();
  bool is_usual = true;
  for (use* next = uses.data(); const starpu_data_descr& each : buffers) {
    const handle_state& state = checked(each.handle, submitting);
    if (each.mode >= STARPU_R && each.mode <= STARPU_RW && !state.special.load(std::memory_order_relaxed))
        [[likely]] {
      *next = {state.target, static_cast<mode>(each.mode)};
    } else {
      *next = use_of(each.handle, each.mode);
      if (next->how > mode::commute || is_loose(*next)) return false;
      is_usual = false;
    }
    ++next;
  }
  guarded(
      [&] {
        const bool carries = argument == light_argument::carried;
        const operation_type* type = carries ? &carrying_type(closure.argument_bytes) : &plain_type;
        const submission wanted{{task_name(closure.name, &codelet), where}, type, &closure, uses, priority};
        now.runtime->pace().before_task(wanted.name);
        const linked_node linked = is_usual ? link_as_it_is(now, wanted, kinds, now.all_streams())
                                            : link_work(now, wanted, kinds, now.all_streams());
        linked.self.has_epilogue = carries ? kinds != bit(processor::cpu) : argument == light_argument::owned;
        now.runtime->flow().launch(linked);
      },
      "starpu_task_insert");
  return true;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_task_submit(starpu_task* task) {
  if (task == nullptr) refuse(__func__, "the task is NULL");
  return submit_task(*task);
}

int starpu_task_submit_line(starpu_task* task, const char* file, int line) {
  if (task == nullptr) refuse(submitting, "the task is NULL");
  if (task->file == nullptr) {
    // A survey of the edges may be naming a task that others already depend on.
    std::unique_lock held(edges_lock(), std::defer_lock);
    if (task->starpu_private != nullptr) held.lock();
    task->file = file;
    task->line = line;
  }
  return submit_task(*task);
}

int starpu_task_submit_nodeps(starpu_task* task) {
  if (task == nullptr) refuse(__func__, "the task is NULL");
  return submit_in_order(*task, task_order::none);
}

void starpu_create_callback_task(void (*callback)(void*), void* argument) {
  starpu_task* task = starpu_task_create();
  task->callback_func = callback;
  task->callback_arg = argument;
  (void)submit_task(*task);
}

void starpu_create_sync_task(starpu_tag_t tag, unsigned count, starpu_tag_t* predecessors,
                             void (*callback)(void*), void* argument) {
  starpu_tag_declare_deps_array(tag, count, predecessors);
  starpu_task* task = starpu_task_create();
  task->use_tag = 1;
  task->tag_id = tag;
  task->callback_func = callback;
  task->callback_arg = argument;
  (void)submit_task(*task);
}
