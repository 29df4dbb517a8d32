#pragma once

// The nodes that start and fold the values of reductions. On a device their bodies only enqueue work, and
// they run ahead like any task.

#include <array>
#include <functional>
#include <memory>

#include <sidus/reduction.hpp>

#include "exec/step_placement.hpp"

namespace sidus::detail {

/// Starts and folds are on the critical path, and folds free memory.
inline constexpr int fold_priority = 1 << 20;

/// The kinds of processor, with a worker or not, that can give this handle the identity.
[[nodiscard]] std::uint8_t starting_kinds(const reduction_rule& rule, const data& target);

/// The closure of a fold. Its node updates `into`, and reads the other handle.
struct fold_job {
  /// Its type is one of `describe_fold`'s.
  [[nodiscard]] static fold_job& of(node& self) { return operation_of<fold_job>(self); }
  static void run(void* closure, void* queue, const binding* const* bindings);
  static bool does_without(node& self, const failure& input);

  /// The kinds of processor that can run it, with a worker or not.
  [[nodiscard]] std::uint8_t kinds() const;
  [[nodiscard]] std::uint8_t processors() const { return kinds() & parts->workers.kinds(); }
  void leave_to_host(node& self) const { self.processors = processors() & bit(processor::cpu); }
  [[nodiscard]] std::array<use, 2> uses(data& from, mode how) const {
    return {use{into, into_has_value ? mode::read_write : mode::write}, use{&from, how}};
  }

  /// Both move from this. The first links without the planner, and the second goes through `submit`.
  [[nodiscard]] linked_node link(std::span<const use> named, std::span<const task_ref> after = {});
  [[nodiscard]] linked_node link_through(
      const std::function<linked_node(const submission&, std::uint8_t)>& submit, const operation_type& type,
      std::span<const use> named, std::source_location where);
  /// The type for a fold whose source is known.
  [[nodiscard]] const operation_type& plain_type() const;

  const graph_parts* parts;
  std::shared_ptr<const reduction_rule> rule;
  data* into;
  bool into_has_value;
  /// Null while it is not known, and if there is nothing to fold.
  data* source = nullptr;
  next_user wanted{};
  /// The group whose total it folds, which ends with it.
  std::shared_ptr<reduction_group> closes{};
};

/// The gate may be null.
constexpr operation_type describe_fold(const node_gate* gate) {
  operation_type type = describe_closure<fold_job>();
  type.kind = node_kind::fold;
  type.bodies[0] = &fold_job::run;
  set_device_bodies(type, &fold_job::run);
  type.does_without = &fold_job::does_without;
  type.traits = [](void* closure, processor kind) {
    return static_cast<fold_job*>(closure)->rule->traits(kind);
  };
  type.gated = gate != nullptr;
  type.gate = gate;
  return type;
}

/// Gives the handle the identity in this memory, which is of one of the `starting_kinds`.
[[nodiscard]] linked_node link_start(const graph_parts& parts, data& target, const reduction_rule& rule,
                                     memory_id memory);
/// Folds a packed handle into another.
[[nodiscard]] linked_node link_fold(const graph_parts& parts, data& into, bool into_has_value, data& from,
                                    const reduction_rule& rule);

}  // namespace sidus::detail
