#pragma once

// What a wait does after its tasks have ended: it puts values in the memory that their handles borrow.
//
// Each value comes as it would for any reader on the host, through a node of the graph. So devices keep their
// copies, and other threads may go on submitting.

#include <source_location>

#include "exec/graph_planner.hpp"
#include "exec/host_accesses.hpp"
#include "exec/program_waits.hpp"

namespace sidus::detail {

/// Both functions block until the memory is up to date. They return the reason, which is in the failure log
/// too, if a value that has not failed cannot get there. Thread-safe.
class SIDUS_INTERNAL write_backs {
 public:
  write_backs(const graph_parts& parts, graph_planner& plans, program_waits& waits,
              const host_accesses& accesses)
      : parts_(parts), plans_(plans), waits_(waits), accesses_(accesses) {}

  [[nodiscard]] failure_ptr all(std::source_location where);
  [[nodiscard]] failure_ptr one(data& target, std::source_location where);

 private:
  class batch;

  const graph_parts& parts_;
  graph_planner& plans_;
  program_waits& waits_;
  const host_accesses& accesses_;
};

}  // namespace sidus::detail
