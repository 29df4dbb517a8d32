#include "exec/reduction_steps.hpp"

namespace sidus::detail {
namespace {

struct fold_gate final : placing_gate<fold_job> {};
constexpr fold_gate gate_of_folds;
constexpr operation_type host_fold_type = describe_fold(nullptr);
constexpr operation_type placed_fold_type = describe_fold(&gate_of_folds);

struct start_job {
  static void run(void* closure, void* queue, const binding* const* bindings) {
    const start_job& job = *static_cast<start_job*>(closure);
    job.rule->start(static_cast<stream*>(queue), *job.target, *bindings[0]);
  }

  static constexpr operation_type describe() {
    operation_type type = describe_closure<start_job>();
    type.kind = node_kind::fold;
    type.bodies[0] = &run;
    set_device_bodies(type, &run);
    type.traits = [](void* closure, processor kind) {
      return static_cast<start_job*>(closure)->rule->traits(kind);
    };
    return type;
  }

  std::shared_ptr<const reduction_rule> rule;
  data* target;
};
constexpr operation_type start_type = start_job::describe();

std::uint8_t kinds_for_handle(std::uint8_t kinds, const reduction_rule& rule, const data& target) {
  return rule.suits_devices(target) ? kinds : kinds & bit(processor::cpu);
}

}  // namespace

std::uint8_t starting_kinds(const reduction_rule& rule, const data& target) {
  return kinds_for_handle(rule.starts_on, rule, target);
}

void fold_job::run(void* closure, void* queue, const binding* const* bindings) {
  const fold_job& job = *static_cast<fold_job*>(closure);
  if (job.source == nullptr) return;
  auto* const line = static_cast<stream*>(queue);
  if (!job.into_has_value) {
    // The program's start need not be neutral, so it is left out if it can be.
    if (job.rule->assign(line, *job.into, *job.source, bindings)) return;
    job.rule->start(line, *job.into, *bindings[0]);
    if (line != nullptr && job.rule->traits(current_worker->kind).needs_ready_data) line->drain();
  }
  job.rule->fold(line, *job.into, *job.source, bindings);
}

bool fold_job::does_without(node& self, const failure& input) {
  fold_job& job = of(self);
  if (input.absent_from != job.into || !std::exchange(job.into_has_value, false)) return false;
  self.accesses().front() = node_access(job.into, mode::write);
  return true;
}

std::uint8_t fold_job::kinds() const {
  return kinds_for_handle(into_has_value ? rule->folds_on : rule->folds_on & rule->starts_on, *rule, *into);
}

const operation_type& fold_job::plain_type() const {
  return has_device_kind(processors()) ? placed_fold_type : host_fold_type;
}

linked_node fold_job::link_through(const std::function<linked_node(const submission&, std::uint8_t)>& submit,
                                   const operation_type& type, std::span<const use> named,
                                   std::source_location where) {
  const linked_node linked = submit({label("fold", where), &type, this, named, fold_priority}, processors());
  of(linked.self).rule->choose_streams(linked.self);
  return linked;
}

linked_node fold_job::link(std::span<const use> named, std::span<const task_ref> after) {
  node_builder& builder = parts->builder;
  return link_through(
      [&](const submission& fold, std::uint8_t kinds) { return builder.link(fold, kinds, after); },
      plain_type(), named, into->where);
}

linked_node link_start(const graph_parts& parts, data& target, const reduction_rule& rule, memory_id memory) {
  start_job job{rule.shared_from_this(), &target};
  const use what{&target, mode::write};
  const bool on_host = memory == memory_id::host;
  const std::uint8_t kind = bit(on_host ? processor::cpu : parts.workers.device_at(memory).kind());
  const linked_node linked =
      parts.builder.link({label("identity", target.where), &start_type, &job, {&what, 1}, fold_priority},
                         kind & parts.workers.kinds());
  if (!on_host) confine(parts.workers, linked.self, memory);
  rule.choose_streams(linked.self);
  return linked;
}

linked_node link_fold(const graph_parts& parts, data& into, bool into_has_value, data& from,
                      const reduction_rule& rule) {
  fold_job job{&parts, rule.shared_from_this(), &into, into_has_value, &from};
  return job.link(job.uses(from, mode::read));
}

}  // namespace sidus::detail
