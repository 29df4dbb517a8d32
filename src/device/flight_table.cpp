#include "device/flight_table.hpp"

#include <algorithm>

#include "device/batch_queues.hpp"

namespace sidus::detail {
namespace {

// The bounds of run-ahead. Each stream may always have two tasks: one running, and one whose inputs are on
// the way.
constexpr std::size_t flight_limit = 256;
constexpr double load_limit_ns = 3e6;

}  // namespace

flight& flight_table::add(node& task, std::size_t stream_index, task_batch* batch) {
  const std::size_t count = batch != nullptr ? batch->tasks.size() : 1;
  const float expected_ns =
      count > 1 ? static_cast<float>(count) * batch->queue->task_ns() : task.expected_ns;
  on_stream_[stream_index].load_ns += expected_ns;
  ++tasks_;
  return on_stream_[stream_index].flights.emplace_back(flight{&task, batch, expected_ns});
}

stream_mask flight_table::used_streams() const {
  stream_mask used = 0;
  for (std::size_t index = 0; index != streams_.compute_count(); ++index)
    used |= on_stream_[index].flights.empty() ? 0U : 1U << index;
  return used;
}

bool flight_table::has_room() const {
  if (tasks_ < 2 * streams_.compute_count()) return true;
  if (tasks_ >= flight_limit) return false;
  double total_ns = 0;
  for (const stream_flights& each : on_stream_) total_ns += each.load_ns;
  return total_ns < load_limit_ns;
}

ended_flight flight_table::end_oldest(device_stream& used, bool may_measure) {
  stream_flights& there = on_stream_[used.index()];
  const flight& oldest = there.flights.front();
  // This comes first, so that a fault here leaves the flight in the table.
  const nanoseconds took = may_measure && oldest.ended != nullptr && !oldest.task->failed
                               ? std::max(oldest.host_time, used.queue().between(oldest.began, oldest.ended))
                               : not_timed;
  const ended_flight over{*oldest.task, used.index(), took, oldest.finishes_on_thread, oldest.batch};
  const float expected_ns = oldest.expected_ns;
  if (oldest.began != nullptr) used.queue().recycle(oldest.began, true);
  if (oldest.ended != nullptr) used.queue().recycle(oldest.ended, true);
  for (replica* source : oldest.loans) --source->loans;
  there.flights.pop_front();
  if (&there != &on_stream_.back()) {
    --tasks_;
    there.load_ns = there.flights.empty() ? 0 : there.load_ns - expected_ns;
  }
  return over;
}

}  // namespace sidus::detail
