#pragma once

#include "data/coherence.hpp"
#include "exec/admission.hpp"
#include "exec/executor.hpp"
#include "exec/handle_factory.hpp"
#include "exec/node_builder.hpp"

namespace sidus::detail {

class host_accesses;
class outside_events;

/// What it takes to put the engine's own nodes, and private handles, in the graph.
struct graph_parts {
  thread_registry& threads;
  const worker_inventory& workers;
  coherence& values;
  failure_log& failures;
  admission& memory;
  node_builder& builder;
  handle_factory& handles;
  executor& flow;
  const host_accesses& accesses;
  outside_events& events;
};

}  // namespace sidus::detail
