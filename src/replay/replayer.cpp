#include "replay/replayer.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>

#include "replay/run_plan.hpp"

namespace sidus::detail {
namespace {

/// Placement tries each body a few times before it settles.
constexpr unsigned most_observed_rounds = 12;
/// Starting lanes costs about as much as submitting this many tasks.
constexpr std::size_t least_lane_tasks = 256;
/// Ranks meet to agree on lanes only if this many rounds are left, and after as many that they have observed.
constexpr std::size_t least_rounds_with_peers = 16, rounds_before_meeting = 3;
/// What a rank says at that meeting, if not how many rounds it can run.
constexpr std::size_t never_in_lanes = 0, not_in_lanes_now = 1;
/// So that a lane's count cannot overflow.
constexpr std::size_t most_lane_rounds = std::size_t{1} << 30;

}  // namespace

replayer::replayer(const replay_parts& parts, const step_list& steps, replay_layer* layer,
                   graphs use_of_graphs)
    : parts_(parts),
      steps_(steps),
      layer_(layer),
      graphs_(use_of_graphs),
      has_messages_(std::ranges::any_of(
          steps, [](const auto& step) { return step->what == recorded_step::role::message; })),
      to_runtime_([this](const submission& wanted) {
        parts_.pace.before_task(wanted.name);
        return parts_.submissions.submit(wanted);
      }),
      to_layer_([this](const submission& wanted) { return layer_->submit(wanted, false); }),
      to_this_rank_([this](const submission& wanted) { return layer_->submit(wanted, true); }) {}

bool replayer::may_merge() const {
  if (parts_.probes_tasks || has_messages_ || parts_.room.is_paused() ||
      parts_.accesses.any_held_or_asked_for() || parts_.events.holds_up_work())
    return false;
  // A cluster's replay is collective, so its own transfers will end.
  return layer_ != nullptr || std::ranges::none_of(parts_.polled.sources(), &progress_source::has_open_work);
}

void replayer::replay(std::size_t rounds, std::source_location where) {
  const bool merges = may_merge();
  // A balancer times each task by itself.
  const auto is_stale = [](const item& each) {
    return each.run &&
           (each.run->is_spoiled() || std::ranges::any_of(each.run->steps(), [](const auto& step) {
              return step->what == recorded_step::role::task && !step->can_be_merged();
            }));
  };
  if (std::ranges::any_of(items_, is_stale)) group_into_runs();

  bool tries_lanes = true;
  for (std::size_t done = 0, submitted = 1; done != rounds; ++submitted) {
    submit_round(merges, where);
    ++done;
    if (!tries_lanes || !may_use_lanes_ || (has_peers() ? submitted < rounds_before_meeting : !is_settled_))
      continue;
    done += try_lanes(rounds - done, merges, where);
    tries_lanes = false;
  }
}

void replayer::submit_round(bool merges, std::source_location where) {
  if (merges && !is_settled_) return observe_round(where);
  if (!merges || items_.empty()) {
    for (const std::shared_ptr<recorded_step>& step : steps_) submit(*step, false);
    return;
  }
  bool is_spoiled = false;
  for (const item& each : items_) {
    each.run ? submit(*each.run, where) : submit(*each.step, false);
    is_spoiled = is_spoiled || (each.run && each.run->is_spoiled());
  }
  if (is_spoiled) group_into_runs();
}

void replayer::submit(recorded_step& step, bool observed) {
  if (step.what != recorded_step::role::task) return step.action();
  step.submit_through(step.layer != nullptr ? to_layer_ : to_runtime_, observed);
}

void replayer::submit(device_run& run, std::source_location where) {
  const worker_inventory& workers = parts_.graph.workers;
  const auto has_value = [&](data* total) {
    return plainly_has_value(*total) || parts_.plans.has_value(*total);
  };
  std::optional<task> submitted;
  try {
    if (!workers.device_at(workers.memory_of(run.place().kind, run.place().index)).has_failed() &&
        std::ranges::all_of(run.totals(), has_value))
      submitted = run.submit_through(run.steps().back()->layer != nullptr ? to_this_rank_ : to_runtime_);
  } catch (const error&) {
    // Some handle has no value. The tasks themselves say which of them needs it.
  }
  if (!submitted) {
    for (const std::shared_ptr<recorded_step>& step : run.steps()) submit(*step, false);
  } else if (warm_up_waits_ != 0 && run.is_warming_up()) {
    // CUDA refuses some of the program's own calls while a stream is being captured.
    --warm_up_waits_;
    wait_for(*submitted, where);
  }
}

void replayer::wait_for(const task& submitted, std::source_location where) {
  const watched_wait watched(parts_.stalls, "replay()", where);
  parts_.waits.for_task(ref_of(submitted), has_peers() ? wait_style::polling : wait_style::until_rung);
}

void replayer::observe_round(std::source_location where) {
  for (const std::shared_ptr<recorded_step>& step : steps_) submit(*step, true);
  std::vector<worker> places;
  places.reserve(steps_.size());
  bool has_choice = false;
  for (const std::shared_ptr<recorded_step>& step : steps_) {
    if (step->can_be_merged()) {
      wait_for(step->last, where);
      has_choice = has_choice ||
                   !std::has_single_bit(unsigned{bodies_of(step->type())} & parts_.graph.workers.kinds());
    }
    places.push_back(step->ran_on.load(std::memory_order_relaxed));
  }
  ++observed_;
  const bool is_same = std::exchange(places_, places) == places;
  is_settled_ =
      observed_ == most_observed_rounds || (is_same && (!has_choice || observed_ > most_observed_rounds / 2));
  if (is_settled_) group_into_runs();
}

bool replayer::can_join_run(const recorded_step& step) const {
  const worker place = step.ran_on.load(std::memory_order_relaxed);
  if (place.kind == processor::cpu || !step.is_local || !step.can_be_merged() || !step.is_capturable ||
      !step.type().may_capture || step.type().batches[static_cast<std::size_t>(place.kind)] != nullptr)
    return false;
  return std::ranges::all_of(step.uses, [&](const use& each) {
    const auto* rule = static_cast<const reduction_rule*>(each.details);
    return each.how != mode::reduce ||
           (rule->order == fold_order::any && (rule->starts_on & bit(place.kind)) != 0);
  });
}

void replayer::group_into_runs() {
  const worker_inventory& workers = parts_.graph.workers;
  std::vector<run_candidate> candidates;
  candidates.reserve(steps_.size());
  for (const std::shared_ptr<recorded_step>& step : steps_) {
    run_candidate& next = candidates.emplace_back(run_candidate{step->uses});
    next.is_discard = step->what == recorded_step::role::discard && step->is_local;
    if (!can_join_run(*step)) continue;
    const worker place = step->ran_on;
    const memory_id memory = workers.memory_of(place.kind, place.index);
    next.group = 2 * static_cast<std::size_t>(memory) + (step->layer != nullptr ? 1 : 0);
    // The rest is for the next run's inputs, and for what cannot be evicted.
    next.room = workers.device_at(memory).room().total / 3;
  }
  items_.clear();
  warm_up_waits_ = 0;
  for (const std::vector<std::size_t>& members : plan_runs(candidates)) {
    if (members.size() == 1) {
      items_.push_back({nullptr, steps_[members.front()].get()});
      continue;
    }
    step_list steps;
    for (const std::size_t index : members) steps.push_back(steps_[index]);
    const worker place = steps.back()->ran_on;
    const bool may_capture =
        graphs_ == graphs::where_possible &&
        workers.device_at(workers.memory_of(place.kind, place.index)).device().info.has_graphs;
    items_.push_back({std::make_shared<device_run>(parts_, std::move(steps), place, may_capture), nullptr});
    warm_up_waits_ += 2;
  }
  if (warm_up_waits_ == 0) items_.clear();
}

std::size_t replayer::tasks_in_graphs() const {
  std::size_t count = 0;
  for (const item& each : items_) count += each.run ? each.run->tasks_in_graph() : 0;
  return count;
}

std::shared_ptr<const lane_schedule> replayer::schedule_lanes() {
  // Lanes know nothing of policies, and leave no events.
  if (parts_.is_traced || !parts_.scheduling.allows_shortcut()) return nullptr;
  auto made = std::make_shared<lane_schedule>();
  made->owners = steps_;
  if (has_peers()) {
    std::optional<replay_layer::lane_round> listed = layer_->list_lane_steps(steps_);
    if (!listed) return nullptr;
    made->steps = std::move(listed->steps);
    most_lane_rounds_ = listed->most_rounds;
  } else {
    for (const std::shared_ptr<recorded_step>& step : steps_) {
      if (step->what != recorded_step::role::hint) made->steps.push_back({step.get()});
    }
  }

  // The times of single short tasks are mostly noise, so each counts as the mean of its kind.
  using kind = std::pair<const task_type*, std::string_view>;
  std::map<kind, std::pair<double, double>> sums;
  std::unordered_map<const data*, const void*> views;
  for (const lane_step& step : made->steps) {
    for (const use& each : step.uses()) {
      if (each.how == mode::reduce || each.how == mode::scratch || each.target->slow_path ||
          views.try_emplace(each.target->root, view_of(*each.target)).first->second != view_of(*each.target))
        return nullptr;
    }
    if (step.task == nullptr) continue;
    if (!step.task->can_be_merged() || step.task->ran_on.load() != worker{}) return nullptr;
    const worker_choice chosen = step.task->as_submitted().workers;
    if (chosen.pinned || chosen.group != nullptr) return nullptr;
    auto& [sum, count] = sums[{&step.task->type(), step.task->name().text}];
    sum += step.task->least_ns;
    ++count;
  }
  constexpr float message_ns = 300;
  std::vector<lane_candidate> candidates;
  candidates.reserve(made->steps.size());
  for (const lane_step& step : made->steps) {
    lane_candidate& next =
        candidates.emplace_back(lane_candidate{step.uses(), message_ns, step.task == nullptr});
    if (next.is_message) continue;
    const auto [sum, count] = sums[{&step.task->type(), step.task->name().text}];
    next.cost_ns = static_cast<float>(sum / count);
  }
  const auto cpus = static_cast<std::size_t>(parts_.graph.workers.count(processor::cpu));
  std::optional<lane_plan> plan = cpus != 0 ? plan_lanes(candidates, cpus) : std::nullopt;
  if (!plan) return nullptr;
  made->plan = std::move(*plan);
  return made;
}

std::size_t replayer::try_lanes(std::size_t rounds, bool merges, std::source_location where) {
  if (has_peers() ? rounds < least_rounds_with_peers || !layer_->may_use_lanes()
                  : !merges || (rounds < least_lane_tasks && rounds * steps_.size() < least_lane_tasks))
    return 0;
  const bool is_ready = merges && is_settled_;
  if (is_ready && !lanes_) lanes_ = schedule_lanes();
  const bool is_metered = lanes_ && std::ranges::any_of(lanes_->steps, [](const lane_step& step) {
                            return step.task != nullptr && !step.task->can_be_merged();
                          });
  if (!has_peers()) {
    may_use_lanes_ = lanes_ != nullptr;
    if (!lanes_ || is_metered) return 0;
    rounds = std::min(rounds, most_lane_rounds);
    (void)run_in_lanes(parts_, lanes_, rounds, where);
    return rounds;
  }

  const bool may_become_ready = !parts_.probes_tasks && !has_messages_;
  const std::size_t offer = !is_ready    ? (may_become_ready ? not_in_lanes_now : never_in_lanes)
                            : !lanes_    ? never_in_lanes
                            : is_metered ? not_in_lanes_now
                                         : std::min(most_lane_rounds_, most_lane_rounds);
  std::size_t done = 0;
  while (done != rounds) {
    const std::size_t agreed = layer_->least_of_all(offer, where);
    may_use_lanes_ = agreed != never_in_lanes;
    if (agreed <= not_in_lanes_now) break;
    const std::size_t now = std::min(agreed, rounds - done);
    layer_->begin_lanes();
    const task turn = run_in_lanes(parts_, lanes_, now, where);
    {
      const watched_wait watched(parts_.stalls, "replay()", where);
      parts_.waits.for_task(ref_of(turn));
    }
    layer_->end_lanes();
    done += now;
  }
  return done;
}

}  // namespace sidus::detail
