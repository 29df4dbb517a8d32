#include "runtime/statistics.hpp"

namespace sidus::detail {

void statistics::start(const settings& wanted, recorder* trace) {
  if (trace != nullptr) {
    trace->describe_workers(workers_.count(processor::cpu));
    trace->describe_memory(memory_id::host, processor::cpu, host_.budget().aim, "host");
    for (std::uint8_t number = 0; const auto& device : workers_.devices()) {
      const memory_usage usage = device->usage();
      trace->describe_memory(memory_id{++number}, device->kind(), usage.budget, usage.name);
    }
  }
  const bool shows_progress = wanted.progress.value_or(false);
  const bool summarises = wanted.stats.value_or(false);
  if (!shows_progress && !summarises) return;
  const auto busy_share = [this, all = static_cast<double>(workers_.size())] {
    double busy = 0;
    for (const thread_state* state = threads_.first(); state != nullptr; state = state->next)
      busy += state->working.load(std::memory_order_relaxed) ? 1 : 0;
    return busy / all;
  };
  monitor_ = std::make_unique<monitor>(
      monitored_runtime{[this] { return task_counters(); }, [this] { return memories(); }, busy_share},
      shows_progress, summarises);
}

void statistics::stop(recorder* trace) {
  monitor_.reset();
  if (trace != nullptr) trace->ended(task_counters().tasks_submitted);
}

runtime_counters statistics::task_counters() const {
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

runtime_counters statistics::counters() const {
  runtime_counters counts = task_counters();
  for (const auto& device : workers_.devices()) {
    const memory_usage usage = device->usage();
    counts.bytes_to_devices += usage.bytes_in;
    counts.bytes_from_devices += usage.bytes_out;
  }
  for (const memory_usage& usage : memories()) counts.evictions += usage.evictions;
  return counts;
}

std::vector<memory_usage> statistics::memories() const {
  std::vector<memory_usage> all{host_.usage()};
  for (const auto& device : workers_.devices()) all.push_back(device->usage());
  if (pager* const disk = values_.paged()) all.push_back(disk->usage());
  return all;
}

}  // namespace sidus::detail
