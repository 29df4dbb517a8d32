// Where a handle goes when the host has no room for it, if not to the pager's own slots: to its home on a
// disk or a device, or to a buffer that its layout allocates on a disk. A home is read when the value is
// first needed, and written when the host's copy is evicted or the handle is unregistered.

#include <fmt/core.h>

#include "starpu/core/workers.hpp"
#include "starpu/data/disks.hpp"
#include "starpu/data/handle.hpp"

namespace sidus::detail::capi {
namespace {

constexpr const char* registering_on_disk = "starpu_data_register";

bool copies_in_pieces(const handle_state& handle) {
  return handle.ops->copy_methods != nullptr && handle.ops->copy_methods->any_to_any != nullptr;
}

/// The range of disks' nodes that the handle has descriptors for.
std::pair<unsigned, unsigned> disks_for(const handle_state& handle) {
  const auto first = static_cast<unsigned>(handle.target->owner->workers().device_count()) + 1;
  return {first, std::min(starpu_memory_nodes_get_count(), handle.described_nodes)};
}

void copy_with_home(handle_state& handle, bool towards_home) {
  const on_stream on_host(nullptr);
  handle.bind(STARPU_MAIN_RAM, handle.target->host);
  if (handle.lives_on_disk) return towards_home ? store_on_disk(handle) : load_from_disk(handle);
  const auto home = static_cast<unsigned>(handle.home);
  const unsigned from = towards_home ? STARPU_MAIN_RAM : home;
  const unsigned to = towards_home ? home : STARPU_MAIN_RAM;
  copy_descriptors(*handle.ops, handle.descriptor(from), from, handle.descriptor(to), to, nullptr);
}

void require_whole_transfer(int status, const char* verb, unsigned node) {
  if (status < 0)
    refuse("starpu_disk",
           fmt::format("cannot {} data whose home is memory node {}: error {}", verb, node, -status));
}

}  // namespace

void load_from_disk(handle_state& handle) {
  const auto node = static_cast<unsigned>(handle.home);
  if (copies_in_pieces(handle)) {
    handle.ops->copy_methods->any_to_any(handle.descriptor(node), node, handle.descriptor(0), 0, nullptr);
    return;
  }
  const plugged_disk& disk = disk_at(node);
  void* packed = nullptr;
  std::size_t bytes = 0;
  require_whole_transfer(disk.ops.full_read(disk.base, handle.pointer_on(node), &packed, &bytes, 0), "read",
                         node);
  require_whole_transfer(handle.ops->unpack_data(&handle, 0, packed, bytes), "unpack", node);
}

void store_on_disk(handle_state& handle) {
  const auto node = static_cast<unsigned>(handle.home);
  if (copies_in_pieces(handle)) {
    handle.ops->copy_methods->any_to_any(handle.descriptor(0), 0, handle.descriptor(node), node, nullptr);
    return;
  }
  const plugged_disk& disk = disk_at(node);
  void* packed = nullptr;
  starpu_ssize_t size = 0;
  require_whole_transfer(handle.ops->pack_data(&handle, 0, &packed, &size), "pack", node);
  const auto bytes = static_cast<std::size_t>(size);
  require_whole_transfer(disk.ops.full_write(disk.base, handle.pointer_on(node), packed, bytes), "write",
                         node);
  starpu_free_on_node_flags(0, reinterpret_cast<std::uintptr_t>(packed), bytes, 0);
}

bool check_disk_home(handle_state& handle) {
  const auto node = static_cast<unsigned>(handle.home);
  const plugged_disk& disk = disk_at(node, registering_on_disk);
  const void* object = handle.pointer_on(node);
  const bool moves_whole = object != nullptr && handle.ops->pack_data != nullptr &&
                           handle.ops->unpack_data != nullptr && disk.ops.full_read != nullptr &&
                           disk.ops.full_write != nullptr;
  if (!copies_in_pieces(handle) && !moves_whole) {
    refuse(registering_on_disk,
           "data whose home is a disk needs any_to_any, or else to_pointer, pack_data and unpack_data, and a "
           "disk "
           "with full_read and full_write");
  }
  const bool is_built_in = handle.ops->interfaceid < STARPU_MAX_INTERFACE_ID;
  if (is_built_in && object == nullptr && handle.ops->to_pointer != nullptr && handle.target->bytes() != 0)
    refuse(registering_on_disk, "the pointer is NULL; did starpu_disk_open fail?");
  return !is_built_in || object == nullptr || !is_empty_file(disk, object);
}

bool can_swap_to_disk(const handle_state& handle) {
  const auto [first, end] = disks_for(handle);
  return first < end && copies_in_pieces(handle) && handle.ops->allocate_data_on_node != nullptr;
}

bool swap_out(handle_state& handle) {
  if (handle.target->swaps_to_home) {
    if (handle.lives_on_disk || (handle.target->status >> handle.home & 1U) == 0)
      copy_with_home(handle, true);
    return true;
  }
  const on_stream on_host(nullptr);
  for (auto [node, end] = disks_for(handle); node < end; ++node) {
    if (handle.ops->allocate_data_on_node(handle.descriptor(node), node) < 0) continue;
    handle.swap_node = node;
    handle.ops->copy_methods->any_to_any(handle.descriptor(STARPU_MAIN_RAM), STARPU_MAIN_RAM,
                                         handle.descriptor(node), node, nullptr);
    return true;
  }
  return false;
}

void swap_in(handle_state& handle) {
  if (handle.target->swaps_to_home) return copy_with_home(handle, false);
  const on_stream on_host(nullptr);
  const unsigned node = handle.swap_node;
  handle.ops->copy_methods->any_to_any(handle.descriptor(node), node, handle.descriptor(STARPU_MAIN_RAM),
                                       STARPU_MAIN_RAM, nullptr);
}

void forget_swapped(handle_state& handle) noexcept {
  const unsigned node = handle.swap_node.exchange(0);
  if (node != 0 && handle.ops->free_data_on_node != nullptr)
    handle.ops->free_data_on_node(handle.descriptor(node), node);
}

}  // namespace sidus::detail::capi
