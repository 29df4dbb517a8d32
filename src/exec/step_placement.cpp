#include "exec/step_placement.hpp"

#include <algorithm>

namespace sidus::detail {
namespace {

place_set every_device(const worker_inventory& workers) { return (2U << workers.device_count()) - 2; }

bool reads_value_with(node& step, std::uint32_t bits) {
  return std::ranges::any_of(step.accesses(), [&](node_access each) {
    return each.reads() && (data_of(each).status.load(std::memory_order_relaxed) & bits) != 0;
  });
}

}  // namespace

place_set places_of(const worker_inventory& workers, std::uint8_t kinds) {
  place_set places = (kinds & bit(processor::cpu)) != 0 ? only(memory_id::host) : 0;
  for (std::size_t index = 0; index != workers.device_count(); ++index) {
    if ((kinds & bit(workers.devices()[index]->kind())) != 0) places |= 2U << index;
  }
  return places;
}

std::optional<memory_id> nearest_memory(const worker_inventory& workers, node& step, std::uint8_t kinds,
                                        next_user wanted) {
  const auto suits_user = [&](memory_id memory) { return (wanted.places & only(memory)) != 0; };
  const auto bytes_to_move = [&](memory_id memory) {
    return missing_bytes(step, memory) + (suits_user(memory) ? 0 : wanted.bytes);
  };
  std::optional<memory_id> best;
  if ((kinds & bit(processor::cpu)) != 0) best = memory_id::host;
  // `confine` has ruled out all devices but one, so that one has turned it away.
  const bool was_turned_away = step.notes().refused_by == every_device(workers);
  if (was_turned_away || reads_value_with(step, data::failed)) return best;

  const footprint needed = footprint_of(step);
  for (place_set left = places_of(workers, kinds) & every_device(workers); left != 0; left &= left - 1) {
    const memory_id memory = first_of(left);
    const device_worker& device = workers.device_at(memory);
    if (device.has_failed() || !needed.fits(device.room())) continue;
    const bool holds_some = reads_value_with(step, status_bit(memory));
    const bool wins_tie = holds_some && suits_user(memory);
    if (!best || (holds_some && bytes_to_move(memory) < bytes_to_move(*best) + (wins_tie ? 1 : 0)))
      best = memory;
  }
  return best;
}

void confine(const worker_inventory& workers, node& step, memory_id device) {
  step.processors = bit(workers.device_at(device).kind());
  node::device_notes notes = step.notes();
  notes.refused_by = every_device(workers) & ~only(device);
  step.set_notes(notes);
}

}  // namespace sidus::detail
