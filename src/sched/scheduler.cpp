#include "sched/scheduler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <limits>

#include "base/diagnostics.hpp"
#include "base/settings.hpp"
#include "graph/operation.hpp"
#include "sched/own_policy.hpp"

namespace sidus::detail {
namespace {

/// The length that a device assumes for a task without a model. It then takes about two for each stream, and
/// leaves the rest to other workers.
constexpr float unmodelled_ns = 400'000;

scheduler::policy policy_of(const settings& wanted) {
  using enum scheduler::policy;
  constexpr std::pair<std::string_view, scheduler::policy> known[] = {{"default", standard},
                                                                      {"eager", eager},
                                                                      {"priority", by_priority},
                                                                      {"work_stealing", work_stealing},
                                                                      {"earliest_finish", earliest_finish}};
  const std::string given = wanted.policy.value_or("default");
  const auto same = [](unsigned char letter, char lower) { return std::tolower(letter) == lower; };
  std::string accepted;
  for (const auto& [name, value] : known) {
    if (std::ranges::equal(trimmed(given), name, same)) return wanted.own_policy ? own : value;
    accepted += fmt::format("{}\"{}\"", accepted.empty() ? "" : ", ", name);
  }
  throw error(
      fmt::format("the setting policy (SIDUS_POLICY) is \"{}\", but must be one of {}", given, accepted));
}

void leave_unmodelled(node& task, memory_id place) {
  task.place = place;
  task.timed = false;
  task.expected_ns = unmodelled_ns;
}

/// The place that lacks least of what the task reads, and among equals a device. None if all lack the same.
std::optional<memory_id> nearest(node& task, place_set places) {
  memory_id best{};
  std::size_t least = std::numeric_limits<std::size_t>::max();
  std::size_t most = 0;
  for (; places != 0; places &= places - 1) {
    const std::size_t missing = missing_bytes(task, first_of(places));
    if (missing <= least) best = first_of(places);
    least = std::min(least, missing);
    most = std::max(most, missing);
  }
  return least != most ? std::optional(best) : std::nullopt;
}

}  // namespace

scheduler::scheduler(const settings& wanted, const scheduler_context& context, const device_info& host,
                     const core_plan& plan)
    : policy_(policy_of(wanted)),
      table_(plan.workers.size()),
      queues_(table_, context.parking_slots),
      teams_(table_, context.room, context.failures),
      placement_(wanted, [this](node& task) { return options_of(task); }),
      policies_(table_, context.parking_slots, context.room, checks_),
      cpus_(context.flow, context.room, context.parking_slots, context.polled, queues_, policies_) {
  placement_.add_place(host, static_cast<int>(table_.cpu_count()), {host.memory_bytes, host.largest_buffer});
  if (policy_ != policy::own) return;
  own_ = std::make_unique<own_policy>(
      wanted.own_policy, own_policy::context{table_, placement_, policies_, context.failures,
                                             [this](node& task) { share(task, places_for(task)); }});
}

scheduler::~scheduler() = default;

void scheduler::add_device(const device_info& about, footprint room, device_queue& queue) {
  table_.add_device(about.kind, room, queue);
  placement_.add_place(about, 1, room);
}

void scheduler::start(const core_plan& plan) {
  teams_.start();
  if (own_) own_->start();
  placement_.start();
  // A device's first pull tells its thread which worker it is, and must come before its first task.
  for (worker_index worker_id = table_.cpu_count(); worker_id != table_.workers().size(); ++worker_id) {
    table_.device(table_.place_of(worker_id)).wake();
  }
  cpus_.start(plan.workers);
  for (spinner spin; devices_met_.load() != table_.device_count();) spin.pause();
}

bool scheduler::has_ready_tasks() const {
  for (worker_index worker_id = 0; worker_id != table_.workers().size(); ++worker_id) {
    if (queues_.has_work(worker_id)) return true;
  }
  return cpus_.has_work();
}

void scheduler::stop() {
  checks_.stop();
  cpus_.stop();
  if (own_) own_->stop();
  placement_.stop();
}

placement::options scheduler::options_of(node& task) {
  const auto cpu_workers = static_cast<int>(team_of(task).cpu_count);
  if (policy_ == policy::own) return {only(task.place), cpu_workers};
  const place_set places = places_for(task);
  return {places != 0 ? places : only(last_resort(task)), cpu_workers};
}

void scheduler::push(thread_state& me, node& task) {
  // A child's parent may be waiting on a worker's stack, and must not wait for all the tasks in a policy's
  // queue.
  if (task.nests && task.type->has_future && !cpu_workers::is_ranked(me, task) && !task.has_device_body() &&
      !task.has_team)
    return cpus_.push(me, task);
  if (allows_shortcut() && !task.has_device_body()) return send_to_cpus(me, task);
  if (uses_models()) {
    if (placement_.place(task)) resume(me, task);
    return;
  }
  const place_set places = table_.usable(places_for(task));
  if (places == 0) return send_to_device(me, task, last_resort(task));
  if (own_) return own_->push(task, places);
  // A device serves its own queue first, and tasks that run ahead fill it. Priorities hold only if the tasks
  // that nothing else can run are in there too.
  if (policy_ != policy::eager && places != only(memory_id::host) && std::has_single_bit(places)) {
    return send_to_device(me, task, first_of(places));
  }
  if (task.nests && (places & only(memory_id::host)) != 0) ++me.shared_subtasks;
  share(task, places);
}

bool scheduler::push_ahead(thread_state& me, node& task, memory_id device) {
  if (uses_models() ? !placement_.place_ahead(task, device)
                    : table_.usable(places_for(task)) != only(device)) {
    return false;
  }
  task.ahead = true;
  if (uses_models()) {
    resume(me, task);
  } else {
    send_to_device(me, task, device);
  }
  return true;
}

void scheduler::resume(thread_state& me, node& task) {
  if (task.place != memory_id::host) return table_.device(task.place).push(me, task);
  if (const std::optional<worker_index> worker_id = own_ ? own_->worker_of(task) : std::nullopt) {
    team& alone = *teams_.everyone().singles[*worker_id];
    return queues_.push(alone.queue(queues_, table_, only(memory_id::host), {}), task, task.priority);
  }
  send_to_cpus(me, task);
}

void scheduler::interrupt(worker_index cpu_worker, node& task) {
  team& alone = *teams_.everyone().singles[cpu_worker];
  queues_.push(alone.queue(queues_, table_, only(memory_id::host), {}), task,
               std::numeric_limits<int>::max());
}

node_list scheduler::withdraw(team& workers) {
  node_list waiting;
  const shared_queues::offer any{&workers.queue(queues_, table_, only(memory_id::host), {}), no_priority};
  while (node* task = shared_queues::take(any)) waiting.push(*task);
  return waiting;
}

void scheduler::send_to_cpus(thread_state& me, node& task) {
  const bool steals = uses_models() || policy_ == policy::work_stealing;
  if (steals && team_of(task).cpu_count == table_.cpu_count()) {
    cpus_.push(me, task);
  } else {
    if (task.nests) ++me.shared_subtasks;
    share(task, only(memory_id::host));
  }
}

void scheduler::send_to_device(thread_state& me, node& task, memory_id device) {
  leave_unmodelled(task, device);
  table_.device(device).push(me, task);
  if (policy_ == policy::work_stealing) queues_.relieve(device);
}

void scheduler::share(node& task, place_set places) {
  const std::optional<memory_id> home =
      policy_ == policy::work_stealing ? nearest(task, places) : std::nullopt;
  task.place = memory_id::host;  // Until a device pulls it.
  queues_.push(team_of(task).queue(queues_, table_, places, home), task,
               policy_ == policy::eager ? 0 : task.priority);
}

void scheduler::finished(thread_state& me, node& task, nanoseconds took) try {
  if (task.model == nullptr) return;
  for (node_list placed = placement_.finished(task, took); node* next = placed.pop();) resume(me, *next);
  if (own_) own_->finished(task);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

node* scheduler::pull(thread_state& /*me*/, memory_id device) {
  const worker_index worker_id = table_.index_of(device);
  if (!current_worker) {
    current_worker = table_.workers()[worker_id];
    devices_met_.fetch_add(1);
  }
  if (node* task = queues_.pull(worker_id)) {
    leave_unmodelled(*task, device);
    return task;
  }
  return policies_.pop(worker_id);
}

bool scheduler::turn_away(node& task, memory_id device) {
  node::device_notes notes = task.notes();
  notes.refused_by |= only(device);
  task.set_notes(notes);
  // The gate of one of the runtime's own steps may yet send it to the host.
  const bool has_host_form = task.gated && !task.is_users() &&
                             (task.type->bodies[0] != nullptr || operation_type_of(task).start != nullptr);
  return has_host_form || table_.usable(places_for(task)) != 0;
}

void scheduler::retire(memory_id device) {
  table_.retire(device);
  placement_.retire(device);
  queues_.relieve(device);
}

}  // namespace sidus::detail
