#include "exec/worker_inventory.hpp"

#include <fmt/core.h>

#include <numeric>

#include "base/diagnostics.hpp"
#include "driver/device_kinds.hpp"

namespace sidus::detail {

worker_inventory::worker_inventory(std::size_t cpu_workers, std::array<std::string, processor_kinds> lacks)
    : kinds_(cpu_workers != 0 ? bit(processor::cpu) : 0),
      counts_{static_cast<int>(cpu_workers)},
      lacks_(std::move(lacks)) {}

device_worker& worker_inventory::add(std::unique_ptr<device_worker> started) {
  device_worker& device = *devices_.emplace_back(std::move(started));
  kinds_ |= bit(device.kind());
  ++counts_[static_cast<std::size_t>(device.kind())];
  return device;
}

void worker_inventory::note_lack(processor kind, std::string reason) {
  lacks_[static_cast<std::size_t>(kind)] = std::move(reason);
}

memory_id worker_inventory::memory_of(processor kind, int index) const {
  return static_cast<memory_id>(
      std::accumulate(counts_.begin() + 1, counts_.begin() + static_cast<int>(kind), 1 + index));
}

std::string worker_inventory::reasons(const task_type* type) const {
  std::string text;
  for (std::size_t kind = 0; kind != processor_kinds; ++kind) {
    const bool has_body = type == nullptr || type->has_body(kind);
    text += fmt::format("\n  {}: {}", device_kinds[kind].name, has_body ? lacks_[kind] : "no body");
  }
  return text;
}

void worker_inventory::refuse(const submission& wanted) const {
  throw no_worker_error(located(wanted.name.where, fmt::format("no worker can run task \"{}\"{}",
                                                               wanted.name.text, reasons(wanted.type))));
}

void worker_inventory::require_any() const {
  if (kinds_ == 0) throw no_worker_error("the runtime has no worker at all" + reasons(nullptr));
}

}  // namespace sidus::detail
