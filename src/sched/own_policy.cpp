#include "sched/own_policy.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/diagnostics.hpp"
#include "sched/teams.hpp"

namespace sidus {
namespace detail {
namespace {

/// How long a policy may keep tasks from idle workers. While no thread waits, more tasks may be on their way.
constexpr std::chrono::seconds awaited_stall_limit{1};
constexpr std::chrono::seconds stall_limit{30};

struct policies_in_use {
  std::mutex lock;
  std::set<const scheduling_policy*> all;
};

/// Never destroyed, since a static runtime may stop after it would have been.
policies_in_use& in_use() {
  static policies_in_use& policies = *new policies_in_use;
  return policies;
}

}  // namespace

std::optional<worker_index> ticket::worker_for(worker candidate) const {
  if (task == nullptr) return std::nullopt;
  const place_table& table = owner->collaborators().places;
  const std::optional<worker_index> worker_id = table.find(candidate);
  if (!worker_id || (places & only(table.place_of(*worker_id))) == 0) return std::nullopt;
  return !task->has_team || std::ranges::binary_search(task->workers()->worker_slots, *worker_id)
             ? worker_id
             : std::nullopt;
}

own_policy::own_policy(std::shared_ptr<scheduling_policy> policy, context with)
    : with_(std::move(with)), policy_(std::move(policy)) {
  const std::lock_guard held(in_use().lock);
  if (!in_use().all.insert(policy_.get()).second) {
    throw error("settings::own_policy is in use by another runtime; give each runtime its own object");
  }
}

void own_policy::start() {
  policy_->start(with_.places.workers());
  with_.host.add(*this);
}

void own_policy::stop() {
  with_.host.remove(*this);
  std::unique_lock held(lock_);
  const std::shared_ptr<scheduling_policy> released = std::move(policy_);
  held.unlock();
  const std::lock_guard listing(in_use().lock);
  in_use().all.erase(released.get());
}

template <class Call>
bool own_policy::consult(const char* function, Call call) {
  const scoped_flag no_waits(this_thread.inside_runtime);
  const scoped_flag consulting(consulting_);
  try {
    call();
  } catch (...) {
    dismiss(fmt::format("threw from {}(): {}", function, text_of(std::current_exception())),
            std::current_exception());
  }
  return !dismissed_;
}

void own_policy::push(node& task, place_set places) {
  std::unique_lock held(lock_);
  if (consulting_) dismiss(fmt::format("submitted task \"{}\", which a policy may not do", task.name()));
  if (dismissed_) return with_.fall_back(task);
  const auto fresh =
      std::make_shared<ticket>(ticket{std::string(task.name()), task.priority, &task, places, this});
  fresh->position = held_.insert(held_.end(), fresh);
  with_.host.keep();
  if (consult("push", [&] { policy_->push(ready_task(fresh)); })) ask_workers(held);
}

node* own_policy::pop(worker_index me) {
  std::unique_lock held(lock_);
  std::optional<ready_task> answer;
  if (held_.empty() || !consult("pop", [&] { answer = policy_->pop(with_.places.workers()[me]); }) || !answer)
    return nullptr;
  node* task = redeem(*answer->state_, me);
  ask_workers(held);
  // With one place to choose from, placement only times the task. If it holds one back, it returns it later.
  return task != nullptr && with_.models.place(*task) ? task : nullptr;
}

node* own_policy::redeem(ticket& offered, worker_index me) {
  const worker asking = with_.places.workers()[me];
  if (offered.task == nullptr) {
    dismiss(fmt::format("returned task \"{}\" twice", offered.name));
    return nullptr;
  }
  if (offered.owner != this || !offered.worker_for(asking)) {
    dismiss(fmt::format("gave task \"{}\" to {}, which cannot run it (ask can_run_on first)", offered.name,
                        describe(asking)));
    return nullptr;
  }
  node& task = *std::exchange(offered.task, nullptr);
  held_.erase(offered.position);
  with_.host.release();
  const memory_id place = with_.places.place_of(me);
  if ((with_.places.usable(offered.places) & only(place)) == 0) {
    with_.fall_back(task);  // The device was retired while the policy had the task.
    return nullptr;
  }
  task.place = place;
  given_[&task] = me;
  return &task;
}

std::optional<worker_index> own_policy::worker_of(node& task) {
  const std::lock_guard held(lock_);
  const auto found = given_.find(&task);
  return found != given_.end() ? std::optional(found->second) : std::nullopt;
}

void own_policy::finished(node& task) {
  std::unique_lock held(lock_);
  given_.erase(&task);
  ask_workers(held);
}

void own_policy::dismiss(std::string_view offence, std::exception_ptr cause) {
  if (std::exchange(dismissed_, true)) return;
  // The failure is logged before the tasks move, so the wait that they end reports it.
  std::ignore = with_.failures.add(
      located_on_rank(fmt::format(
          "the scheduling policy {}; it was dismissed, and the tasks ran as under \"priority\"", offence)),
      std::move(cause));
  for (const std::shared_ptr<ticket>& each : std::exchange(held_, {})) {
    with_.host.release();
    with_.fall_back(*std::exchange(each->task, nullptr));
  }
}

void own_policy::ask_workers(std::unique_lock<std::recursive_mutex>& held) {
  const bool has_tasks = !held_.empty();
  held.unlock();
  if (has_tasks) with_.host.ask_all();
}

void own_policy::review(standstill so_far) {
  // The policy may be in a long call, which must not hold up the watchdog's other checks.
  std::unique_lock held(lock_, std::try_to_lock);
  if (!held || held_.empty()) return;
  if (so_far.total >= stall_limit || so_far.awaited >= awaited_stall_limit) {
    dismiss(fmt::format("kept {} ready task(s), the oldest being \"{}\", while every worker was idle",
                        held_.size(), held_.front()->name));
  }
  ask_workers(held);
}

}  // namespace detail

std::string_view ready_task::name() const noexcept { return state_->name; }

int ready_task::priority() const noexcept { return state_->priority; }

bool ready_task::can_run_on(worker candidate) const noexcept {
  return state_->worker_for(candidate).has_value();
}

std::size_t ready_task::bytes_missing_at(worker candidate) const {
  const std::optional<detail::worker_index> worker_id = state_->worker_for(candidate);
  return worker_id ? detail::missing_bytes(*state_->task,
                                           state_->owner->collaborators().places.place_of(*worker_id))
                   : 0;
}

std::optional<std::chrono::nanoseconds> ready_task::expected_time_on(worker candidate) const {
  const std::optional<detail::worker_index> worker_id = state_->worker_for(candidate);
  if (!worker_id) return std::nullopt;
  const detail::own_policy::context& with = state_->owner->collaborators();
  return with.models.expected_time(*state_->task, with.places.place_of(*worker_id));
}

}  // namespace sidus
