#pragma once

#include "exec/back_pressure.hpp"
#include "exec/task_submitter.hpp"

namespace sidus::detail {

/// What recordings use of their engine.
struct replay_parts {
  const graph_parts& graph;
  graph_planner& plans;
  task_submitter& submissions;
  back_pressure& pace;
  scheduler& scheduling;
  program_waits& waits;
  wait_room& room;
  stall_watch& stalls;
  progress& polled;
  outside_events& events;
  const host_accesses& accesses;
  /// The checking mode and shuffling want every task as a node of its own.
  bool probes_tasks;
  bool is_traced;
};

}  // namespace sidus::detail
