#include "exec/graph_reduction.hpp"

#include <bit>

#include "exec/host_accesses.hpp"
#include "exec/ordering_steps.hpp"
#include "exec/outside_events.hpp"
#include "exec/reduction_steps.hpp"
#include "sched/running_task.hpp"

namespace sidus::detail {
namespace {

constexpr auto in_place_mode =
    static_cast<mode>(static_cast<unsigned>(mode::reduce) | static_cast<unsigned>(mode::commute));

/// Follows the contributions in place, and fails the value if one of them has failed.
struct in_place_end {
  static constexpr node_kind kind_of_node = node_kind::event;

  static bool try_ahead(node& self) {
    coherence::apply_deferred_failure(data_of(self.accesses().front()));
    return true;
  }
  static bool start(node& self, const failure_ptr& /*failed_input*/) { return try_ahead(self); }

  const graph_parts* parts;
};

}  // namespace

bool graph_reduction::may_start_in_place(memory_id device) const {
  if (target_.has_value || rule_->order == fold_order::fixed || !target_.is_array || target_.slow_path ||
      (starting_kinds(*rule_, target_) & bit(parts_.workers.device_at(device).kind())) == 0)
    return false;
  // The contributions will wait for the handle's earlier users, so the program must not be holding those up.
  return rule_->follows_earlier_users ||
         (!parts_.accesses.any_held_or_asked_for() && !parts_.events.holds_up_work());
}

node_access graph_reduction::next_contribution() {
  if (!copies_) {
    std::vector<task_ref> earlier;
    if (rule_->follows_earlier_users) earlier = in_place_on_ ? std::vector{start_} : current_group(target_);
    copies_ = std::make_unique<reduction_group>(parts_, target_, *rule_, earlier);
  }
  return copies_->next_contribution();
}

node_access graph_reduction::next_contribution(place_set places, std::vector<linked_node>& linked) {
  // A body's scope counts on contributions that wait for nothing.
  if (!std::has_single_bit(places) || places == only(memory_id::host) || running_task::current() != nullptr)
    return next_contribution();
  const memory_id device = first_of(places);
  if (may_start_in_place(device)) {
    start_ = ref_to(linked.emplace_back(link_start(parts_, target_, *rule_, device)).self);
    in_place_on_ = device;
  }
  return in_place_on_ == device ? node_access(&target_, in_place_mode) : next_contribution();
}

void graph_reduction::close(next_user wanted, std::vector<linked_node>& linked) {
  const use what{&target_, mode::write};
  if (in_place_on_)
    linked.push_back(link_ordering_step(in_place_end{&parts_}, label("regroup", target_.where), {&what, 1}));
  if (copies_) reduction_group::close(std::move(copies_), target_, wanted, linked);
}

}  // namespace sidus::detail
