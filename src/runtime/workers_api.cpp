// The compiled half of <sidus/workers.hpp>.

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

#include <sidus/workers.hpp>

#include "base/diagnostics.hpp"
#include "exec/task_gang.hpp"
#include "runtime/engine.hpp"
#include "runtime/engine_directory.hpp"

namespace sidus {

std::optional<worker> this_worker() noexcept { return detail::current_worker; }

worker_group::worker_group(runtime& owner, const label& name, std::vector<worker> members)
    : state_(detail::door::inside(owner)->scheduling().teams().group(name, std::move(members))) {}

std::optional<worker_group> worker_group::find(runtime& owner, std::string_view name) {
  std::shared_ptr<detail::team> found = detail::door::inside(owner)->scheduling().teams().find(name);
  return found ? std::optional(worker_group(std::move(found))) : std::nullopt;
}

std::string_view worker_group::name() const noexcept { return state_->name; }

std::span<const worker> worker_group::members() const noexcept { return state_->members; }

void worker_group::wait(std::source_location where) const {
  detail::team& group = *state_;
  const auto running = detail::find_engine(group.runtime);
  if (!running) return;
  running->waits().require_may_wait(where);
  const detail::watched_wait watched(running->stalls(), "worker_group::wait()", where);
  group.waiting.fetch_add(1);
  running->waits().until([&] { return group.unfinished.load() == 0; });
  group.waiting.fetch_sub(1);

  std::unique_lock held(group.lock);
  const std::vector<detail::failure_ptr> failures = std::exchange(group.failures, {});
  held.unlock();
  // The first speaks for them all, as in `runtime::wait`.
  for (const detail::failure_ptr& each : failures) each->reported = true;
  if (!failures.empty()) throw failures.front()->report();
}

void on_worker::narrow(detail::worker_choice& choice) const {
  if (const worker earlier{choice.kind, choice.index}; choice.pinned && earlier != chosen_) {
    detail::misuse(where_, fmt::format("a task is pinned to both {} and {}; put them in a worker_group",
                                       detail::describe(earlier), detail::describe(chosen_)));
  }
  choice.pinned = true;
  choice.kind = chosen_.kind;
  choice.index = chosen_.index;
}

void in_group::narrow(detail::worker_choice& choice) const {
  if (choice.group != nullptr && choice.group != chosen_.state_.get()) {
    detail::misuse(where_, fmt::format("a task belongs to one group, but was given both \"{}\" and \"{}\"",
                                       choice.group->name, chosen_.name()));
  }
  choice.group = chosen_.state_.get();
}

void cores::narrow(detail::worker_choice& choice) const {
  if (count_ < 1)
    detail::misuse(where_, fmt::format("a task asks for {} cores, but needs at least 1", count_));
  const auto count = static_cast<std::uint16_t>(std::min(count_, UINT16_MAX));
  if (choice.cores != 0 && choice.cores != count)
    detail::misuse(where_, fmt::format("a task asks for both {} and {} cores", choice.cores, count_));
  choice.cores = count;
}

int team_size() noexcept { return detail::task_gang::size_on_this_thread(); }

}  // namespace sidus
