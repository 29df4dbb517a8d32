#include "sched/own_policy.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/diagnostics.hpp"
#include "sched/teams.hpp"

namespace sidus {
namespace detail {
namespace {

constexpr std::chrono::milliseconds watch_period{50};
/// How long a policy may keep tasks from idle workers. While no thread waits, more tasks may be on their way.
/// Both are counted in refused rounds, so a process that was stopped or starved blames nobody.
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
  const place_table& table = owner->parts().places;
  const std::optional<worker_index> worker_id = table.find(candidate);
  if (!worker_id || (places & only(table.place_of(*worker_id))) == 0) return std::nullopt;
  return !task->has_team || std::ranges::binary_search(task->workers()->worker_slots, *worker_id)
             ? worker_id
             : std::nullopt;
}

own_policy::own_policy(std::shared_ptr<scheduling_policy> policy, context parts)
    : parts_(std::move(parts)),
      policy_(std::move(policy)),
      refused_in_(parts_.places.cpu_count() + max_devices) {
  const std::lock_guard held(in_use().lock);
  if (!in_use().all.insert(policy_.get()).second) {
    throw error("settings::own_policy is in use by another runtime; give each runtime its own object");
  }
}

void own_policy::start() {
  policy_->start(parts_.places.workers());
  stall_check_.emplace(parts_.checks, [this] {
    check_for_stall();
    return watch_period;
  });
  if (!stall_check_->wake(watch_period))
    throw error("the system refuses a thread to watch settings::own_policy");
}

void own_policy::stop() {
  stall_check_.reset();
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
  if (dismissed_) return parts_.fall_back(task);
  const auto fresh =
      std::make_shared<ticket>(ticket{std::string(task.name()), task.priority, &task, places, this});
  fresh->position = held_.insert(held_.end(), fresh);
  if (consult("push", [&] { policy_->push(ready_task(fresh)); })) start_round(held);
}

node* own_policy::pop(worker_index me) {
  while (has_work(me)) {
    std::unique_lock held(lock_);
    std::optional<ready_task> answer;
    if (held_.empty() || !consult("pop", [&] { answer = policy_->pop(parts_.places.workers()[me]); })) break;
    if (!answer) {
      refused_in_[me].store(round_.load());
      break;
    }
    node* task = redeem(*answer->state_, me);
    start_round(held);
    // With one place to choose from, placement only times the task. If it holds one back, it returns it
    // later.
    if (task != nullptr && parts_.models.place(*task)) return task;
  }
  return nullptr;
}

node* own_policy::redeem(ticket& offered, worker_index me) {
  const worker asking = parts_.places.workers()[me];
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
  const memory_id place = parts_.places.place_of(me);
  if ((parts_.places.usable(offered.places) & only(place)) == 0) {
    parts_.fall_back(task);  // The device was retired while the policy had the task.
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
  start_round(held);
}

void own_policy::dismiss(std::string_view offence, std::exception_ptr cause) {
  if (std::exchange(dismissed_, true)) return;
  // The failure is logged before the tasks move, so the wait that they end reports it.
  std::ignore = parts_.failures.add(
      located_on_rank(fmt::format(
          "the scheduling policy {}; it was dismissed, and the tasks ran as under \"priority\"", offence)),
      std::move(cause));
  holding_.store(false);
  for (const std::shared_ptr<ticket>& each : std::exchange(held_, {})) {
    parts_.fall_back(*std::exchange(each->task, nullptr));
  }
}

void own_policy::start_round(std::unique_lock<std::recursive_mutex>& held) {
  const bool holding = !held_.empty();
  holding_.store(holding);
  round_.fetch_add(1);
  held.unlock();
  if (!holding) return;
  parts_.parking_slots.wake_all();
  const place_table& table = parts_.places;
  for (worker_index worker_id = table.cpu_count(); worker_id != table.workers().size(); ++worker_id) {
    table.device(table.place_of(worker_id)).wake();
  }
}

void own_policy::check_for_stall() {
  // The policy may be in a long call, which must not hold up the other checks.
  std::unique_lock held(lock_, std::try_to_lock);
  if (!held || held_.empty()) return;
  const std::span refusals = std::span(refused_in_).first(parts_.places.workers().size());
  const std::uint64_t round = round_.load();
  if (round != checked_round_ || parts_.room.threads.any_working()) {
    stalled_ = awaited_ = {};
  } else if (std::ranges::all_of(refusals, [&](const auto& refused) { return refused.load() == round; })) {
    stalled_ += watch_period;
    awaited_ = parts_.room.waiting.load() != 0 ? awaited_ + watch_period : nanoseconds{};
  } else {
    return;
  }
  if (stalled_ >= stall_limit || awaited_ >= awaited_stall_limit) {
    dismiss(fmt::format("kept {} ready task(s), the oldest being \"{}\", while every worker was idle",
                        held_.size(), held_.front()->name));
  }
  checked_round_ = round + 1;
  start_round(held);
}

}  // namespace detail

std::string_view ready_task::name() const noexcept { return state_->name; }

int ready_task::priority() const noexcept { return state_->priority; }

bool ready_task::can_run_on(worker candidate) const noexcept {
  return state_->worker_for(candidate).has_value();
}

std::size_t ready_task::bytes_missing_at(worker candidate) const {
  const std::optional<detail::worker_index> worker_id = state_->worker_for(candidate);
  return worker_id ? detail::missing_bytes(*state_->task, state_->owner->parts().places.place_of(*worker_id))
                   : 0;
}

std::optional<std::chrono::nanoseconds> ready_task::expected_time_on(worker candidate) const {
  const std::optional<detail::worker_index> worker_id = state_->worker_for(candidate);
  if (!worker_id) return std::nullopt;
  const detail::own_policy::context& parts = state_->owner->parts();
  return parts.models.expected_time(*state_->task, parts.places.place_of(*worker_id));
}

}  // namespace sidus
