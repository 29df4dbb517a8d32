// Buffers that the program gives a handle after registering it.

#include <algorithm>

#include <fmt/format.h>

#include "starpu/data/handle.hpp"
#include "starpu/data/interfaces.hpp"
#include "starpu/data/memory.hpp"

namespace sidus::detail::capi {
namespace {

void drop_replicas(data& target) {
  for (unsigned node = 1; node <= target.owner->workers().device_count(); ++node)
    target.owner->workers().device_at(static_cast<memory_id>(node)).drop(target);
}

/// Orders as a writer, with the value on the host, and frees the devices' copies.
struct leave_devices_operation {
  static bool start(node& self, const failure_ptr& failed_input) {
    engine& runtime = *running->runtime;
    if (failed_input) fatal(failed_input->message);
    runtime.values().claim_host(data_of(self.accesses().front()));
    drop_replicas(data_of(self.accesses().front()));
    return true;
  }
};

/// From now on an array's layout allocates and copies it on devices, so the engine's buffers there must go.
void hand_devices_to_layout(handle_state& handle, const char* function) {
  data& target = *handle.target;
  if ((target.buffers & ~data::on_host) != 0 && has_value(handle)) {
    require_may_block(function);
    const use what{&target, mode::read_write};
    target.owner->flow().launch(target.owner->submissions().link_operation(
        leave_devices_operation{}, label(function, nowhere), {&what, 1}));
    wait_for_uses(handle, function);
  }
  drop_replicas(target);
  handle.change_interface(c_arrays_with_own_buffers());
}

void borrow_host_buffer(session& now, handle_state& handle, const char* function) {
  data& target = *handle.target;
  if ((target.buffers & data::on_host) != 0) {
    // The value has come through a buffer of Sidus's, and goes back to a device.
    const auto owner =
        std::ranges::find_if(now.workers, [](const worker_entry& each) { return each.node != 0; });
    starpu_data_acquire_on_node(&handle, static_cast<int>(owner->node), STARPU_RW);
    starpu_data_release_on_node(&handle, static_cast<int>(owner->node));
    wait_for_uses(handle, function);
    if (!target.paging) now.runtime->values().evict_from_host(target);
  }
  now.runtime->values().borrow_buffer(target, memory_id::host);
  handle.change_interface(opaque_layouts());
}

void borrow_own_buffer(session& now, handle_state& handle, unsigned node, const char* function) {
  data& target = *handle.target;
  complete_views(handle);
  now.runtime->plans().settle(target, nowhere, true);
  if (!is_unused(handle)) {
    require_may_block(function);
    wait_for_uses(handle, function);
  }
  // The members of a partition share the host buffer that partitioning has given them.
  const bool has_views = handle.parent != nullptr || !handle.plans.empty();
  const bool is_shared = node == STARPU_MAIN_RAM && has_views;
  // A switch of views or a fold may have run on the device, and left a buffer that the program never asked
  // for.
  if (node != STARPU_MAIN_RAM && !target.interface->manages_devices &&
      (has_views || handle.init_codelet != nullptr))
    hand_devices_to_layout(handle, function);
  if (is_shared || starpu_data_test_if_allocated_on_node(&handle, node) != 0 ||
      (target.status >> node & 1U) != 0)
    refuse(function, fmt::format("\"{}\" already has a buffer on memory node {}", target.name, node));
  if (!target.interface->manages_devices) hand_devices_to_layout(handle, function);
  if (node == STARPU_MAIN_RAM) return borrow_host_buffer(now, handle, function);
  now.runtime->values().borrow_buffer(target, static_cast<memory_id>(node));
}

}  // namespace
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_data_ptr_register(starpu_data_handle_t handle, unsigned node) {
  const char* const function = __func__;
  session& now = checked_node(node);
  if (checked(handle).is_closed) (void)prepare(handle, sidus::detail::mode::read);
  const std::string& name = handle->target->name;
  if (node != STARPU_MAIN_RAM && !now.is_device(node))
    refuse(function, "a buffer on a disk can only be a handle's home");
  if (root_of(*handle).lent || root_of(*handle).is_named_in_cpp)
    refuse(function, fmt::format("\"{}\" is shared with C++", name));
  if (handle->lives_on_disk && node == STARPU_MAIN_RAM)
    refuse(function, fmt::format("the host's buffer of \"{}\" is a cache of its home on a disk", name));
  guarded([&] { borrow_own_buffer(now, *handle, node, function); });
}
