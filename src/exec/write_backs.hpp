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

/// `all` and `one` block until the memory is up to date. They return the reason, which is in the failure log
/// too, if a value that has not failed cannot get there. Thread-safe.
class SIDUS_INTERNAL write_backs {
 public:
  write_backs(const graph_parts& parts, graph_planner& plans, team_registry& teams, program_waits& waits,
              const host_accesses& accesses)
      : parts_(parts), plans_(plans), teams_(teams), waits_(waits), accesses_(accesses) {}

  [[nodiscard]] failure_ptr all(std::source_location where);
  [[nodiscard]] failure_ptr one(data& target, std::source_location where);
  /// Comes before the end of a handle whose memory is on a device, and does not wait.
  void send_home(data& target);

 private:
  class batch;

  /// For such a handle. Returns the node, which the turn launches, or null if none is needed.
  node* link_if_away(graph_planner::turn& turn, data& target, std::source_location where);

  const graph_parts& parts_;
  graph_planner& plans_;
  team_registry& teams_;
  program_waits& waits_;
  const host_accesses& accesses_;
};

}  // namespace sidus::detail
