#include "placement/placement.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace sidus::detail {
namespace {

// Timing costs a device two events, so once it knows the length of a short task it only samples.
constexpr std::uint32_t always_timed_tasks = 16;
constexpr std::uint32_t sampling_period = 64;
constexpr double long_task_ns = 1e6;

std::optional<nanoseconds> as_time(double ns) {
  return ns > 0 ? std::optional(nanoseconds(std::llround(ns))) : std::nullopt;
}

}  // namespace

placement::placement(const settings& wanted, std::function<options(node&)> options_of, time_source now)
    : options_of_(std::move(options_of)),
      now_(std::move(now)),
      streams_(wanted.device_streams.value_or(4)),
      ns_per_joule_(std::min(wanted.energy_weight.value_or(0), largest_figure) * 1e9),
      known_(wanted) {}

void placement::add_place(const device_info& about, int workers, footprint room) {
  const std::size_t product = known_.add_place({about, room});
  const bool is_device = !places_.empty();
  places_.push_back(
      {product, std::max(workers, 1), is_device && !about.on_host, backlog(is_device ? streams_ : 0)});
}

void placement::start() {
  // With a device, the first task is likely to need the store, and should not wait for it.
  const std::lock_guard held(lock_);
  if (places_.size() > 1 && model_store::has_turn_to_read()) (void)known_.models();
}

void placement::stop() {
  const std::lock_guard held(lock_);
  known_.save_at_end();
}

std::optional<std::string> placement::save() {
  const std::lock_guard held(lock_);
  return known_.save();
}

void placement::retire(memory_id device) {
  const std::lock_guard held(lock_);
  retired_ |= status_bit(device);
}

bool placement::place(node& task) {
  const std::lock_guard held(lock_);
  task_model& model = known_.models().model_of(task);
  const std::optional<place_decision> made = choose(task, model, {});
  if (made) {
    charge(task, model, *made);
  } else {
    model.held.emplace_hint(model.held.end(), task.priority, &task);
  }
  return made.has_value();
}

bool placement::place_ahead(node& task, memory_id device) {
  const std::lock_guard held(lock_);
  task_model& model = known_.models().model_of(task);
  const auto index = static_cast<std::size_t>(device);
  const std::optional<place_decision> made =
      choose(task, model, {.predecessors_ns = places_[index].queue.issued_ns()});
  if (!made || made->place != index) return false;
  charge(task, model, *made);
  return true;
}

std::optional<place_decision> placement::choose(node& task, task_model& model, task_delays late) {
  model_table::refresh(model);
  options allowed = options_of_(task);
  const std::uint32_t working = allowed.places & ~retired_;
  allowed.places = working != 0 ? working : allowed.places & -allowed.places;
  return choose_place({places_, known_.links(), streams_, ns_per_joule_, allowance_ns_}, task, model, allowed,
                      late);
}

void placement::charge(node& task, task_model& model, const place_decision& made) {
  place_state& there = places_[made.place];
  task_model::figures& figures = model.on[there.product];
  if (spare_costs_.empty()) spare_costs_.push_back(&costs_.emplace_back());
  task.model = spare_costs_.back();
  spare_costs_.pop_back();
  *task.model = {&model, there.queue.add(task.priority, made.run_ns, made.copy_ns), made.stake_ns};
  task.place = static_cast<memory_id>(made.place);
  task.expected_ns = static_cast<float>(made.run_ns);
  task.timed = made.place == 0 || made.trial || made.run_ns >= long_task_ns || figures.time_ns.doubted() ||
               figures.placed < always_timed_tasks || figures.placed % sampling_period == 0 ||
               (figures.time_ns.samples() == 0 && figures.unfinished < always_timed_tasks);
  if (made.copy_ns > 0) {
    for (const node_access access : task.accesses()) {
      if (access.reads() && !access.writes()) there.queue.expect(data_of(access));
    }
  }
  settle_credit(there, model, made);
  allowance_ns_ -= made.stake_ns;
  model.used = true;
  ++figures.placed;
  ++figures.unfinished;
}

node_list placement::finished(node& task, nanoseconds took) {
  const std::lock_guard held(lock_);
  const cost_model cost = *task.model;
  spare_costs_.push_back(std::exchange(task.model, nullptr));
  const auto index = static_cast<std::size_t>(task.place);
  place_state& there = places_[index];
  there.queue.remove(cost.queued, now_);
  if (cost.queued.copy_ns > 0) {
    for (const node_access access : task.accesses()) there.queue.forget(data_of(access));
  }
  task_model::figures& figures = cost.history->on[there.product];
  --figures.unfinished;
  if (took.count() >= 0) {
    learn(cost, index, std::max(1.0, static_cast<double>(took.count())));
  } else {
    figures.on_trial = false;
  }
  return release(*cost.history);
}

void placement::learn(const cost_model& cost, std::size_t place, double took_ns) {
  task_model& model = *cost.history;
  task_model::figures& figures = model.on[places_[place].product];
  // Each of a device's streams may load a library for itself.
  int& runs = model.family->runs[place];
  const bool first_run = place != 0 && runs < streams_;
  if (first_run) ++runs;
  const bool believed = model_table::learn(model, places_[place].product, took_ns, first_run);
  if (believed || !first_run) figures.on_trial = false;

  if (cost.stake_ns > 0 && !first_run) {
    allowance_ns_ = std::max(0.0, allowance_ns_ + std::min(cost.stake_ns, cost.queued.run_ns - took_ns));
  }
  if (!believed || figures.time_ns.samples() > 1 || !model.on[0].time_ns.known()) return;
  for (place_state& each : places_) {
    const double device_ns = model.on[each.product].time_ns.value();
    if (each.accelerates && device_ns >= long_task_ns) {
      each.lead = std::max(each.lead, model.on[0].time_ns.value() / device_ns);
    }
  }
}

// A task is held only while another of its model is unfinished, so none is left behind.
node_list placement::release(task_model& model) {
  node_list released;
  const auto try_to_place = [&](auto waiting, task_delays late) {
    node& task = *waiting->second;
    const std::optional<place_decision> made = choose(task, model, late);
    if (!made) return false;
    model.held.erase(waiting);
    charge(task, model, *made);
    released.push(task);
    return true;
  };
  while (!model.held.empty() && try_to_place(model.held.begin(), {})) continue;
  // The least urgent has the longest wait to hide a trial in.
  if (model.held.size() > 1) try_to_place(std::prev(model.held.end()), {.held = model.held.size() - 1});
  return released;
}

void placement::observe_copy(memory_id from, memory_id to, std::size_t bytes, nanoseconds took) {
  if (from == to || took.count() <= 0) return;
  const std::lock_guard held(lock_);
  known_.links().observe(known_.product_of(from), known_.product_of(to), bytes,
                         static_cast<double>(took.count()));
}

std::optional<link_cost> placement::link(memory_id from, memory_id to) {
  if (from == to) return std::nullopt;
  const std::lock_guard held(lock_);
  return known_.links().measured(known_.product_of(from), known_.product_of(to));
}

void placement::set_link(memory_id from, memory_id to, link_cost measured) {
  const std::lock_guard held(lock_);
  known_.links().set(known_.product_of(from), known_.product_of(to), measured);
}

std::optional<nanoseconds> placement::expected_time(node& task, memory_id memory) {
  const std::lock_guard held(lock_);
  task_model& model = known_.models().model_of(task);
  model_table::refresh(model);
  return as_time(model.on[known_.product_of(memory)].expected_ns());
}

std::optional<nanoseconds> placement::expected_time(std::string_view name, memory_id memory,
                                                    std::size_t bytes) {
  const std::lock_guard held(lock_);
  return as_time(
      known_.models().time_ns(name.substr(0, longest_name), known_.product_of(memory), bytes).value_or(0));
}

std::optional<double> placement::expected_energy(std::string_view name, memory_id memory, std::size_t bytes) {
  const std::lock_guard held(lock_);
  return known_.models().joules(name.substr(0, longest_name), known_.product_of(memory), bytes);
}

void placement::record_time(std::string_view name, memory_id memory, std::size_t bytes, nanoseconds took) {
  size_list sizes;
  sizes.add(bytes);
  const std::lock_guard held(lock_);
  task_model& model = known_.models().model_of(name.substr(0, longest_name), sizes);
  model.used = true;
  model_table::learn(model, known_.product_of(memory), std::max(1.0, static_cast<double>(took.count())),
                     false);
}

void placement::record_time(node& task, nanoseconds took) {
  const std::lock_guard held(lock_);
  model_table::learn(known_.models().model_of(task), known_.product_of(task.place),
                     std::max(1.0, static_cast<double>(took.count())), false);
}

void placement::record_energy(std::string_view name, processor kind, std::size_t bytes, double joules) {
  const std::lock_guard held(lock_);
  known_.record_energy(name, kind, bytes, joules);
}

}  // namespace sidus::detail
