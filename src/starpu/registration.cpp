// Registering and unregistering handles.

#include <fmt/format.h>

#include "starpu/handle.hpp"
#include "starpu/services/disks.hpp"

namespace sidus::detail::capi {

namespace {

std::atomic<int> next_layout_id{STARPU_MAX_INTERFACE_ID};
std::atomic<std::uint64_t> registrations{0};

std::unique_ptr<handle_state> describe_handle(starpu_data_interface_ops& ops, int home, void* descriptor) {
  auto state = std::make_unique<handle_state>(ops);
  state->home = home;
  if (ops.register_data_handle != nullptr) ops.register_data_handle(state.get(), home, descriptor);
  return state;
}

void submit_home_copy(handle_state& handle, bool towards_home) {
  const use what{handle.target, towards_home ? mode::read : mode::write};
  submit_errand("copy of the home's buffer", {&what, 1},
                [&handle, towards_home] { copy_distant_home(handle, towards_home); });
}

void end_handle(handle_state& handle) {
  data& target = *handle.target;
  engine& runtime = *target.owner;
  if (handle.has_distant_home() && handle.ends_coherent && has_value(handle)) submit_home_copy(handle, true);
  if (!handle.ends_coherent && target.borrowed) runtime.plans().discard(target, nowhere);
  handle.close();
  runtime.end_handle(target);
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
      runtime.wait_until([&] { return is_released(member); }, wait_style::until_all_finished_or_bored);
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
  handle_state& state = checked(handle, function);
  if (state.lent) refuse(function, "the handle belongs to a C++ object, which ends it");
  if (state.parent != nullptr) refuse(function, "the handle is a child of a partition, and ends with it");
  if (state.is_unregistered) refuse(function, "the handle is not registered, or no longer");
  if (state.target->owner->stopped()) return delete_family(state);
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

void copy_distant_home(handle_state& handle, bool towards_home) {
  if (handle.lives_on_disk) return towards_home ? store_on_disk(handle) : load_from_disk(handle);
  const auto node = static_cast<unsigned>(handle.home);
  void* on_device = handle.device_home->descriptor(node);
  void* on_host = handle.descriptor(STARPU_MAIN_RAM);
  towards_home ? copy_descriptors(*handle.ops, on_host, STARPU_MAIN_RAM, on_device, node, nullptr)
               : copy_descriptors(*handle.ops, on_device, node, on_host, STARPU_MAIN_RAM, nullptr);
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
  running->runtime->wait_until([&] { return ended.load(); });
}

void disown_handles(session& now) {
  for (data* target : now.runtime->live_handles()) {
    if (!target->outside || state_of(*target).lent) continue;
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
  session& now = current();
  if (handle == nullptr) refuse(__func__, "the place for the handle is NULL");
  if (home_node < -1 || home_node >= static_cast<int>(now.memory_nodes.load()))
    refuse(__func__, fmt::format("there is no memory node {}; they are 0 to {}, and -1 means none", home_node,
                                 now.memory_nodes - 1));
  starpu_data_register_ops(ops);
  guarded([&] {
    const bool is_on_device = home_node > 0 && now.is_device(static_cast<unsigned>(home_node));
    std::unique_ptr<handle_state> fresh = describe_handle(*ops, is_on_device ? -1 : home_node, descriptor);
    handle_state& state = *fresh;
    state.home = home_node;
    state.sequential = now.sequential_by_default;
    state.note_change();
    std::unique_ptr<sidus::detail::data> made =
        make_data(now, std::move(fresh), fmt::format("handle {}", ++registrations));
    if (sidus::detail::checker* checks = now.runtime->checks();
        checks != nullptr && made->borrowed && !made->foreign && made->host.address != nullptr)
      checks->note_borrowing(*made);
    (void)now.runtime->enlist(std::move(made)).release();
    *handle = &state;
    if (state.target->borrowed) state.bind(STARPU_MAIN_RAM, state.target->host);
    if (is_on_device) {
      state.device_home = describe_handle(*ops, home_node, descriptor);
      submit_home_copy(state, false);
    } else if (home_node > 0) {
      state.lives_on_disk = true;
      if (check_disk_home(state)) submit_home_copy(state, false);
    }
  });
}

void starpu_data_register_same(starpu_data_handle_t* handle, starpu_data_handle_t model) {
  const handle_state& like = checked(model);
  starpu_data_register(handle, -1, like.descriptor(like.target->foreign ? STARPU_MAIN_RAM : blank_node),
                       like.ops);
}

void starpu_data_unregister(starpu_data_handle_t handle) { unregister_for(__func__, handle, true, true); }
void starpu_data_unregister_no_coherency(starpu_data_handle_t handle) {
  unregister_for(__func__, handle, false, true);
}
void starpu_data_unregister_submit(starpu_data_handle_t handle) {
  unregister_for(__func__, handle, false, false);
}
