#pragma once

// What a device's worker is given when it starts.

#include <cstddef>
#include <cstdint>

#include "data/coherence.hpp"
#include "machine/core_budget.hpp"
#include "sched/parking.hpp"
#include "sched/progress.hpp"
#include "sched/scheduler.hpp"
#include "sched/task_flow.hpp"
#include "sched/wait_room.hpp"

namespace sidus::detail {

/// The parts of the runtime that a device works with.
struct device_context {
  task_flow& flow;
  coherence& values;
  failure_log& failures;
  scheduler& tasks;
  wait_room& room;
  progress& polled;
  const parking& parking_slots;
  recorder* trace;
};

/// When bodies are called on their stream's own thread.
enum class stream_threading : std::uint8_t { never, if_slow, always };

struct device_options {
  std::size_t streams;
  memory_budget budget;
  bool prefetches;
  /// Whether each body is waited for, and its inputs compared before and after.
  bool checks = false;
  stream_threading threading = stream_threading::never;
  lent_cores lent{};
};

}  // namespace sidus::detail
