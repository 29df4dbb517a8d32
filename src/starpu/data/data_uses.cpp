// What every access to a handle goes through, and the accesses that drop its value.

#include <algorithm>

#include <fmt/format.h>

#include "sched/patience.hpp"
#include "starpu/core/workers.hpp"
#include "starpu/data/handle.hpp"

namespace sidus::detail::capi {
namespace {

struct internal_task {
  static void run(void* closure, void* /*queue*/, const binding* const* bindings) {
    const internal_task& mine = *static_cast<internal_task*>(closure);
    const on_stream on_host(nullptr);
    for (data* target : mine.targets) {
      if (is_c_handle(*target)) state_of(*target).bind(STARPU_MAIN_RAM, **bindings);
      ++bindings;
    }
    guarded(mine.function, mine.name);
  }

  static constexpr operation_type describe() {
    operation_type type = describe_closure<internal_task>();
    type.bodies[0] = &run;
    return type;
  }

  const char* name;
  std::vector<data*> targets;
  std::function<void()> function;
};
constexpr operation_type internal_task_type = internal_task::describe();

void submit_init_codelet(handle_state& state, const char* function) {
  starpu_task& task = *starpu_task_create();
  task.cl = state.init_codelet;
  task.cl_arg = state.init_argument;
  task.nbuffers = 1;
  task.handles[0] = &state;
  task.modes[0] = STARPU_W;
  // The caller may be halfway through a submission, where it must not block.
  const scoped_flag no_waits(this_thread.inside_runtime);
  if (starpu_task_submit(&task) != 0)
    refuse(function, fmt::format("no worker can run the init codelet of \"{}\"", state.target->name));
}

/// A handle that starpu_data_partition has cut can be written only through its children.
void initialise_whole(handle_state& state, const char* function) {
  if (!state.partitioned)
    return state.init_codelet != nullptr ? submit_init_codelet(state, function) : void();
  for (starpu_data_handle_t child : state.plans.back().children) initialise_whole(*child, function);
}

/// What the init codelet leaves for a reader is no value: a reduction that follows starts without it.
void prepare_value(handle_state& state, mode how, const char* function) {
  handle_state& root = root_of(state);
  const bool sees_all_writes = root.init_codelet != nullptr && !root.lent && !root.is_named_in_cpp;
  complete_views(state, how == mode::write);
  if (how == mode::reduce && sees_all_writes && state.initialised_for_reader == root.family_writes)
    state.target->owner->plans().discard(*state.target, nowhere);
  if (how != mode::read) {
    ++root.family_writes;
    for (handle_state* member = &state; member->parent != nullptr; member = member->parent)
      member->parent->written_plan = &*member->own_plan;
  }
  if (how == mode::write || how > mode::commute || has_value(state)) return;
  submit_init_codelet(state, function);
  if (how == mode::read) state.initialised_for_reader = root.family_writes.load();
}

void drop_value(const char* function, starpu_data_handle_t handle, bool frees, bool blocks) {
  (void)current(function);
  if (is_in_kernel_or_callback() && is_unused(checked(handle, function))) blocks = false;
  if (blocks) require_may_block(function);
  data& target = *prepare(handle, mode::write, function).target;
  guarded([&] { current(function).runtime->plans().discard(target, nowhere, frees); }, function);
  if (blocks) wait_for_uses(*handle, function);
}

void for_family(handle_state& root, const std::function<void(handle_state&)>& visit) {
  visit(root);
  for (const plan& each : root.plans) {
    for (starpu_data_handle_t child : each.children) for_family(*child, visit);
  }
}

}  // namespace

mode engine_mode(int how, const char* function) {
  constexpr int hints = STARPU_SSEND | STARPU_LOCALITY | STARPU_NOPLAN | STARPU_NOFOOTPRINT;
  const int wanted = how & ~hints;
  if (wanted >= STARPU_R && wanted <= STARPU_RW) return static_cast<mode>(wanted);
  switch (wanted) {
    case STARPU_R | STARPU_COMMUTE: return mode::read;
    case STARPU_W | STARPU_COMMUTE: return mode::write;
    case STARPU_RW | STARPU_COMMUTE:
    case STARPU_MPI_REDUX:
    case STARPU_MPI_REDUX | STARPU_RW | STARPU_COMMUTE: return mode::commute;
    case STARPU_SCRATCH: return mode::scratch;
    case STARPU_REDUX: return mode::reduce;
    default:
      refuse(function, how == 0 ? "a buffer has no access mode; set the codelet's `modes`"
                                : fmt::format("{:#x} is no access mode", how));
  }
}

bool has_value(handle_state& handle) {
  data& target = *handle.target;
  if (plainly_has_value(target)) return true;
  complete_views(handle);
  return target.owner->plans().has_value(target);
}

void complete_view(plan& view) {
  const auto can_start = [](starpu_data_handle_t child) { return child->init_codelet != nullptr; };
  if (std::ranges::none_of(view.children, can_start) ||
      view.view->state != partition_state::standing::writing)
    return;
  std::vector<starpu_data_handle_t> lacking = view.children;
  std::erase_if(lacking, [](starpu_data_handle_t child) { return has_value(*child); });
  if (lacking.size() == view.children.size()) return;
  for (starpu_data_handle_t child : lacking) initialise_whole(*child, "starpu_data_unpartition");
}

void complete_views(handle_state& handle, bool is_overwritten) {
  if (handle.init_codelet == nullptr) return;
  const auto complete = [](handle_state& parent, const plan* spared) {
    plan* const written = parent.written_plan;
    if (written != nullptr && written != spared && parent.written_plan.exchange(nullptr) == written)
      complete_view(*written);
  };
  if (!is_overwritten) complete(handle, nullptr);
  for (handle_state* member = &handle; member->parent != nullptr; member = member->parent)
    complete(*member->parent, &*member->own_plan);
}

bool is_unused(handle_state& handle) {
  return std::ranges::all_of(current_group(*handle.target), is_released);
}

bool wait_while_tasks_run(const std::function<bool()>& condition, const char* function) {
  // How many nodes had ended when such a wait last gave up. Until more have, the next gives up sooner.
  thread_local std::pair<const engine*, std::uint64_t> gave_up_at{};
  engine& runtime = *running->runtime;
  const thread_registry& threads = runtime.threads();
  const bool is_still = gave_up_at.first == &runtime && gave_up_at.second == threads.finished();
  patience left(threads, std::chrono::milliseconds(is_still ? 10 : 100));
  const watched_wait watched(runtime.stalls(), function);
  runtime.waits().until([&] { return condition() || left.has_run_out(); }, wait_style::polling);
  if (condition()) return true;
  gave_up_at = {&runtime, threads.finished()};
  return false;
}

use prepare(starpu_data_handle_t handle, mode how, const char* function) {
  handle_state& state = checked(handle, function);
  if (!state.special.load(std::memory_order_relaxed)) return {state.target, how};
  if (state.is_closed) {
    refuse(function, state.is_unregistered ? "the handle is not registered, or no longer"
                                           : "the handle was registered before the last starpu_shutdown");
  }
  if (state.partitioned)
    refuse(function,
           fmt::format("\"{}\" is partitioned; use its children, or call starpu_data_unpartition first",
                       state.target->name));
  if (how != mode::read) forget_duplicate(state);
  if (state.init_codelet != nullptr) guarded([&] { prepare_value(state, how, function); }, function);
  return {state.target, how};
}

void write_through(handle_state& handle) {
  if (handle.write_through == 0) return;
  for (unsigned node = 0; node != running->memory_nodes; ++node) {
    if ((handle.write_through >> node & 1U) != 0) starpu_data_prefetch_on_node(&handle, node, 1);
  }
}

void wait_for_uses(handle_state& handle, const char* function) {
  engine& runtime = *running->runtime;
  for (const task_ref member : current_group(*handle.target)) {
    const watched_wait watched(runtime.stalls(), function, nowhere, member);
    runtime.waits().for_task(member);
  }
}

task submit_internal_task(const char* name, std::span<const use> uses, std::function<void()> function,
                          int priority) {
  internal_task closure{name, std::vector<data*>(uses.size()), std::move(function)};
  std::ranges::transform(uses, closure.targets.begin(), &use::target);
  return current(name).runtime->submissions().submit(
      {label(name, nowhere), &internal_task_type, &closure, uses, priority});
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_data_invalidate(starpu_data_handle_t handle) { drop_value(__func__, handle, true, true); }
void starpu_data_invalidate_submit(starpu_data_handle_t handle) { drop_value(__func__, handle, true, false); }
void starpu_data_deinitialize(starpu_data_handle_t handle) { drop_value(__func__, handle, false, true); }
void starpu_data_deinitialize_submit(starpu_data_handle_t handle) {
  drop_value(__func__, handle, false, false);
}

void starpu_data_set_sequential_consistency_flag(starpu_data_handle_t handle, unsigned flag) {
  for_family(checked(handle), [&](handle_state& each) {
    each.sequential = flag != 0;
    each.note_change();
  });
}

unsigned starpu_data_get_sequential_consistency_flag(starpu_data_handle_t handle) {
  return checked(handle).sequential ? 1 : 0;
}

void starpu_data_set_wt_mask(starpu_data_handle_t handle, uint32_t mask) {
  for_family(checked(handle), [&](handle_state& each) {
    each.write_through = mask;
    each.note_change();
  });
}
