// Each device has two buses: an even one from the host, and the next back to it.

#include <fmt/core.h>

#include "starpu/core/session.hpp"
#include "starpu/services/profiling.hpp"

namespace sidus::detail::capi {
namespace {

/// The engine's totals when the bus was last read.
struct bus_mark {
  nanoseconds time{};
  std::uint64_t bytes = 0;
  std::uint64_t copies = 0;
};
constinit std::mutex bus_marks_lock;
constinit std::array<bus_mark, std::size_t{2} * STARPU_MAXNODES> bus_marks;

int device_of_bus(int bus, const char* function = __builtin_FUNCTION()) {
  if (bus < 0 || bus >= starpu_bus_get_count()) refuse(function, fmt::format("there is no bus {}", bus));
  return bus / 2 + 1;
}

}  // namespace

void restart_buses() {
  for (int bus = 0; bus != starpu_bus_get_count(); ++bus) starpu_bus_get_profiling_info(bus, nullptr);
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_bus_get_count() {
  return running != nullptr ? 2 * static_cast<int>(running->runtime->workers().device_count()) : 0;
}
int starpu_bus_get_src(int bus) { return device_of_bus(bus) * (bus % 2); }
int starpu_bus_get_dst(int bus) { return device_of_bus(bus) * (1 - bus % 2); }

int starpu_bus_get_id(int from, int to) {
  if (running == nullptr) return -1;
  if (from == STARPU_MAIN_RAM && current().is_device(static_cast<unsigned>(to))) return 2 * to - 2;
  if (to == STARPU_MAIN_RAM && current().is_device(static_cast<unsigned>(from))) return 2 * from - 1;
  return -1;
}

int starpu_bus_get_profiling_info(int bus, starpu_profiling_bus_info* info) {
  const auto memory = static_cast<sidus::detail::memory_id>(device_of_bus(bus));
  const sidus::detail::traffic& copied = current().runtime->workers().device_at(memory).copied();
  const sidus::detail::copy_totals& totals = bus % 2 == 0 ? copied.in : copied.out;
  const std::lock_guard held(bus_marks_lock);
  const bus_mark now{profiling_clock(), totals.bytes.load(), totals.copies.load()};
  const bus_mark before = std::exchange(bus_marks[static_cast<std::size_t>(bus)], now);
  if (info != nullptr) {
    *info = {as_timespec(before.time), as_timespec(now.time - before.time),
             static_cast<long long>(now.bytes - before.bytes), static_cast<int>(now.copies - before.copies)};
  }
  return 0;
}

void starpu_profiling_bus_helper_display_summary() {
  if (!is_switched_on("STARPU_BUS_STATS")) return;
  for (int bus = 0; bus != starpu_bus_get_count(); ++bus) {
    starpu_profiling_bus_info info;
    starpu_bus_get_profiling_info(bus, &info);
    fmt::print(stderr, "node {} to node {}: {} bytes in {} copies\n", starpu_bus_get_src(bus),
               starpu_bus_get_dst(bus), info.transferred_bytes, info.transfer_count);
  }
}
