#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include "arrays/tile_batches.hpp"
#include "cluster/cluster_state.hpp"

namespace sidus::detail {

/// How a loop's tiles are shared among tasks.
struct task_shape {
  processor kind = processor::cpu;
  std::size_t tiles = 1;
  std::size_t pieces = 1;
};

/// What a neighbour waits for goes ahead of the loop's other tasks.
[[nodiscard]] inline int raised(int priority, int levels) {
  return std::min(priority, std::numeric_limits<int>::max() - levels) + levels;
}

/// Submits this rank's tasks of a loop over arrays: one for each batch. If few tiles are free of other ranks'
/// cells, a large tile on CPUs has one task for its core instead, and one for each box of its rim.
class loop_submitter {
 public:
  loop_submitter(cluster_state& cluster, const loop_request& wanted, const task_shape& shape)
      : cluster_(cluster), wanted_(wanted), shape_(shape) {}

  // One for each of the loop's uses, in their order.
  void add(const tile_batches& of_array) { operands_.push_back({&of_array, {}}); }
  void add(use handle) { operands_.push_back({nullptr, handle}); }

  void submit(loop_space space);

 private:
  struct operand {
    const tile_batches* plan;
    use handle;
  };
  /// What a task covers: a batch that needs no message, one that does, or a part of one.
  enum class part : std::uint8_t { inner, outer, core, rim };

  [[nodiscard]] bool awaits_message(std::size_t batch) const;
  /// Returns false, having done nothing, if the core is too small.
  [[nodiscard]] bool submit_in_parts(std::size_t batch, loop_space space);
  void submit_task(std::size_t batch, const loop_space& space, part covered, std::size_t pieces);

  cluster_state& cluster_;
  const loop_request& wanted_;
  const task_shape shape_;
  std::vector<operand> operands_;
};

}  // namespace sidus::detail
