#include "placement/placement.hpp"

#include <algorithm>
#include <functional>
#include <limits>

#include "data/data.hpp"

namespace sidus::detail {
namespace {

constexpr double transfer_latency_ns = 10'000;
constexpr double transfer_bytes_per_ns = 20;
/// A value that has moved usually serves several tasks, so the first is charged only a part of the move.
constexpr double transfer_weight = 0.5;
constexpr float untimed_guess_ns = 200'000;
/// Programs that give every task its own name share models beyond this many.
constexpr std::size_t model_limit = 1 << 16;

/// A device's first run loads code and libraries, so it takes a second to know anything.
bool is_known(const cost_model::estimate& estimate, std::size_t index) {
  return estimate.samples >= (index == 0 ? 1U : 2U);
}

void learn(cost_model::estimate& estimate, float took) {
  if (estimate.samples++ < 2) {
    estimate.nanoseconds = took;
  } else if (took < estimate.nanoseconds) {
    estimate.nanoseconds = (estimate.nanoseconds + took) / 2;
  } else {
    // Noise only ever lengthens a run, so rises are believed slowly.
    estimate.nanoseconds += (std::min(took, 4 * estimate.nanoseconds + 1000) - estimate.nanoseconds) / 8;
  }
}

double transfer_ns(node& task, memory_id memory) {
  double total = 0;
  for (const node_access access : task.accesses()) {
    const data& target = data_of(access);
    const std::uint32_t status = target.status.load(std::memory_order_relaxed);
    if (!access.reads() || (status & status_bit(memory)) != 0) continue;
    const int hops = memory == memory_id::host || (status & data::on_host) != 0 ? 1 : 2;
    total += hops *
             (transfer_latency_ns + static_cast<double>(target.shape.packed_bytes()) / transfer_bytes_per_ns);
  }
  return transfer_weight * total;
}

}  // namespace

void placement::retire(memory_id device) {
  const std::lock_guard held(lock_);
  places_[static_cast<std::size_t>(device)].retired = true;
}

bool placement::place(node& task) {
  const std::lock_guard held(lock_);
  cost_model& model = model_of(task);
  const std::optional<std::size_t> index = choose(task, model);
  if (index) {
    charge(task, model, *index);
  } else {
    model.held.push(task);
  }
  return index.has_value();
}

bool placement::place_ahead(node& task, memory_id device) {
  const std::lock_guard held(lock_);
  cost_model& model = model_of(task);
  const auto index = static_cast<std::size_t>(device);
  if (choose(task, model) != index) return false;
  charge(task, model, index);
  return true;
}

node_list placement::finished(node& task, nanoseconds took) {
  const std::lock_guard held(lock_);
  cost_model& model = *std::exchange(task.model, nullptr);
  const auto index = static_cast<std::size_t>(task.place);
  places_[index].backlog_ns = std::max(0.0, places_[index].backlog_ns - task.expected_ns);
  --model.on[index].unfinished;
  if (took.count() >= 0) learn(model.on[index], static_cast<float>(took.count()));

  // A task is held only while another of its model is unfinished, so none is left behind.
  node_list released;
  while (!model.held.empty()) {
    const std::optional<std::size_t> chosen = choose(model.held.front(), model);
    if (!chosen) break;
    node& next = *model.held.pop();
    charge(next, model, *chosen);
    released.push(next);
  }
  return released;
}

std::optional<nanoseconds> placement::expected_time(node& task, memory_id memory) {
  const std::lock_guard held(lock_);
  const auto index = static_cast<std::size_t>(memory);
  const cost_model::estimate& estimate = model_of(task).on[index];
  if (!is_known(estimate, index)) return std::nullopt;
  return nanoseconds(static_cast<nanoseconds::rep>(estimate.nanoseconds));
}

cost_model& placement::model_of(node& task) {
  std::uint64_t key = std::hash<std::string_view>{}(task.name()) ^ task.processors;
  for (const node_access access : task.accesses()) {
    key = (key ^ data_of(access).shape.packed_bytes()) * 0x9E3779B97F4A7C15U + (key >> 29);
  }
  if (models_.size() >= model_limit && !models_.contains(key)) key = task.processors;
  cost_model& model = models_[key];
  model.on.resize(places_.size());
  return model;
}

std::optional<std::size_t> placement::choose(node& task, const cost_model& model) const {
  const auto can_run = [allowed = options_of_(task).places](std::size_t index) {
    return (allowed >> index & 1U) != 0;
  };
  std::size_t candidates = 0;
  std::size_t last_resort = 0;
  bool learning = false;
  for (std::size_t index = 0; index != places_.size(); ++index) {
    if (!can_run(index)) continue;
    if (candidates == 0) last_resort = index;
    if (places_[index].retired) continue;
    ++candidates;
    learning = learning || !is_known(model.on[index], index);
  }
  if (candidates <= 1) return last_resort;

  std::optional<std::size_t> best;
  double best_finish = std::numeric_limits<double>::max();
  for (std::size_t index = places_.size(); index-- != 0;) {
    if (!can_run(index) || places_[index].retired) continue;
    const cost_model::estimate& estimate = model.on[index];
    if (!is_known(estimate, index)) {
      if (estimate.unfinished < (index == 0 ? 1U : 2U)) return index;
      continue;
    }
    const auto window = static_cast<std::uint32_t>(index == 0 ? 2 * places_[index].workers : 32);
    if (learning && estimate.unfinished >= window) continue;
    if (const double finish = expected_finish(task, model, index); finish < best_finish) {
      best_finish = finish;
      best = index;
    }
  }
  return best;
}

double placement::expected_finish(node& task, const cost_model& model, std::size_t index) const {
  const site& there = places_[index];
  return there.backlog_ns / there.workers + transfer_ns(task, static_cast<memory_id>(index)) +
         model.on[index].nanoseconds;
}

void placement::charge(node& task, cost_model& model, std::size_t index) {
  cost_model::estimate& estimate = model.on[index];
  task.model = &model;
  task.place = static_cast<memory_id>(index);
  task.expected_ns = is_known(estimate, index) ? estimate.nanoseconds : untimed_guess_ns;
  // Timing costs a device two events, so once it knows a length it only samples.
  task.timed = index == 0 || estimate.placed < 8 || estimate.placed % 64 == 0 ||
               (!is_known(estimate, index) && estimate.unfinished < 2);
  ++estimate.placed;
  ++estimate.unfinished;
  places_[index].backlog_ns += task.expected_ns;
}

}  // namespace sidus::detail
