#include "exec/view_steps.hpp"

#include <algorithm>

#include "base/diagnostics.hpp"
#include "exec/ordering_steps.hpp"
#include "plan/tiling.hpp"

namespace sidus::detail {
namespace {

/// Every task on the new view waits for the switch.
constexpr int switch_priority = 1 << 20;

struct view_step {
  const graph_parts* parts;
  /// That of the first side, if that is a view.
  partition_state::standing before;
  /// How many children the first side has, or 0 if it is the parent.
  std::size_t left_count;
};

/// Takes the value from the handles that it writes.
struct view_fence : view_step {
  static constexpr node_kind kind_of_node = node_kind::event;

  static bool give_up_values(node& self, node* waiter) {
    return std::ranges::all_of(self.accesses(), [&](node_access each) {
      return !each.writes() || coherence::give_up(data_of(each), waiter);
    });
  }
  static bool try_ahead(node& self) {
    data_of(self.accesses().front()).root->views_run_ahead.store(true);
    return give_up_values(self, nullptr);
  }
  bool start(node& self, const failure_ptr& /*failed_input*/) const {
    return parts->workers.device_count() == 0 || give_up_values(self, &self);
  }
};

/// Gives one side the value of the other.
struct view_switch : view_step {
  template <class Item>
  [[nodiscard]] std::span<Item> side(std::span<Item> all, bool is_source) const {
    const std::size_t split = std::max<std::size_t>(left_count, 1);
    return is_source == is_from_first_side ? all.first(split) : all.subspan(split);
  }

  /// On the host, what it has gathered on one side is thereby on the other.
  bool start(node& self, failure_ptr failed_input) const {
    for (const node_access access : failed_input ? self.accesses() : std::span<node_access>()) {
      // A value that could not come home must not land on the other side's later.
      if ((data_of(access).status.load() & data::on_host) == 0)
        coherence::mark_failed(data_of(access), failed_input);
    }
    for (const node_access access : side(self.accesses(), false)) {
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

  bool is_from_first_side;
};

/// The same for views that a device can copy.
struct region_switch : view_switch {
  static void on_device(void* closure, void* queue, const binding* const* bindings) {
    const region_switch& job = *static_cast<region_switch*>(closure);
    job.members.front()->root->views_run_ahead.store(true);
    const tiling whole = job.tiles->whole();
    const tiling& first_side = job.left_tiles ? *job.left_tiles : whole;
    const tiling& from = job.is_from_first_side ? first_side : *job.tiles;
    const tiling& to = job.is_from_first_side ? *job.tiles : first_side;
    const std::span bound(bindings, job.members.size());
    static_cast<stream*>(queue)->copy_boxes(
        from.copies_to(to, job.side(bound, true).data(), job.side(bound, false).data()));

    const auto is_on_host = [](const data* source) { return (source->status.load() & data::on_host) != 0; };
    if (!std::ranges::all_of(job.side(std::span(job.members), true), is_on_host)) return;
    for (data* target : job.side(std::span(job.members), false)) job.parts->values.note_on_host(*target);
  }

  [[nodiscard]] std::uint8_t kinds() const {
    // One device's write-backs land in order, but another's could bring an old value home after the new one.
    const auto has_stale_write_back = [](data* member) {
      return (member->status.load() & data::writing_back) != 0 && coherence::write_back_is_stale(*member);
    };
    const bool must_wait =
        parts->workers.device_count() > 1 && std::ranges::any_of(members, has_stale_write_back);
    return must_wait ? bit(processor::cpu) : parts->workers.kinds() | bit(processor::cpu);
  }
  static void leave_to_host(node& self) { self.processors = 0; }

  std::shared_ptr<const tiling> tiles;
  std::shared_ptr<const tiling> left_tiles;
  /// The handles of its node, in their order.
  std::vector<data*> members;
  next_user wanted;
};

struct region_switch_gate final : placing_gate<region_switch> {};
constexpr region_switch_gate gate_of_region_switches;

constexpr operation_type region_switch_type = [] {
  operation_type type = describe_operation<region_switch>();
  set_device_bodies(type, &region_switch::on_device);
  type.gated = true;
  type.gate = &gate_of_region_switches;
  return type;
}();

const view_step* as_view_step(node& any) {
  if (any.type == &region_switch_type) return &operation_of<region_switch>(any);
  if (any.type == &type_of_operation<view_switch>) return &operation_of<view_switch>(any);
  return as_ordering_step<view_fence>(any);
}

}  // namespace

linked_node link_view_step(const graph_parts& parts, const plan_step& step, next_user wanted) {
  using enum plan_step::action;
  const label name("regroup", step.where);
  const view_step common{&parts, *step.before, step.left_tiles ? step.left_tiles->child_count() : 0};
  if (step.what == fence) return link_ordering_step(view_fence{common}, name, step.uses);

  const view_switch on_host{common, step.left_tiles || step.before == partition_state::standing::closed};
  std::size_t bytes = 0;
  for (const use& each : on_host.side(std::span(step.uses), false)) bytes += each.target->bytes();
  wanted.bytes = std::min(wanted.bytes, bytes);
  // An operation on the host has each part sent home as soon as its kernel is issued.
  const bool is_all_for_host = wanted.places == only(memory_id::host) && wanted.bytes == bytes;
  if (step.what != change_view || is_all_for_host)
    return parts.builder.link_operation(on_host, name, step.uses);

  region_switch job{on_host, step.tiles, step.left_tiles, std::vector<data*>(step.uses.size()), wanted};
  std::ranges::transform(step.uses, job.members.begin(), &use::target);
  const auto devices = static_cast<std::uint8_t>(parts.workers.kinds() & ~bit(processor::cpu));
  return parts.builder.link({name, &region_switch_type, &job, step.uses, switch_priority}, devices);
}

std::optional<view_membership> membership_before(node& blocked, std::size_t index) {
  using enum partition_state::standing;
  const view_step* const step = as_view_step(blocked);
  if (step == nullptr) return std::nullopt;
  const std::span<const node_access> accesses = blocked.accesses();
  const data* const last = &data_of(accesses.back());
  if (step->left_count == 0) return view_membership{last, step->before, index == 0};
  if (index < step->left_count)
    return view_membership{&data_of(accesses[step->left_count - 1]), step->before, false};
  return view_membership{last, step->before == writing ? closed : reading, false};
}

}  // namespace sidus::detail
