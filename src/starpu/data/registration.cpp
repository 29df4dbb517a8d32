// Registering and unregistering handles.

#include <algorithm>

#include <fmt/format.h>

#include "starpu/data/disks.hpp"
#include "starpu/data/handle.hpp"
#include "starpu/data/interfaces.hpp"
#include "starpu/data/memory.hpp"
#include "starpu/layouts/dense_form.hpp"

namespace sidus::detail::capi {

namespace {

std::atomic<int> next_layout_id{STARPU_MAX_INTERFACE_ID};
std::atomic<std::uint64_t> registrations{0};
/// Like the allocator, it may be set before starpu_init and outlasts starpu_shutdown.
std::atomic<bool> sequential_by_default{true};

std::unique_ptr<handle_state> describe_handle(starpu_data_interface_ops& ops, int home, void* descriptor) {
  auto state = std::make_unique<handle_state>(ops);
  state->home = home;
  state->sequential = sequential_by_default;
  state->lives_on_disk = home > STARPU_MAIN_RAM && !running->is_device(static_cast<unsigned>(home));
  if (ops.register_data_handle == nullptr) return state;
  if (is_dense_table(&ops)) {
    ops.register_data_handle(state.get(), home, descriptor);
    return state;
  }
  // Some layouts describe only the nodes that exist.
  const auto* const blank = static_cast<const std::byte*>(state->descriptor(blank_node));
  const std::vector<std::byte> before(blank, blank + ops.interface_size);
  ops.register_data_handle(state.get(), home, descriptor);
  if (!before.empty() && std::equal(before.begin(), before.end(), blank))
    state->described_nodes = std::max(starpu_memory_nodes_get_count(), 1U);
  return state;
}

/// Makes a handle whose descriptors are filled in one of the runtime's.
void enlist_handle(session& now, std::unique_ptr<handle_state> fresh) {
  handle_state& state = *fresh;
  const std::string name = state.name.empty() ? fmt::format("handle {}", ++registrations) : state.name;
  state.is_closed = false;
  state.note_change();
  std::unique_ptr<data> made = make_data(now, std::move(fresh), name, !state.lives_on_device());
  // Under a limit, the host's copy must be able to make way.
  if (state.lives_on_device() && now.runtime->host().is_strict()) {
    start_pager(now);
    made->swaps_to_home = true;
  }
  if (checker* checks = now.runtime->checks();
      checks != nullptr && made->borrowed && made->is_array && made->host.address != nullptr)
    checks->note_borrowing(*made);
  data& target = *now.runtime->handles().enlist(std::move(made)).release();
  if (target.borrowed) state.bind(STARPU_MAIN_RAM, target.host);
  if (state.lives_on_device()) {
    now.runtime->values().borrow_buffer(target, static_cast<memory_id>(state.home));
    coherence::start_from_home(target, static_cast<memory_id>(state.home));
  } else if (state.lives_on_disk && check_disk_home(state)) {
    coherence::start_from_home(target, memory_id::host);
  }
  if (!state.out_of_core) starpu_data_set_ooc_flag(&state, 0);
}

/// Whether nothing of it is lost with its runtime.
bool can_outlive_runtime(handle_state& handle) {
  const data& target = *handle.target;
  if (handle.parent != nullptr || handle.mpi || handle.is_unregistered || target.planned ||
      target.borrowed_on != 0)
    return false;
  return handle.home == STARPU_MAIN_RAM ? (target.status & data::on_host) != 0
                                        : handle.home < 0 && !target.borrowed && !target.has_value;
}

/// Whether its end has nothing to wait for, and so is over as soon as it is submitted.
bool can_end_at_once(handle_state& handle, bool coherent) {
  const std::uint32_t status = handle.target->status.load();
  const bool is_at_home = handle.home < 0 || !coherent || status == 0 ||
                          (handle.home == STARPU_MAIN_RAM && (status & data::on_host) != 0);
  return handle.claims == 1 && !handle.target->planned && is_unused(handle) &&
         (status & data::writing_back) == 0 && is_at_home;
}

void end_handle(handle_state& handle) {
  data& target = *handle.target;
  engine& runtime = *target.owner;
  if (handle.home > STARPU_MAIN_RAM && handle.parent == nullptr && handle.ends_coherent) send_home(handle);
  if (!handle.ends_coherent && target.borrowed) runtime.plans().discard(target, nowhere);
  handle.close();
  runtime.handles().release_unobserved(target);
}

/// A kernel that has the handle may submit more work on it, which must come before its end.
void wait_until_unused(handle_state& handle, const char* function) {
  engine& runtime = *handle.target->owner;
  for (std::vector<task_ref> seen;;) {
    std::vector<task_ref> latest = current_group(*handle.target);
    if (latest == seen) return;
    seen = std::move(latest);
    for (const task_ref member : seen) {
      if (is_released(member)) continue;
      const watched_wait watched(runtime.stalls(), function, nowhere, member);
      watch(member);
      // The news comes only after the task's callback, which may itself be waiting for this thread.
      runtime.waits().until([&] { return is_released(member); }, wait_style::until_all_finished_or_bored);
    }
  }
}

/// For a handle whose runtime has stopped.
void delete_family(handle_state& root) {
  for (plan& each : root.plans) {
    each.view.reset();
    for (starpu_data_handle_t child : each.children) delete_family(*child);
  }
  delete root.target;
}

void unregister_for(const char* function, starpu_data_handle_t handle, bool coherent, bool blocks) {
  const bool is_dormant = handle != nullptr && handle->magic == handle_state::dormant;
  handle_state& state = is_dormant ? *handle : checked(handle, function);
  if (state.target == nullptr) return delete &state;
  if (state.lent) refuse(function, "the handle belongs to a C++ object, which ends it");
  if (state.parent != nullptr) refuse(function, "the handle is a child of a partition, and ends with it");
  if (state.is_unregistered) refuse(function, "the handle is not registered, or no longer");
  if (drop_alias(state)) return;
  forget_duplicate(state);
  if (state.target->owner->stopped()) return delete_family(state);
  blocks = blocks && !(is_in_kernel_or_callback() && can_end_at_once(state, coherent));
  if (blocks) require_may_block(function);
  std::atomic<bool> ended{false};
  guarded(
      [&] {
        if (!blocks) return unregister(state, coherent, nullptr);
        ++state.claims;
        unregister(state, coherent, &ended);
        wait_until_unused(state, function);
        drop_claim(state);
      },
      function);
  if (blocks) wait_for_end(ended, function);
}

}  // namespace

handle_state& wake_or_refuse(starpu_data_handle_t handle, const char* function) {
  if (handle == nullptr) refuse(function, "the handle is NULL");
  // The layout's functions may ask about the handle while it is being woken.
  static std::recursive_mutex& waking = *new std::recursive_mutex;
  static const handle_state* being_woken = nullptr;
  const std::lock_guard held(waking);
  if (handle->magic == handle_state::living || handle == being_woken) return *handle;
  if (handle->magic != handle_state::dormant) refuse(function, "the handle is not registered, or no longer");
  data* const former = handle->target;
  if (running == nullptr || (former != nullptr && former->owner == running->runtime)) return *handle;
  const handle_state* const outer = std::exchange(being_woken, handle);
  if (former != nullptr) {
    handle->name = former->name;
    handle->target = nullptr;
    [[maybe_unused]] const interface_state* const kept = former->description.release();
    delete former;
  }
  guarded([&] { enlist_handle(*running, std::unique_ptr<handle_state>(handle)); }, function);
  if (handle->init_codelet != nullptr || handle->fold_codelet != nullptr) {
    starpu_data_set_reduction_methods_with_args(handle, handle->fold_codelet, handle->fold_argument,
                                                handle->init_codelet, handle->init_argument);
  }
  being_woken = outer;
  handle->magic = handle_state::living;
  return *handle;
}

void end_annexes(handle_state& handle, bool coherent) {
  if (handle.mpi) handle.mpi->before_unregister(&handle, coherent);
}

void unregister(handle_state& handle, bool coherent, std::atomic<bool>* ended) {
  clean_plans(handle);
  if (handle.parent == nullptr) end_annexes(handle, coherent);
  handle.is_unregistered = true;
  handle.ends_coherent = coherent;
  handle.ended = ended;
  drop_claim(handle);
}

void drop_claim(handle_state& handle) {
  if (--handle.claims == 0) end_handle(handle);
}

void wait_for_end(const std::atomic<bool>& ended, const char* function) {
  const watched_wait watched(running->runtime->stalls(), function);
  running->runtime->waits().until([&] { return ended.load(); });
}

void disown_handles(session& now) {
  for (data* target : now.runtime->handles().live()) {
    if (!is_c_handle(*target) || state_of(*target).lent) continue;
    if (now.owned && can_outlive_runtime(state_of(*target))) state_of(*target).magic = handle_state::dormant;
    if (target->borrowed) now.runtime->plans().discard(*target, nowhere);
    if (now.owned) state_of(*target).close();
  }
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_data_interface_get_next_id() { return next_layout_id++; }

void starpu_data_register_ops(starpu_data_interface_ops* ops) {
  static std::mutex numbering;
  if (ops == nullptr) refuse(__func__, "the operations are NULL");
  const std::lock_guard held(numbering);
  if (ops->interfaceid == STARPU_UNKNOWN_INTERFACE_ID)
    ops->interfaceid = static_cast<starpu_data_interface_id>(starpu_data_interface_get_next_id());
}

void starpu_data_register(starpu_data_handle_t* handle, int home_node, void* descriptor,
                          starpu_data_interface_ops* ops) {
  if (handle == nullptr) refuse(__func__, "the place for the handle is NULL");
  const int nodes = std::max(static_cast<int>(starpu_memory_nodes_get_count()), 1);
  if (home_node < -1 || home_node >= nodes)
    refuse(__func__, fmt::format("there is no memory node {}; they are 0 to {}, and -1 means none", home_node,
                                 nodes - 1));
  starpu_data_register_ops(ops);
  guarded([&] {
    std::unique_ptr<handle_state> fresh = describe_handle(*ops, home_node, descriptor);
    *handle = fresh.get();
    if (running != nullptr) return enlist_handle(*running, std::move(fresh));
    fresh->close();
    fresh.release()->magic = handle_state::dormant;
  });
}

void starpu_data_register_same(starpu_data_handle_t* handle, starpu_data_handle_t model) {
  const handle_state& like = checked(model);
  starpu_data_register(handle, -1, like.model().data(), like.ops);
}

void starpu_data_set_default_sequential_consistency_flag(unsigned flag) { sequential_by_default = flag != 0; }
unsigned starpu_data_get_default_sequential_consistency_flag() { return sequential_by_default ? 1 : 0; }

void starpu_data_unregister(starpu_data_handle_t handle) { unregister_for(__func__, handle, true, true); }
void starpu_data_unregister_no_coherency(starpu_data_handle_t handle) {
  unregister_for(__func__, handle, false, true);
}
void starpu_data_unregister_submit(starpu_data_handle_t handle) {
  unregister_for(__func__, handle, false, false);
}
