#pragma once

#include <memory>
#include <vector>

#include <sidus/counters.hpp>
#include <sidus/memory.hpp>

#include "data/coherence.hpp"
#include "exec/worker_inventory.hpp"
#include "sched/thread_registry.hpp"
#include "trace/monitor.hpp"
#include "trace/recorder.hpp"

namespace sidus::detail {

/// Adds up the counts that a runtime's parts keep, for the program, the trace and the progress line.
class SIDUS_INTERNAL statistics {
 public:
  statistics(const thread_registry& threads, const worker_inventory& workers, host_memory& host,
             const coherence& values)
      : threads_(threads), workers_(workers), host_(host), values_(values) {}

  /// The workers are known. `trace` may be null.
  void start(const settings& wanted, recorder* trace);
  /// No task is left.
  void stop(recorder* trace);

  // Any thread may call these.
  [[nodiscard]] runtime_counters counters() const;
  [[nodiscard]] std::vector<memory_usage> memories() const;
  [[nodiscard]] message_tallies& messages() { return messages_; }

 private:
  /// Without the sums over the memories.
  [[nodiscard]] runtime_counters task_counters() const;

  const thread_registry& threads_;
  const worker_inventory& workers_;
  host_memory& host_;
  const coherence& values_;
  alignas(cache_line) message_tallies messages_;
  std::unique_ptr<monitor> monitor_;
};

}  // namespace sidus::detail
