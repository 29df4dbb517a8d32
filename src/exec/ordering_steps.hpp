#pragma once

// Steps that move no data, such as fences and discards. They only order other nodes, and may change a status.
//
// A device's streams order the uses of each replica by themselves. So once all of such a step's predecessors
// are issued on one device, the step is *passed*: it takes effect, and counts as issued there too. Its
// successors can then run ahead as if it were not there. It still finishes only after its predecessors.

#include "exec/graph_parts.hpp"

namespace sidus::detail {

/// Counts a step that has taken effect as issued. The caller holds its token.
void pass_step(const graph_parts& parts, node& step, memory_id device);
/// Passing a step may pass its successors, on the same stack. This says when that has gone deep enough.
[[nodiscard]] bool may_pass_step();

/// `Step` is an operation (graph/operation.hpp) with `parts`, and with `bool try_ahead(node&)`, which does
/// what `start` would unless that has to wait.
template <class Step>
struct passing_gate final : node_gate {
  constexpr passing_gate() : node_gate(true) {}

  bool admit(node& step) const override {
    operation_of<Step>(step).parts->threads.mine().count_ready(step);
    step.processors = 0;
    return true;
  }
  bool admit_ahead(node& step, memory_id device) const override {
    const Step& closure = operation_of<Step>(step);
    if (may_pass_step() && closure.try_ahead(step)) pass_step(*closure.parts, step, device);
    return false;
  }
  bool may_be_followed(node& /*passed*/) const override { return true; }
};

template <class Step>
inline constexpr passing_gate<Step> gate_of_passing_step{};

template <class Step>
inline constexpr operation_type type_of_passing_step = [] {
  operation_type type = describe_operation<Step>();
  type.gated = true;
  type.gate = &gate_of_passing_step<Step>;
  return type;
}();

/// Without a device, it is a plain operation.
template <class Step>
[[nodiscard]] linked_node link_ordering_step(Step step, const label& name, std::span<const use> uses) {
  const graph_parts& parts = *step.parts;
  // It has no body. Naming the devices only has its predecessors tell it when they are issued.
  const auto devices = static_cast<std::uint8_t>(parts.workers.kinds() & ~bit(processor::cpu));
  const operation_type* type = devices != 0 ? &type_of_passing_step<Step> : &type_of_operation<Step>;
  return parts.builder.link({name, type, &step, uses, 0}, devices);
}

/// Null unless the node is such a step.
template <class Step>
[[nodiscard]] const Step* as_ordering_step(node& any) {
  const bool is_one = any.type == &type_of_passing_step<Step> || any.type == &type_of_operation<Step>;
  return is_one ? &operation_of<Step>(any) : nullptr;
}

[[nodiscard]] linked_node link_fence(const graph_parts& parts, std::span<const use> uses,
                                     std::source_location where);
/// Leaves the handle without a value and, if it `frees`, without buffers.
[[nodiscard]] linked_node link_discard(const graph_parts& parts, data& target, bool frees,
                                       std::source_location where);

}  // namespace sidus::detail
