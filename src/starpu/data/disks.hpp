#pragma once

// The disks of a C program. Each is a memory node, whose buffers are objects of its `starpu_disk_ops`.
// Together they are also the engine's swap space.

#include <starpu.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

namespace sidus::detail::capi {

struct session;

class plugged_disk {
 public:
  /// `base` is what `plug` returned.
  plugged_disk(const starpu_disk_ops& operations, void* plugged, std::size_t room)
      : ops(operations), base(plugged), room_(room) {}
  ~plugged_disk();
  plugged_disk(const plugged_disk&) = delete;
  plugged_disk& operator=(const plugged_disk&) = delete;

  /// Null if there is no room.
  [[nodiscard]] void* allocate(std::size_t bytes);
  void free(void* object, std::size_t bytes);
  /// Both throw `std::system_error`.
  void read(void* object, std::size_t offset, std::span<std::byte> bytes) const;
  void write(void* object, std::size_t offset, std::span<const std::byte> bytes) const;

  const starpu_disk_ops ops;
  void* const base;

 private:
  std::atomic<std::size_t> room_;
};

/// Refuses a node that is no disk.
[[nodiscard]] plugged_disk& disk_at(unsigned node, const char* function = __builtin_FUNCTION());

/// starpu_interface_copy, where one node is a disk and the other is the host or a disk.
void copy_with_disk(std::uintptr_t from, std::size_t from_offset, unsigned from_node, std::uintptr_t to,
                    std::size_t to_offset, unsigned to_node, std::size_t bytes);

/// Gives the engine a pager if it has none, for the handles that swap to their homes.
void start_pager(session& now);

// A handle whose home is a disk (disk_home.cpp).

/// Refuses one that cannot be moved there. Returns whether the disk has a value for it.
[[nodiscard]] bool check_disk_home(_starpu_data_state& handle);
/// The caller holds the handle on the host.
void load_from_disk(_starpu_data_state& handle);
void store_on_disk(_starpu_data_state& handle);

// The swapping functions of `data_interface` (disk_home.cpp).

/// Whether the handle's layout can allocate and fill a buffer on one of the disks.
[[nodiscard]] bool can_swap_to_disk(const _starpu_data_state& handle);
[[nodiscard]] bool swap_out(_starpu_data_state& handle);
void swap_in(_starpu_data_state& handle);
void forget_swapped(_starpu_data_state& handle) noexcept;

/// Whether the object is a file of the built-in operations' that was empty when it was opened
/// (directory_disk.cpp).
[[nodiscard]] bool is_empty_file(const plugged_disk& disk, const void* object);

}  // namespace sidus::detail::capi
