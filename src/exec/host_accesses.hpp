#pragma once

#include <atomic>
#include <span>

#include <sidus/access.hpp>

#include "exec/program_waits.hpp"
#include "exec/task_submitter.hpp"

namespace sidus::detail {

/// A C++ program's `acquire`: a node that holds its handles on the host until the program ends it.
/// Thread-safe.
class SIDUS_INTERNAL host_accesses {
 public:
  struct collaborators {
    engine* owner;
    task_submitter& submitter;
    executor& flow;
    program_waits& waits;
    wait_room& room;
    stall_watch& stalls;
    coherence& values;
    failure_log& failures;
    held_accesses& listed;
  };
  explicit host_accesses(const collaborators& with) : with_(with) {}

  /// Blocks until the values are on the host. Throws if one has failed.
  [[nodiscard]] access_guard acquire(std::span<const use> wanted, std::source_location where);
  void end(node& held) noexcept;
  [[nodiscard]] bool any() const { return count_.load() != 0; }

 private:
  const collaborators with_;
  std::atomic<int> count_{0};
};

}  // namespace sidus::detail
