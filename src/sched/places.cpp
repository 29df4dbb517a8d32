#include "sched/places.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "driver/device_kinds.hpp"

namespace sidus::detail {

std::string describe(worker which) {
  if (static_cast<std::size_t>(which.kind) >= processor_kinds)
    return fmt::format("worker {} of an unknown kind", which.index);
  return fmt::format("{} {} {}", about_kind(which.kind).name,
                     which.kind == processor::cpu ? "worker" : "device", which.index);
}

std::size_t missing_bytes(node& task, memory_id place) {
  std::size_t total = 0;
  for (const node_access access : task.accesses()) {
    const data& target = data_of(access);
    // Relaxed: the answer only guides a choice.
    if (access.reads() && (target.status.load(std::memory_order_relaxed) & status_bit(place)) == 0) {
      total += target.bytes();
    }
  }
  return total;
}

place_table::place_table(std::size_t cpu_workers) : cpu_count_(cpu_workers) {
  for (int index = 0; workers_.size() != cpu_workers; ++index) workers_.push_back({processor::cpu, index});
}

void place_table::add_device(processor kind, footprint room, device_queue& queue) {
  workers_.push_back({kind, count(kind)});
  devices_.push_back({kind, room, &queue});
}

int place_table::count(processor kind) const {
  return static_cast<int>(std::ranges::count(workers_, kind, &worker::kind));
}

std::optional<worker_index> place_table::find(worker which) const {
  const auto index = static_cast<std::size_t>(which.index);
  if (which.kind == processor::cpu && index < cpu_count_) return index;
  for (worker_index worker_id = cpu_count_; worker_id != workers_.size(); ++worker_id) {
    if (workers_[worker_id] == which) return worker_id;
  }
  return std::nullopt;
}

place_set place_table::able_to_run(node& task, place_set allowed) const {
  place_set able = (task.processors & bit(processor::cpu)) != 0 ? only(memory_id::host) : 0;
  for (std::size_t index = 0; index != devices_.size(); ++index) {
    if ((task.processors & bit(devices_[index].kind)) != 0) able |= 2U << index;
  }
  return able & allowed;
}

place_set place_table::places_for(node& task, place_set allowed) const {
  if (!task.has_device_body()) return only(memory_id::host);
  const footprint needed = footprint_of(task);
  place_set places = able_to_run(task, allowed) & ~static_cast<place_set>(task.notes().refused_by);
  for (std::size_t index = 0; index != devices_.size(); ++index) {
    if (!needed.fits(devices_[index].room)) places &= ~(2U << index);
  }
  return places;
}

}  // namespace sidus::detail
