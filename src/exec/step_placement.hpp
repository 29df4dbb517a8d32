#pragma once

// Where a fold or a switch of views runs: in the memory for which the fewest bytes have to move. Such a step
// takes little time beside its copies, so `placement`, which would try it elsewhere now and then, is left no
// choice.

#include <optional>

#include "exec/graph_parts.hpp"

namespace sidus::detail {

inline constexpr place_set every_place = ~place_set{0};

/// The node that a step is planned for.
struct next_user {
  place_set places = every_place;
  /// How much of what the step writes it needs.
  std::size_t bytes = 0;
};

[[nodiscard]] inline bool has_device_kind(std::uint8_t kinds) { return kinds > bit(processor::cpu); }
/// The memories of the workers of these kinds.
[[nodiscard]] place_set places_of(const worker_inventory& workers, std::uint8_t kinds);

/// For a step whose predecessors are all issued or finished. The CPU's bit in `kinds` allows the host, even
/// if it has no worker. Nothing is returned if none of those memories can take the step.
[[nodiscard]] std::optional<memory_id> nearest_memory(const worker_inventory& workers, node& step,
                                                      std::uint8_t kinds, next_user wanted);
/// Leaves the scheduler only this device for a node that the caller holds, and that has a body for it.
void confine(const worker_inventory& workers, node& step, memory_id device);

/// Sends a step to its nearest memory. If a device then turns it away, the gate is asked again. `Job` is the
/// node's closure, and has `parts`, `wanted`, `kinds()` and `leave_to_host(node&)`.
template <class Job>
class placing_gate : public node_gate {
 public:
  constexpr placing_gate() : node_gate(true) {}

  bool admit(node& step) const override {
    const Job& job = operation_of<Job>(step);
    job.parts->threads.mine().count_ready(step);
    const std::optional<memory_id> memory = nearest_memory(job.parts->workers, step, job.kinds(), job.wanted);
    if (!memory) {
      // It fails as a task would.
      step.gated = false;
      step.processors = job.kinds() & job.parts->workers.kinds();
    } else if (*memory == memory_id::host) {
      job.leave_to_host(step);
    } else {
      confine(job.parts->workers, step, *memory);
    }
    return true;
  }

  bool admit_ahead(node& step, memory_id device) const override {
    const Job& job = operation_of<Job>(step);
    if (nearest_memory(job.parts->workers, step, job.kinds(), job.wanted) != device) return false;
    confine(job.parts->workers, step, device);
    return true;
  }

  bool may_be_followed(node& /*issued*/) const override { return true; }

 protected:
  ~placing_gate() = default;
};

}  // namespace sidus::detail
