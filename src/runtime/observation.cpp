// The engine's part in traces, counters and the progress line.

#include "runtime/engine.hpp"
#include "trace/monitor.hpp"

namespace sidus::detail {

void engine::start_observing() {
  if (trace_) {
    using trace_format::memory_kind;
    trace_->describe_workers(workers(processor::cpu));
    trace_->describe_memory(memory_id::host, memory_kind::host, host_.budget().aim, "host");
    for (std::uint8_t number = 0; const auto& device : devices_) {
      const memory_usage usage = device->usage();
      trace_->describe_memory(memory_id{++number},
                              device->kind() == processor::cuda ? memory_kind::cuda : memory_kind::opencl,
                              usage.budget, usage.name);
    }
  }
  const bool shows_progress = settings_.progress.value_or(false);
  const bool summarises = settings_.stats.value_or(false);
  if (!shows_progress && !summarises) return;
  const auto busy_share = [this, all = workers_[0] + workers_[1] + workers_[2]] {
    double busy = 0;
    for (const thread_state* state = threads_.first(); state != nullptr; state = state->next)
      busy += state->working.load(std::memory_order_relaxed) ? 1 : 0;
    return busy / all;
  };
  monitor_ = std::make_unique<monitor>(
      monitored_runtime{[this] { return task_counters(); }, [this] { return memories(); }, busy_share},
      shows_progress, summarises);
}

void engine::stop_observing() {
  monitor_.reset();
  if (trace_) trace_->ended(task_counters().tasks_submitted);
}

runtime_counters engine::task_counters() const {
  const auto sum = [this](tally task_tally::*count) {
    std::uint64_t total = 0;
    for (const thread_state* state = threads_.first(); state != nullptr; state = state->next)
      total += (state->tasks.*count).read();
    return total;
  };
  runtime_counters counts;
  counts.tasks_on_devices = sum(&task_tally::on_devices);
  counts.tasks_failed = sum(&task_tally::failed);
  counts.tasks_finished = sum(&task_tally::finished);
  counts.tasks_submitted = sum(&task_tally::submitted);
  counts.messages_sent = messages_.sent.messages.read();
  counts.bytes_sent = messages_.sent.bytes.read();
  counts.messages_received = messages_.received.messages.read();
  counts.bytes_received = messages_.received.bytes.read();
  return counts;
}

runtime_counters engine::counters() const {
  runtime_counters counts = task_counters();
  for (const auto& device : devices_) {
    const memory_usage usage = device->usage();
    counts.bytes_to_devices += usage.bytes_in;
    counts.bytes_from_devices += usage.bytes_out;
  }
  for (const memory_usage& usage : memories()) counts.evictions += usage.evictions;
  return counts;
}

}  // namespace sidus::detail
