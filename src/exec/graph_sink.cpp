#include "exec/graph_sink.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"
#include "exec/graph_reduction.hpp"
#include "exec/ordering_steps.hpp"
#include "exec/view_steps.hpp"

namespace sidus::detail {

graph_sink::~graph_sink() {
  for (const linked_node each : linked_) parts_.flow.launch(each);
}

next_user graph_sink::user_of(const data& member) const {
  // Each step would search a longer list again, so such a user is taken to need everything.
  constexpr std::size_t most_searched_uses = 32;
  if (user_uses_.empty() || user_uses_.size() > most_searched_uses)
    return {user_places_, member.root->bytes()};
  next_user found{user_places_};
  for (const use& each : user_uses_) {
    const bool is_first_mention = &*std::ranges::find(user_uses_, each.target, &use::target) == &each;
    if (!is_unordered(each.how) && each.target->root == member.root && is_first_mention)
      found.bytes += each.target->bytes();
  }
  return found;
}

linked_node graph_sink::link_step(const plan_step& step) const {
  using enum plan_step::action;
  data& target = *step.uses.front().target;
  if (step.before) return link_view_step(parts_, step, has_devices() ? user_of(target) : next_user{});
  if (step.what == fence) return link_fence(parts_, step.uses, step.where);
  return link_discard(parts_, target, step.what == free, step.where);
}

void graph_sink::add(const plan_step& step) {
  // Being ordered as a writer gives a handle no value.
  std::vector<data*> valueless;
  for (const use& each : step.uses) {
    if (!each.target->has_value) valueless.push_back(each.target);
  }
  linked_.push_back(link_step(step));
  for (data* target : valueless) target->has_value = false;
}

std::unique_ptr<open_reduction> graph_sink::begin_reduction(data& target, const reduction_rule& rule) {
  auto group = std::make_unique<graph_reduction>(parts_, target, rule);
  parts_.values.outdated().add(target);
  return group;
}

node_access graph_sink::contribute(open_reduction& group) {
  return static_cast<graph_reduction&>(group).next_contribution(user_places_, linked_);
}

void graph_sink::note_contribution(open_reduction& group) {
  static_cast<graph_reduction&>(group).note_contribution(linked_);
}

void graph_sink::end_reduction(std::unique_ptr<open_reduction> group, data& target) {
  next_user wanted = has_devices() ? user_of(target) : next_user{};
  wanted.bytes = std::min(wanted.bytes, target.bytes());
  static_cast<graph_reduction&>(*group).close(wanted, linked_);
}

bool graph_sink::has_devices_for(const data& parent) const {
  // The pager follows the root alone, and a switch on the host is what waits for a root's buffer.
  return has_devices() && !parent.root->paging && parent.has_host_buffer();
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
