// Allocating and pinning the program's own buffers.

#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <unordered_map>

#include <fmt/format.h>

#include "starpu/data/disks.hpp"
#include "starpu/data/memory.hpp"
#include "starpu/data/subsystems.hpp"

namespace sidus::detail::capi {

constinit thread_local bool is_already_counted = false;

namespace {

constexpr int usual_flags = STARPU_MALLOC_PINNED | STARPU_MALLOC_COUNT;

/// The host buffers whose end takes more than `free`. It is emptied at shutdown, which they may outlast.
struct block_table {
  struct block {
    std::size_t counted_bytes = 0;
    bool is_pinned = false;
  };

  std::mutex lock;
  std::unordered_map<void*, block> blocks;
};

block_table& noted_blocks() {
  static block_table& all = *new block_table;
  return all;
}

std::atomic<std::size_t> block_alignment{cache_line};
std::atomic<int> host_flags{usual_flags};
std::atomic<starpu_malloc_hook> own_malloc{nullptr};
std::atomic<starpu_free_hook> own_free{nullptr};

/// What one CUDA device has pinned is pinned for them all. Null if there is none.
accelerator* pinning_device() {
  return running != nullptr && running->runtime->workers().count(processor::cuda) != 0 ? &device_of(1)
                                                                                       : nullptr;
}

/// Arrays that the engine allocates come from its own pool, unless the program has chosen otherwise.
void apply_allocator() {
  if (running != nullptr && (own_malloc != nullptr || block_alignment > cache_line))
    running->runtime->host().use_own_allocator();
}

void forget_block(void* address) {
  std::unique_lock held(noted_blocks().lock);
  const auto found = noted_blocks().blocks.extract(address);
  held.unlock();
  if (!found) return;
  if (found.mapped().is_pinned) pinning_device()->unpin(address);
  if (found.mapped().counted_bytes != 0)
    starpu_memory_deallocate(STARPU_MAIN_RAM, found.mapped().counted_bytes);
}

bool count_allocation(std::size_t bytes, int flags) {
  // A default budget gives way, and so does one that a disk stands behind.
  engine& runtime = *running->runtime;
  const bool gives_way = !runtime.host().is_strict() || runtime.values().has_swap_space();
  // A layout may allocate while it is being swapped out.
  thread_local bool is_shedding = false;
  pager* const paging = runtime.values().paged();
  if (paging != nullptr && (flags & STARPU_MALLOC_NORECLAIM) == 0 && !is_shedding) {
    const scoped_flag shedding(is_shedding);
    paging->shed(bytes);
  }
  const bool insists = (flags & (STARPU_MALLOC_NORECLAIM | STARPU_MEMORY_WAIT)) == STARPU_MALLOC_NORECLAIM;
  const int if_full = static_cast<int>(
      gives_way || insists ? STARPU_MEMORY_OVERFLOW : flags & (STARPU_MEMORY_WAIT | STARPU_MEMORY_OVERFLOW));
  return starpu_memory_allocate(STARPU_MAIN_RAM, bytes, if_full) == 0;
}

}  // namespace

void start_allocation(session& /*now*/) {
  host_flags = usual_flags;
  apply_allocator();
}

void stop_allocation(session& /*now*/) {
  const std::lock_guard held(noted_blocks().lock);
  for (const auto& [address, block] : std::exchange(noted_blocks().blocks, {})) {
    if (block.is_pinned) pinning_device()->unpin(address);
    if (block.counted_bytes != 0) starpu_memory_deallocate(STARPU_MAIN_RAM, block.counted_bytes);
  }
}
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_malloc_flags(void** address, size_t bytes, int flags) {
  if (address == nullptr) refuse("starpu_malloc", "the place for the address is NULL");
  *address = nullptr;
  block_table::block noted;
  if ((flags & STARPU_MALLOC_COUNT) != 0 && running != nullptr && !is_already_counted) {
    if (!count_allocation(bytes, flags)) return -ENOMEM;
    noted.counted_bytes = bytes;
  }
  int status = 0;
  if (const starpu_malloc_hook hook = own_malloc) {
    status = hook(STARPU_MAIN_RAM, address, bytes, flags);
  } else {
    sidus::detail::accelerator* pinner = (flags & STARPU_MALLOC_PINNED) != 0 ? pinning_device() : nullptr;
    // Pinning takes whole pages, which two buffers must not share.
    const std::size_t unit = std::max(
        block_alignment.load(), pinner != nullptr ? static_cast<std::size_t>(sysconf(_SC_PAGESIZE)) : 1);
    const std::size_t whole = (std::max<std::size_t>(bytes, 1) + unit - 1) / unit * unit;
    status = whole >= bytes && posix_memalign(address, unit, whole) == 0 ? 0 : -ENOMEM;
    noted.is_pinned = status == 0 && pinner != nullptr && pinner->pin(*address, whole);
  }
  if (status != 0 && noted.counted_bytes != 0) starpu_memory_deallocate(STARPU_MAIN_RAM, bytes);
  if (status == 0 && (noted.is_pinned || noted.counted_bytes != 0)) {
    const std::lock_guard held(noted_blocks().lock);
    noted_blocks().blocks[*address] = noted;
  }
  return status;
}

int starpu_free_flags(void* address, size_t bytes, int flags) {
  if (address == nullptr) return 0;
  forget_block(address);
  if (const starpu_free_hook hook = own_free) return hook(STARPU_MAIN_RAM, address, bytes, flags);
  std::free(address);
  return 0;
}

int starpu_malloc(void** address, size_t bytes) {
  return starpu_malloc_flags(address, bytes, STARPU_MALLOC_PINNED);
}
int starpu_free(void* address) { return starpu_free_noflag(address, 0); }
int starpu_free_noflag(void* address, size_t bytes) {
  return starpu_free_flags(address, bytes, STARPU_MALLOC_PINNED);
}

void starpu_malloc_set_align(size_t alignment) {
  if (!std::has_single_bit(alignment)) refuse(__func__, fmt::format("{} is not a power of two", alignment));
  block_alignment = std::max(block_alignment.load(), alignment);
  apply_allocator();
}

void starpu_malloc_set_hooks(starpu_malloc_hook malloc_hook, starpu_free_hook free_hook) {
  own_malloc = malloc_hook;
  own_free = free_hook;
  apply_allocator();
}

uintptr_t starpu_malloc_on_node_flags(unsigned node, size_t bytes, int flags) {
  void* address = nullptr;
  if (node == STARPU_MAIN_RAM) {
    if (starpu_malloc_flags(&address, bytes, flags) != 0) return 0;
  } else if (checked_node(node).is_device(node)) {
    address = running->runtime->workers()
                  .device_at(static_cast<sidus::detail::memory_id>(node))
                  .buffers()
                  .allocate(std::max<std::size_t>(bytes, 1));
  } else {
    address = disk_at(node).allocate(bytes);
  }
  return reinterpret_cast<uintptr_t>(address);
}

void starpu_free_on_node_flags(unsigned node, uintptr_t address, size_t bytes, int flags) {
  void* buffer = reinterpret_cast<void*>(address);
  if (node == STARPU_MAIN_RAM) {
    starpu_free_flags(buffer, bytes, flags);
  } else if (buffer != nullptr && running != nullptr && checked_node(node).is_device(node)) {
    running->runtime->workers().device_at(static_cast<sidus::detail::memory_id>(node)).buffers().free(buffer);
  } else if (buffer != nullptr && running != nullptr) {
    disk_at(node).free(buffer, bytes);
  }
}

uintptr_t starpu_malloc_on_node(unsigned node, size_t bytes) {
  return starpu_malloc_on_node_flags(node, bytes, host_flags);
}
void starpu_free_on_node(unsigned node, uintptr_t address, size_t bytes) {
  starpu_free_on_node_flags(node, address, bytes, host_flags);
}

void starpu_malloc_on_node_set_default_flags(unsigned node, int flags) {
  if (node == STARPU_MAIN_RAM) host_flags = flags;
}

int starpu_memory_pin(void* address, size_t bytes) {
  sidus::detail::accelerator* pinner = pinning_device();
  if (pinner == nullptr || bytes == 0) return 0;
  const std::lock_guard held(noted_blocks().lock);
  if (const auto found = noted_blocks().blocks.find(address);
      found != noted_blocks().blocks.end() && found->second.is_pinned)
    return 0;
  if (!pinner->pin(address, bytes)) return -1;
  noted_blocks().blocks[address].is_pinned = true;
  return 0;
}

int starpu_memory_unpin(void* address, size_t /*bytes*/) {
  const std::lock_guard held(noted_blocks().lock);
  const auto found = noted_blocks().blocks.find(address);
  if (found == noted_blocks().blocks.end()) return 0;
  if (std::exchange(found->second.is_pinned, false)) pinning_device()->unpin(address);
  if (found->second.counted_bytes == 0) noted_blocks().blocks.erase(found);
  return 0;
}
