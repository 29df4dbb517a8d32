// Handles whose home is a disk. The value is read at registration, lives as any that Sidus allocated does,
// swap space included, and is written back when the handle is unregistered.

#include <fmt/core.h>

#include "starpu/handle.hpp"
#include "starpu/services/disks.hpp"

namespace sidus::detail::capi {
namespace {

constexpr const char* registering_on_disk = "starpu_data_register";

bool copies_in_pieces(const handle_state& handle) {
  return handle.ops->copy_methods != nullptr && handle.ops->copy_methods->any_to_any != nullptr;
}

/// Null unless the layout has one pointer.
void* object_of(const handle_state& handle, unsigned node) {
  return handle.ops->to_pointer != nullptr ? handle.ops->to_pointer(handle.descriptor(node), node) : nullptr;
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
  require_whole_transfer(disk.ops.full_read(disk.base, object_of(handle, node), &packed, &bytes, 0), "read",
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
  require_whole_transfer(disk.ops.full_write(disk.base, object_of(handle, node), packed, bytes), "write",
                         node);
  starpu_free_on_node_flags(0, reinterpret_cast<std::uintptr_t>(packed), bytes, 0);
}

bool check_disk_home(handle_state& handle) {
  const auto node = static_cast<unsigned>(handle.home);
  const plugged_disk& disk = disk_at(node, registering_on_disk);
  const void* object = object_of(handle, node);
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

}  // namespace sidus::detail::capi
