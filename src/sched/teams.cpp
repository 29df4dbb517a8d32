#include "sched/teams.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

std::string list_of(const std::vector<worker>& workers) {
  std::string text;
  for (const worker each : workers) text += (text.empty() ? "" : ", ") + describe(each);
  return text;
}

}  // namespace

team::team(const place_table& table, std::vector<worker> workers) : members(std::move(workers)) {
  std::ranges::sort(members);
  for (const worker member : members) {
    const std::optional<worker_index> worker_id = table.find(member);
    if (!worker_id) fatal("a team has a member that does not exist");
    worker_slots.push_back(*worker_id);
    places |= only(table.place_of(*worker_id));
    kinds |= bit(member.kind);
    cpu_count += member.kind == processor::cpu ? 1 : 0;
  }
  std::ranges::sort(worker_slots);
}

shared_queue& team::queue(shared_queues& all, const place_table& table, place_set able,
                          std::optional<memory_id> home) {
  const auto look_up = [&]() -> shared_queue* {
    for (const known_queue* at = first_queue_.load(); at != nullptr; at = at->next) {
      if (at->able == able && at->home == home) return at->queue;
    }
    return nullptr;
  };
  if (shared_queue* found = look_up()) return *found;
  const std::lock_guard held(lock);
  if (shared_queue* found = look_up()) return *found;

  std::vector<worker_index> owners;
  std::vector<worker_index> thieves;
  for (const worker_index worker_id : worker_slots) {
    const memory_id place = table.place_of(worker_id);
    if ((able & only(place)) != 0) (place == home.value_or(place) ? owners : thieves).push_back(worker_id);
  }
  shared_queue& made = all.create(std::move(owners), std::move(thieves));
  queues_.push_back(std::make_unique<known_queue>(known_queue{able, home, &made, first_queue_.load()}));
  first_queue_.store(queues_.back().get());
  return made;
}

std::shared_ptr<team> team_registry::make(std::vector<worker> members) const {
  auto made = std::make_shared<team>(places_, std::move(members));
  made->runtime = room_.threads.serial();
  for (const worker member : made->members) {
    made->singles.push_back(std::make_unique<team>(places_, std::vector{member}));
  }
  return made;
}

std::shared_ptr<team> team_registry::group(const label& name, std::vector<worker> members) {
  if (members.empty()) misuse(name.where, fmt::format("group \"{}\" needs at least one worker", name.text));
  std::ranges::sort(members);
  members.erase(std::unique(members.begin(), members.end()), members.end());
  for (const worker member : members) {
    if (!places_.find(member))
      refuse_absent(member, name.where, fmt::format("group \"{}\" names", name.text));
  }

  const std::lock_guard held(lock_);
  if (const auto found = groups_.find(name.text); found != groups_.end()) {
    if (found->second->members == members) return found->second;
    misuse(name.where,
           fmt::format("group \"{}\" already exists, with other members ({}); choose another name", name.text,
                       list_of(found->second->members)));
  }
  std::shared_ptr<team> made = make(std::move(members));
  made->name = name.text;
  made->group = made.get();
  for (const std::unique_ptr<team>& single : made->singles) single->group = made.get();
  groups_.emplace(name.text, made);
  return made;
}

team& team_registry::unnamed(const std::vector<worker>& members) {
  if (members == everyone_->members) return *everyone_;
  const std::lock_guard held(lock_);
  std::shared_ptr<team>& known = unnamed_[members];
  if (!known) known = make(members);
  return *known;
}

std::shared_ptr<team> team_registry::find(std::string_view name) {
  const std::lock_guard held(lock_);
  const auto found = groups_.find(name);
  return found != groups_.end() ? found->second : nullptr;
}

team& team_registry::team_for(const submission& wanted, std::uint8_t& processors) {
  const worker_choice& choice = wanted.workers;
  const auto& [name, where] = wanted.name;
  team* chosen = choice.group != nullptr ? choice.group : everyone_.get();
  if (chosen->runtime != everyone_->runtime) {
    misuse(where,
           fmt::format("task \"{}\" was given \"{}\", a group of another runtime", name, chosen->name));
  }
  const team& pool = *chosen;
  const worker pinned{choice.kind, choice.index};
  if (choice.pinned) {
    if (!places_.find(pinned)) refuse_absent(pinned, where, fmt::format("task \"{}\" is pinned to", name));
    const auto found = std::ranges::lower_bound(chosen->members, pinned);
    if (found == chosen->members.end() || *found != pinned) {
      misuse(where, fmt::format("task \"{}\" is pinned to {}, which is not in its group \"{}\" ({})", name,
                                describe(pinned), chosen->name, list_of(chosen->members)));
    }
    chosen = chosen->singles[static_cast<std::size_t>(found - chosen->members.begin())].get();
  }
  if ((processors & chosen->kinds) == 0) {
    throw no_worker_error(located(
        where, choice.pinned ? fmt::format("task \"{}\" has no body for {}, to which it is pinned", name,
                                           describe(pinned))
                             : fmt::format("task \"{}\" has no body for any member of its group \"{}\" ({})",
                                           name, chosen->name, list_of(chosen->members))));
  }
  processors &= chosen->kinds;
  if (choice.cores == 0 || (processors & bit(processor::cpu)) == 0) return *chosen;
  return with_gangs(*chosen, pool, std::min<std::size_t>(choice.cores, pool.cpu_count));
}

team& team_registry::with_gangs(const team& leaders, const team& pool, std::size_t size) {
  const std::lock_guard held(lock_);
  std::unique_ptr<team>& known = with_gangs_[{&leaders, size}];
  if (!known) {
    known = std::make_unique<team>(places_, leaders.members);
    known->runtime = leaders.runtime;
    known->group = leaders.group;
    known->gang_size = size;
    known->gang_pool = &pool;
  }
  return *known;
}

void team_registry::left(team& workers, task_ref done) {
  team* group = workers.group;
  if (group == nullptr) return;
  // The log has one lock for all threads, so it is asked only about tasks that it may know.
  const bool suspect = done.block->failed || done.block->type->callback != nullptr;
  if (failure_ptr why = suspect ? failures_.failure_of(done) : nullptr) {
    const std::lock_guard held(group->lock);
    // The group's wait throws only the first, and has nothing to do for others that are reported already.
    if (auto& all = group->failures; all.size() > 1 && all.size() == all.capacity()) {
      all.erase(
          std::remove_if(all.begin() + 1, all.end(), [](const auto& each) { return each->reported.load(); }),
          all.end());
      all.reserve(2 * all.size());
    }
    if (group->failures.empty() || group->failures.back() != why) group->failures.push_back(std::move(why));
  }
  if (group->unfinished.fetch_sub(1) == 1 && group->waiting.load() != 0) room_.news.ring();
}

void team_registry::refuse_absent(worker named, std::source_location where, std::string_view user) const {
  misuse(where, fmt::format("{} {}, but the runtime has {} of that kind, numbered from 0", user,
                            describe(named), places_.count(named.kind)));
}

}  // namespace sidus::detail
