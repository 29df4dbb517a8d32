#include "replay/lane_plan.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

namespace sidus::detail {
namespace {

// Rough costs on a server. They only choose between plans.
constexpr double step_ns = 40, crossing_ns = 250, submission_ns = 250, hand_over_ns = 1500;
/// Tasks this long gain little, and a lane cannot make up for one that takes longer than it did.
constexpr double long_task_ns = 20'000;

struct predecessor {
  std::size_t step;
  bool in_last_round;
};
using predecessor_lists = std::vector<std::vector<predecessor>>;

/// Orders two rounds as the graph would, and keeps the edges into the second.
predecessor_lists find_predecessors(std::span<const lane_candidate> steps) {
  struct group {
    std::optional<std::size_t> writer;
    std::vector<std::size_t> readers;
  };
  std::unordered_map<const data*, group> groups;
  const std::size_t count = steps.size();
  predecessor_lists found(count);
  for (std::size_t at = 0; at != 2 * count; ++at) {
    const auto follow = [&](std::size_t earlier) {
      if (at >= count && earlier != at) found[at - count].push_back({earlier % count, earlier < count});
    };
    for (const use& each : steps[at % count].uses) {
      group& users = groups[each.target];
      if (users.writer) follow(*users.writer);
      if (each.how == mode::read) {
        users.readers.push_back(at);
        continue;
      }
      std::ranges::for_each(std::exchange(users.readers, {}), follow);
      users.writer = at;
    }
  }
  return found;
}

bool is_receive(const lane_candidate& step) {
  return step.is_message && step.uses.front().how == mode::write;
}

/// For each task, the length of the longest chain of this round's tasks before it.
std::vector<std::size_t> find_depths(std::span<const lane_candidate> steps, const predecessor_lists& before) {
  std::vector<std::size_t> depths(steps.size());
  for (std::size_t step = 0; step != steps.size(); ++step) {
    if (steps[step].is_message) continue;
    for (const auto [earlier, in_last_round] : before[step]) {
      if (!in_last_round && !steps[earlier].is_message)
        depths[step] = std::max(depths[step], depths[earlier] + 1);
    }
  }
  return depths;
}

/// Puts before each receive the work that lies no deeper than the task behind it, and that needs no message.
/// Receives keep their order and nothing else is delayed, so no rank waits for what it would not have.
std::vector<std::size_t> hide_latency(std::span<const lane_candidate> steps) {
  constexpr std::size_t look_ahead = 256;
  const predecessor_lists before = find_predecessors(steps);
  const std::vector<std::size_t> depths = find_depths(steps, before);
  std::vector<std::size_t> order;
  std::vector<bool> is_listed(steps.size());
  const auto list = [&](std::size_t step) {
    if (!is_listed[step]) order.push_back(step);
    is_listed[step] = true;
  };
  const auto is_met = [&](predecessor earlier) { return earlier.in_last_round || is_listed[earlier.step]; };
  for (std::size_t step = 0; step != steps.size(); ++step) {
    std::optional<std::size_t> depth;
    const std::size_t end = is_receive(steps[step]) ? std::min(steps.size(), step + look_ahead) : step;
    for (std::size_t later = step; later != end; ++later) {
      if (!depth && !steps[later].is_message) depth = depths[later];
      if (!is_receive(steps[later]) && depths[later] <= depth.value_or(0) &&
          std::ranges::all_of(before[later], is_met))
        list(later);
    }
    list(step);
  }
  return order;
}

std::vector<std::size_t> choose_lanes(std::span<const lane_candidate> steps, const predecessor_lists& before,
                                      std::size_t lanes) {
  const std::vector<std::size_t> depths = find_depths(steps, before);
  std::vector<double> totals(steps.size());
  for (std::size_t step = 0; step != steps.size(); ++step)
    totals[depths[step]] += steps[step].is_message ? 0 : steps[step].cost_ns + step_ns;
  std::vector<std::size_t> chosen(steps.size());
  std::vector<double> filled(steps.size());
  std::vector<bool> is_placed(steps.size());
  for (std::size_t step = 0; step != steps.size(); ++step) {
    if (steps[step].is_message) continue;
    const double cost = steps[step].cost_ns + step_ns;
    const double middle = (filled[depths[step]] += cost) - cost / 2;
    chosen[step] = std::min(
        lanes - 1, static_cast<std::size_t>(middle / totals[depths[step]] * static_cast<double>(lanes)));
    for (const auto [earlier, in_last_round] : before[step]) {
      if (!is_receive(steps[earlier]) || is_placed[earlier]) continue;
      chosen[earlier] = chosen[step];
      is_placed[earlier] = true;
    }
  }
  for (std::size_t step = 0; step != steps.size(); ++step) {
    if (steps[step].is_message && !is_placed[step] && !before[step].empty())
      chosen[step] = chosen[before[step].front().step];
  }
  return chosen;
}

/// The time of a round, once rounds overlap as they will. Each step is in the lane that is `chosen` for it,
/// and an edge between lanes costs `crossing`. Messages may need MPI, which serves one lane at a time.
double simulate(std::span<const lane_candidate> steps, const predecessor_lists& before,
                const std::vector<std::size_t>& chosen, double crossing) {
  std::vector<double> ends(steps.size());
  std::unordered_map<std::size_t, double> free_at;
  std::array<double, 3> round_ends{};
  std::optional<std::size_t> last_message;
  for (double& round_end : round_ends) {
    // A step that is later in the list still has its end of the last round.
    for (std::size_t step = 0; step != steps.size(); ++step) {
      double& start = free_at[chosen[step]];
      const auto follow = [&](std::size_t earlier) {
        start = std::max(start, ends[earlier] + (chosen[earlier] != chosen[step] ? crossing : 0));
      };
      for (const predecessor earlier : before[step]) follow(earlier.step);
      if (steps[step].is_message) {
        if (last_message) follow(*last_message);
        last_message = step;
      }
      ends[step] = start += steps[step].cost_ns + step_ns;
      round_end = std::max(round_end, ends[step]);
    }
  }
  return round_ends[2] - round_ends[1];
}

/// The lanes take their steps in this order.
lane_plan share(std::span<const lane_candidate> steps, const predecessor_lists& before,
                std::span<const std::size_t> order, std::size_t most_lanes) {
  std::vector<std::size_t> chosen = choose_lanes(steps, before, most_lanes);
  lane_plan plan{.lanes = {}, .round_ns = simulate(steps, before, chosen, crossing_ns)};
  std::map<std::size_t, std::size_t> numbers;
  std::vector<std::int64_t> counts(steps.size());
  for (const std::size_t step : order) {
    chosen[step] = numbers.try_emplace(chosen[step], numbers.size()).first->second;
    plan.lanes.resize(numbers.size());
    plan.lanes[chosen[step]].push_back({step, {}});
    counts[step] = std::ssize(plan.lanes[chosen[step]]);
  }
  for (std::vector<lane_plan::slot>& lane : plan.lanes) {
    std::map<std::size_t, std::int64_t> awaited;  // What earlier steps of the lane have needed.
    for (lane_plan::slot& each : lane) {
      std::map<std::size_t, std::int64_t> needs;
      for (const auto [earlier, in_last_round] : before[each.step]) {
        const std::size_t other = chosen[earlier];
        const std::int64_t count = counts[earlier] - (in_last_round ? std::ssize(plan.lanes[other]) : 0);
        if (other == chosen[each.step] || (awaited.contains(other) && awaited[other] >= count)) continue;
        awaited[other] = needs[other] = count;
      }
      for (const auto& [other, count] : needs) each.needs.push_back({other, count});
    }
  }
  return plan;
}

}  // namespace

lane_plan share_among_lanes(std::span<const lane_candidate> steps, std::size_t most_lanes) {
  return share(steps, find_predecessors(steps), hide_latency(steps), most_lanes);
}

std::optional<lane_plan> plan_lanes(std::span<const lane_candidate> steps, std::size_t workers) {
  const auto count = static_cast<double>(steps.size());
  double work = 0;
  for (const lane_candidate& each : steps) work += each.cost_ns;
  if (work > count * long_task_ns) return std::nullopt;
  if (steps.empty()) return lane_plan{};

  const predecessor_lists before = find_predecessors(steps);
  const std::vector<std::size_t> order = hide_latency(steps);
  lane_plan best = share(steps, before, order, 1);
  for (std::size_t lanes = 1; lanes < workers;) {
    lanes = std::min(2 * lanes, workers);
    if (lane_plan wider = share(steps, before, order, lanes); wider.round_ns < 0.95 * best.round_ns)
      best = std::move(wider);
  }
  std::vector<std::size_t> apart(steps.size());
  std::iota(apart.begin(), apart.end(), 0);
  const double scheduled = std::max({(work + count * submission_ns) / static_cast<double>(workers),
                                     count * submission_ns, simulate(steps, before, apart, hand_over_ns)});
  return best.round_ns <= scheduled ? std::optional(std::move(best)) : std::nullopt;
}

}  // namespace sidus::detail
