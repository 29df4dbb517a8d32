// How much of each memory node is in use.

#include "starpu/data/memory.hpp"

#include <limits>
#include <thread>

#include <fmt/format.h>

#include "starpu/data/subsystems.hpp"

namespace sidus::detail::capi {
namespace {

/// What the program has counted on nodes other than the host, whose budget the engine keeps.
std::array<std::atomic<std::size_t>, STARPU_MAXNODES> counted_on_node{};

memory_usage usage_of(unsigned node, const char* function = __builtin_FUNCTION()) {
  // Without a runtime there is no limit, and nothing is counted.
  if (running == nullptr) return {"", std::numeric_limits<std::size_t>::max()};
  session& now = checked_node(node, function);
  if (node == STARPU_MAIN_RAM) return now.runtime->host().usage();
  const std::vector<memory_usage> all = now.runtime->counts().memories();
  // All disks after the first hold only the handles that are registered on them.
  memory_usage usage =
      node < all.size() ? all[node] : memory_usage{"disk", std::numeric_limits<std::size_t>::max()};
  if (now.is_device(node))
    usage.used = now.runtime->workers().device_at(static_cast<memory_id>(node)).buffers().used().live;
  usage.used += counted_on_node[node];
  return usage;
}

bool has_room_for(unsigned node, std::size_t bytes) {
  const starpu_ssize_t available = starpu_memory_get_available(node);
  return available < 0 || static_cast<std::size_t>(available) >= bytes;
}

starpu_ssize_t sum_over_nodes(starpu_ssize_t (*amount)(unsigned)) {
  starpu_ssize_t total = 0;
  for (unsigned node = 0; node != starpu_memory_nodes_get_count(); ++node)
    total += std::max<starpu_ssize_t>(amount(node), 0);
  return total;
}

}  // namespace

void start_memory_counts(session& /*now*/) { std::ranges::fill(counted_on_node, 0); }

session& checked_node(unsigned node, const char* function) {
  session& now = current(function);
  if (node >= now.memory_nodes)
    refuse(function, fmt::format("there is no memory node {}; they are 0 to {}", static_cast<int>(node),
                                 now.memory_nodes - 1));
  return now;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

starpu_ssize_t starpu_memory_get_total(unsigned node) {
  return std::max<starpu_ssize_t>(static_cast<starpu_ssize_t>(usage_of(node).budget), -1);
}

starpu_ssize_t starpu_memory_get_available(unsigned node) {
  const starpu_ssize_t total = starpu_memory_get_total(node);
  return total < 0 ? -1
                   : std::max<starpu_ssize_t>(total - static_cast<starpu_ssize_t>(usage_of(node).used), 0);
}

size_t starpu_memory_get_used(unsigned node) { return usage_of(node).used; }
starpu_ssize_t starpu_memory_get_total_all_nodes() { return sum_over_nodes(starpu_memory_get_total); }
starpu_ssize_t starpu_memory_get_available_all_nodes() { return sum_over_nodes(starpu_memory_get_available); }

size_t starpu_memory_get_used_all_nodes() {
  return static_cast<size_t>(sum_over_nodes(
      [](unsigned node) { return static_cast<starpu_ssize_t>(starpu_memory_get_used(node)); }));
}

int starpu_memory_allocate(unsigned node, size_t bytes, int flags) {
  static std::mutex counting;
  if (running == nullptr) return 0;
  session& now = checked_node(node);
  for (;; starpu_memory_wait_available(node, bytes)) {
    const std::lock_guard held(counting);
    if ((flags & STARPU_MEMORY_OVERFLOW) != 0 || has_room_for(node, bytes)) {
      node == STARPU_MAIN_RAM ? now.runtime->host().charge_program(bytes)
                              : void(counted_on_node[node] += bytes);
      return 0;
    }
    if ((flags & STARPU_MEMORY_WAIT) == 0 || bytes > usage_of(node).budget) return -ENOMEM;
  }
}

void starpu_memory_deallocate(unsigned node, size_t bytes) {
  if (running == nullptr) return;
  session& now = checked_node(node);
  node == STARPU_MAIN_RAM ? now.runtime->host().refund_program(bytes) : void(counted_on_node[node] -= bytes);
}

void starpu_memory_wait_available(unsigned node, size_t bytes) {
  if (has_room_for(node, bytes)) return;
  if (is_in_kernel_or_callback()) {
    // Other workers, or the program's threads, may give the memory back.
    while (!has_room_for(node, bytes)) std::this_thread::sleep_for(std::chrono::microseconds(100));
    return;
  }
  const sidus::detail::watched_wait watched(running->runtime->stalls(), __func__);
  running->runtime->waits().until([&] { return has_room_for(node, bytes); },
                                  sidus::detail::wait_style::polling);
}

void starpu_data_display_memory_stats() {
  if (running == nullptr) return;
  for (const sidus::memory_usage& each : current().runtime->counts().memories()) {
    fmt::print(stderr, "{}: {} bytes in use, at most {}; {} copied in, {} out; {} evictions\n", each.name,
               each.used, each.peak, each.bytes_in, each.bytes_out, each.evictions);
  }
}

void starpu_display_stats() { starpu_data_display_memory_stats(); }
