#include "cluster/cluster_recording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "base/diagnostics.hpp"
#include "cluster/mpi_cluster.hpp"
#include "replay/recording_registry.hpp"

namespace sidus::detail {
namespace {

/// Lanes have no credit, so the ranks meet before a rank that only sends can have left more than this many
/// messages unread.
constexpr std::size_t most_unread_messages = 8192;

/// One rank's number, as a contribution. It is an internal task, so it is never cancelled.
struct vote {
  static constexpr operation_type describe() {
    operation_type made = describe_closure<vote>();
    made.bodies[0] = [](void* closure, void* /*queue*/, const binding* const* bindings) {
      std::size_t& least = *static_cast<std::size_t*>(bindings[0]->address);
      least = std::min(least, static_cast<vote*>(closure)->number);
    };
    return made;
  }
  std::size_t number;
};
constexpr operation_type vote_type = vote::describe();

}  // namespace

recording_state* open_recording(const message_port& port, const label& call) {
  recording_state* const open = recording_state::of(port.runtime().threads().mine());
  if (open == nullptr) return nullptr;
  if (open->layer() == nullptr || !static_cast<const cluster_layer*>(open->layer())->belongs_to(port)) {
    misuse(call.where,
           fmt::format("\"{}\" is a cluster's, so only that cluster's record() can keep it", call.text));
  }
  return open;
}

bool is_recorded(const message_port& port, recorded_step::role role, const label& call,
                 std::span<const use> targets, const std::function<void(std::span<const use>)>& action) {
  recording_state* const open = open_recording(port, call);
  if (open == nullptr) return false;
  // One step for each handle, as a run takes discards one by one.
  for (const use& each : targets) {
    open->add_action(
        role, call, {&each, 1},
        [each, action] {
          action({&each, 1});
        },
        port.size() == 1 && membership_of(*each.target).kin == nullptr, open->layer());
  }
  return true;
}

void before_move(const message_port& port, const label& call) {
  require_not_recording(port, call);
  port.runtime().recordings().note_move();
}

task cluster_layer::submit(const submission& wanted, bool is_run) {
  if (!is_run || !has_peers()) return cluster_->tasks().submit(wanted);
  const rank_choice here{rank_choice::rule::named, cluster_->messages().rank()};
  submission placed = wanted;
  placed.executor = &here;
  return cluster_->tasks().submit(placed);
}

void cluster_layer::require_valid(std::source_location where) const {
  cluster_->messages().require_may_wait_for_messages(where);
}

std::optional<replay_layer::lane_round> cluster_layer::list_lane_steps(const step_list& steps) {
  const message_port& port = cluster_->messages();
  if (dynamic_cast<mpi_cluster*>(cluster_.get()) == nullptr || port.threading() == thread_support::funneled)
    return std::nullopt;
  const std::lock_guard held(submission_lock());
  messages_ = std::make_shared<lane_messages>(cluster_->runtime());
  in_lanes_.clear();
  // A send goes right behind the step that gives its value, or else before all steps.
  std::vector<std::vector<lane_step>> listed(1);
  std::unordered_map<const data*, std::size_t> written_in;
  for (const std::shared_ptr<recorded_step>& step : steps) {
    if (step->what == recorded_step::role::hint) continue;
    if (step->what != recorded_step::role::task || !step->after_steps.empty() || !step->after_tasks.empty())
      return std::nullopt;
    const int executor =
        step->layer != nullptr ? cluster_->tasks().choose_executor(step->as_submitted()) : port.rank();
    std::vector<lane_step> here;
    for (const use& each :
         step->layer != nullptr ? std::span<const use>(step->uses) : std::span<const use>()) {
      if (each.how == mode::scratch || each.how == mode::reduce) return std::nullopt;
      const membership& shared = membership_of(*each.target);
      const int owner = shared.rules.owner;
      if (shared.rules.family || !cluster_->tasks().is_home_of(*each.target)) return std::nullopt;
      in_lanes_.push_back(each.target);
      if (owner == executor || (shared.is_replicated() && !writes(each))) continue;
      if (writes(each) || executor == mpi::every_rank) return std::nullopt;
      if (owner != port.rank() && executor != port.rank()) continue;
      // Both ends see every such read, but not always the writes between two, so the value travels for each.
      lane_message* const message =
          is_worth_shedding(*each.target)
              ? nullptr
              : messages_->add(*each.target, {owner == port.rank() ? executor : owner, owner == port.rank()});
      if (message == nullptr) return std::nullopt;
      (owner == port.rank() ? listed[written_in[each.target]] : here).push_back({nullptr, message});
    }
    if (executor != port.rank() && executor != mpi::every_rank) continue;
    here.push_back({step.get()});
    for (const use& each : step->uses) {
      if (writes(each)) written_in[each.target] = listed.size();
    }
    listed.push_back(std::move(here));
  }
  lane_round round{
      {},
      std::max<std::size_t>(2, most_unread_messages / std::max<std::size_t>(1, messages_->most_to_a_peer()))};
  for (const std::vector<lane_step>& each : listed)
    round.steps.insert(round.steps.end(), each.begin(), each.end());
  return round;
}

std::size_t cluster_layer::least_of_all(std::size_t mine, std::source_location where) {
  static const reduction<std::size_t> least(std::numeric_limits<std::size_t>::max(), std::ranges::min);
  const label name("replay", where);
  const data_pointer total = cluster_->runtime().handles().create({name, sizeof mine, {}});
  cluster_->handles().give_owner(*total, cluster_->handles().reserve_ids(1), 0);
  const use contribution{total.get(), mode::reduce, door::inside(least)};
  cluster_->tasks().open_reduction(contribution, where);
  vote closure{mine};
  (void)submit({name, &vote_type, &closure, {&contribution, 1}, 0}, true);
  const use result{total.get(), mode::read};
  const access_guard held = cluster_->tasks().acquire({&result, 1}, where);
  return *static_cast<const std::size_t*>(total->host.address);
}

void cluster_layer::begin_lanes() { messages_->begin(static_cast<mpi_cluster&>(*cluster_).direct_ranks()); }

void cluster_layer::end_lanes() {
  messages_->end();
  // The round before has left the directory of copies as each round in lanes would have.
  const std::lock_guard held(submission_lock());
  for (data* target : in_lanes_) {
    membership& shared = membership_of(*target);
    shared.users = {};
    shared.current().copies().next_version();
  }
}

}  // namespace sidus::detail

namespace sidus::mpi {

recording cluster::record(const std::function<void()>& submit_round, graphs use, std::source_location where) {
  state_->messages().require_open(where);
  detail::engine& running = state_->runtime();
  auto made = std::make_shared<detail::recording_state>(running.shared_from_this(), running.recordings(),
                                                        std::make_unique<detail::cluster_layer>(state_), use);
  made->record(submit_round, where);
  return detail::door::make<recording>(std::move(made));
}

void cluster::replay(const recording& round, std::size_t rounds, std::source_location where) {
  detail::recording_state* const kept = detail::door::inside(round);
  if (kept == nullptr) detail::misuse(where, "replay() was given an empty or moved-from recording");
  const auto* const layer = static_cast<const detail::cluster_layer*>(kept->layer());
  if (layer == nullptr || !layer->belongs_to(state_->messages()))
    detail::misuse(where, "replay() was given a recording that this cluster has not made");
  kept->replay(rounds, where);
}

}  // namespace sidus::mpi
