#include "exec/graph_sink.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "exec/reduction_group.hpp"

namespace sidus::detail {
namespace {

struct view_fence : fence_operation {
  std::optional<partition_state::standing> before;
};

/// Its node names the parent, and then the children. What it has gathered on one side is thereby on the
/// other.
struct switch_operation {
  bool start(node& self, failure_ptr failed_input) const {
    for (const node_access access : failed_input ? self.accesses() : std::span<node_access>()) {
      // A value that could not come home must not land on the other side's later.
      if ((data_of(access).status.load() & data::on_host) == 0)
        coherence::mark_failed(data_of(access), failed_input);
    }
    for (const node_access access : opens ? self.accesses().subspan(1) : self.accesses().first(1)) {
      data& target = data_of(access);
      try {
        if (!failed_input) parts->values.claim_host(target);
      } catch (const error& no_room) {
        failed_input = parts->failures.add(located(target.where, no_room.what()));
      }
      if (failed_input) coherence::mark_failed(target, failed_input);
    }
    return true;
  }

  const graph_parts* parts;
  bool opens;
};

struct discard_operation {
  static constexpr node_kind kind_of_node = node_kind::release;

  bool start(node& self, const failure_ptr& /*failed_input*/) const {
    data& target = data_of(self.accesses().front());
    frees ? values->free_buffers(target) : values->forget(target);
    return true;
  }

  coherence* values;
  bool frees;
};

linked_node link_step(const graph_parts& parts, const plan_step& step) {
  using enum plan_step::action;
  const label regroup("regroup", step.where);
  if (step.what == fence)
    return parts.builder.link_operation(view_fence{{}, step.before}, regroup, step.uses);
  if (step.what == open_view || step.what == close_view)
    return parts.builder.link_operation(switch_operation{&parts, step.what == open_view}, regroup, step.uses);
  const linked_node linked = parts.builder.link_operation(discard_operation{&parts.values, step.what == free},
                                                          label("discard", step.where), step.uses);
  if (step.what == free) parts.memory.frees(linked.self, *step.uses.front().target);
  return linked;
}

}  // namespace

std::optional<partition_state::standing> standing_before(node& blocked) {
  using enum partition_state::standing;
  if (blocked.type == &type_of_operation<view_fence>) return operation_of<view_fence>(blocked).before;
  if (blocked.type != &type_of_operation<switch_operation>) return std::nullopt;
  return operation_of<switch_operation>(blocked).opens ? closed : writing;
}

graph_sink::~graph_sink() {
  for (const linked_node each : linked_) parts_.flow.launch(each);
}

void graph_sink::add(const plan_step& step) {
  // Being ordered as a writer gives a handle no value.
  std::vector<data*> valueless;
  for (const use& each : step.uses) {
    if (!each.target->has_value) valueless.push_back(each.target);
  }
  linked_.push_back(link_step(parts_, step));
  for (data* target : valueless) target->has_value = false;
}

std::unique_ptr<open_reduction> graph_sink::begin_reduction(data& target, const reduction_rule& rule) {
  auto group = std::make_unique<reduction_group>(parts_, target, rule);
  parts_.values.outdated().add(target);
  return group;
}

void graph_sink::note_contribution(open_reduction& group) {
  static_cast<reduction_group&>(group).fold_complete_pairs(linked_);
}

void graph_sink::end_reduction(std::unique_ptr<open_reduction> group, data& target) {
  reduction_group::close(std::unique_ptr<reduction_group>(static_cast<reduction_group*>(group.release())),
                         target, linked_);
}

void graph_sink::prepare_for_views(data& parent, std::source_location where) {
  data& root = *parent.root;
  // A switch then never fails for want of memory. While earlier tasks hold it, the switch waits for it
  // instead.
  if (!parts_.memory.is_crowded(root.bytes()) && !parts_.memory.reserve(root))
    misuse(where, fmt::format("cannot partition \"{}\": {}", parent.name, parts_.values.no_room(parent)));
  if (root.paging) parts_.values.note_partitioned(root);
}

}  // namespace sidus::detail
