// A distributed task, and the transfers that it implies.

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "cluster/cluster_state.hpp"

namespace sidus::detail {
namespace {

/// Under `submission_lock`.
std::uint64_t writes_so_far = 0;

}  // namespace

void cluster_state::require_value(data& target, const label& user) {
  membership& shared = membership_of(target);
  // Only the owner can tell that there is no value. Throwing here alone would leave the ranks out of step, so
  // the mistake travels as a failed value.
  if ((std::exchange(shared.has_value, true) && !shared.rules.family) || runtime_->plans().has_value(target))
    return;
  runtime_->submit_failure(
      target, user,
      located(user.where, fmt::format("\"{}\" reads \"{}\", which has no value yet; write it first",
                                      user.text, target.name)));
}

void cluster_state::bring(data& target, int reader, const label& user, int priority, copy_checks* checks) {
  membership& shared = membership_of(target);
  const bool to_all = reader == mpi::every_rank;
  if (shared.is_replicated()) {
    if (to_all || reader == rank_) require_value(target, user);
    return;
  }
  ownership& rules = shared.current();
  const auto link_for = [&](int holder) -> std::optional<linked_node> {
    const std::optional<exchange> with = rules.part_in_read(holder);
    if (!with) return std::nullopt;
    if (!rules.before_read(holder)) {
      reuse_copy(target, *with, user, priority, copy_use::read, checks);
      return std::nullopt;
    }
    shared.counts.begin_copy(*with);
    shared.users = {};
    if (!with->sending) make_room_for_copy(target);
    return link_inferred(target, *with, {.target = &target, .priority = priority, .version = rules.version()},
                         user.where);
  };
  if (rules.owner == rules.me) require_value(target, user);
  if (to_all && rules.owner == rules.me) {
    // None starts before all are known, so that they can share a tree.
    std::vector<linked_node> sends;
    for (int rank = 0; rank != size_; ++rank) {
      if (const auto needed = link_for(at_home(target, rank))) sends.push_back(*needed);
    }
    for (const linked_node each : sends) runtime_->launch(each);
  } else if (const auto needed = link_for(to_all ? rules.me : at_home(target, reader))) {
    runtime_->launch(*needed);
    if (rules.owner != rules.me) shared.set_occupied(target, is_worth_shedding(target));
  }
}

void cluster_state::shed(data& target) {
  if (membership_of(target).set_occupied(target, false) && !target.borrowed)
    runtime_->plans().discard(target, target.where, true);
}

void cluster_state::note_write(data& target, int writer, const label& user, int priority) {
  membership& shared = membership_of(target);
  if (shared.is_replicated()) return;
  ownership& rules = shared.current();
  // A rank that has a copy and is not in this cluster would never hear that it is stale.
  const auto is_outside = [&](int holder) {
    return home_->ranks->translate(*shared.home->ranks, holder) < 0;
  };
  const bool strands_copies =
      !is_home(target) && rules.owner == rules.me &&
      (std::ranges::any_of(rules.copies(), is_outside) ||
       (rules.family && size_ != static_cast<int>(shared.home->ranks->members.size())));

  shared.transfers.clear();
  if (shared.evidence) look_for_swap(target);
  if (rules.family) rules.family->note_write(++writes_so_far);
  const auto needed = rules.after_write(at_home(target, writer));
  if (needed) {
    post_inferred(target, *needed, {.target = &target, .priority = priority}, user.where);
    shared.counts.begin_copy({needed->peer, !needed->sending});
    shared.users = {};
  }
  const bool keeps_copy = needed && needed->sending;
  if (keeps_copy) {
    if (!shared.is_occupied()) make_room_for_copy(target);
    shared.set_occupied(target, is_worth_shedding(target));
  } else {
    shed(target);
  }
  if (rules.family &&
      rules.family->overlapping(lineage::mark::copy) > (keeps_copy && is_worth_shedding(target) ? 1 : 0)) {
    std::vector<data*> stale;
    const auto& views = shared.home->occupied_views;
    const lineage* root = &rules.family->root();
    for (auto at = views.lower_bound({root, nullptr}); at != views.end() && at->first == root; ++at) {
      data* other = at->second;
      if (other != &target && membership_of(*other).rules.family->overlaps(*rules.family))
        stale.push_back(other);
    }
    for (data* other : stale) shed(*other);
  }
  if (!strands_copies) return;
  runtime_->submit_failure(
      target, user,
      located(user.where,
              fmt::format("\"{}\" writes \"{}\" while ranks outside this cluster may hold copies; flush it "
                          "in the cluster that distributed it, and do not partition it",
                          user.text, target.name)));
}

std::vector<task> cluster_state::carry_edges(const submission& wanted, int executor) {
  const bool runs_here = executor == rank_ || executor == mpi::every_rank;
  std::vector<task> awaited;
  for (const task& earlier : std::span(wanted.after, wanted.after_count)) {
    const auto [cluster, origin] = door::origin(earlier);
    if (cluster == 0 || origin == mpi::every_rank || origin == rank_) {
      awaited.push_back(earlier);
    } else if (runs_here) {
      awaited.push_back(post_edge({origin, false}, {}, wanted.name.where));
    }
    if (cluster == 0 || origin != rank_) continue;
    const bool all = executor == mpi::every_rank;
    for (int rank = all ? 0 : executor; rank != (all ? size_ : executor + 1); ++rank) {
      if (rank != rank_) post_edge({rank, true}, {&earlier, 1}, wanted.name.where);
    }
  }
  return awaited;
}

/// A mistake that only this rank can see must not leave it out of step, so it fails the task.
task cluster_state::submit_here(const submission& wanted) {
  try {
    runtime_->check(wanted);
  } catch (const error& mistake) {
    return runtime_->submit_failure(wanted, mistake.what());
  }
  return runtime_->submit(wanted);
}

int cluster_state::plain_executor(const submission& wanted) const {
  if (closed_ || wanted.executor != nullptr || wanted.after_count != 0 || wanted.workers.pinned ||
      wanted.workers.group != nullptr)
    return -1;
  int executor = -1;
  for (const use& access : wanted.uses) {
    if (access.how > mode::read_write || access.target == nullptr) return -1;
    const membership& shared = membership_of(*access.target);
    if (shared.home != home_ || shared.rules.family || shared.reducing || shared.is_replicated()) return -1;
    if (access.how == mode::read) continue;
    if (executor != -1 && executor != shared.rules.owner) return -1;
    executor = shared.rules.owner;
  }
  const bool can_run =
      executor != -1 && (engine::bodies_of(*wanted.type) &
                         home_->ranks->members[static_cast<std::size_t>(executor)].processors) != 0;
  return can_run ? executor : -1;
}

task cluster_state::submit_plain(const submission& wanted, int executor) {
  copy_checks checks(*runtime_);
  for (const use& access : wanted.uses) {
    if (access.how == mode::write) continue;
    const membership& shared = membership_of(*access.target);
    const bool owns = shared.rules.owner == rank_;
    const bool travels = owns != (executor == rank_);
    if (travels || (owns && !shared.has_value))
      bring(*access.target, executor, wanted.name, wanted.priority, &checks);
  }
  task submitted;
  if (!checks.edges().empty()) {
    submission checked = wanted;
    checked.after = checks.edges().data();
    checked.after_count = checks.edges().size();
    checks.launch(submitted = runtime_->submit(checked));
  } else if (executor == rank_) {
    submitted = runtime_->submit(wanted);
  }
  for (const use& access : wanted.uses) {
    if (access.how == mode::read) continue;
    membership& shared = membership_of(*access.target);
    shared.transfers.clear();
    if (shared.evidence) look_for_swap(*access.target);
    shared.rules.forget_copies();
    if (executor != rank_) shed(*access.target);
  }
  return submitted;
}

task cluster_state::submit(const submission& wanted) {
  runtime_->respect_limit(wanted.name);
  std::unique_lock held(submission_lock());
  if (checks_) check_distributed(wanted.uses, wanted.name);
  int executor = plain_executor(wanted);
  const bool plain = executor != -1;
  if (!plain) {
    check_distributed(wanted.uses, wanted.name);
    executor = executor_of(wanted);
    check_task(wanted, executor);
  }
  if (checks_) log_task(wanted, executor);
  task submitted;
  {
    const copies_in_use kept(wanted.uses);
    submitted = plain ? submit_plain(wanted, executor) : submit_with_care(wanted, executor);
  }
  held.unlock();
  door::origin(submitted) = {static_cast<std::uint32_t>(serial_), executor};
  poll_if_funneled();
  return submitted;
}

task cluster_state::submit_with_care(const submission& wanted, int executor) {
  copy_checks checks(*runtime_);
  for (const use& access : wanted.uses) {
    if (access.how == mode::scratch) continue;
    settle_reductions(*access.target, static_cast<const reduction_rule*>(access.details));
    if (reads(access)) bring(*access.target, executor, wanted.name, wanted.priority, &checks);
    if (access.how == mode::reduce) contribute(access, executor, wanted.name);
  }
  std::vector<task> awaited = carry_edges(wanted, executor);
  awaited.insert(awaited.end(), checks.edges().begin(), checks.edges().end());
  task submitted;
  if (executor == rank_ || executor == mpi::every_rank) {
    submission local = wanted;
    local.after = awaited.data();
    local.after_count = awaited.size();
    checks.launch(submitted = submit_here(local));
  }
  for (const use& access : wanted.uses) {
    if (writes(access)) note_write(*access.target, executor, wanted.name, wanted.priority);
  }
  return submitted;
}

void cluster_state::with_skipping(const std::function<bool(int, std::size_t, std::size_t)>& sees,
                                  const std::function<void()>& submit_tasks) {
  std::unique_lock scanning(submission_lock());
  std::vector<data*> dropped;
  std::erase_if(home_->copied_tiles, [&](data* each) {
    membership& shared = membership_of(*each);
    const auto [row, column] = shared.tile.value_or(std::array<std::size_t, 2>{});
    shared.is_listed =
        shared.current().keep_copies_if([&, i = row, j = column](int holder) { return sees(holder, i, j); });
    if (!shared.is_listed) dropped.push_back(each);
    return !shared.is_listed;
  });
  for (data* each : dropped) shed(*each);
  scanning.unlock();

  const auto set = [this](std::thread::id thread) {
    const std::lock_guard held(submission_lock());
    return std::exchange(skipping_, thread);
  };
  const std::thread::id before = set(std::this_thread::get_id());
  try {
    submit_tasks();
  } catch (...) {
    set(before);
    throw;
  }
  set(before);
}

access_guard cluster_state::acquire(std::span<const use> wanted, std::source_location where) {
  require_may_wait_for_messages(where);
  const label user("acquire", where);
  std::unique_lock held(submission_lock());
  check_distributed(wanted, user);
  for (const use& each : wanted) require_members(*each.target, mpi::every_rank, user);

  // The copies must stay until the access is in the graph.
  const auto pin = [wanted](int change) {
    const std::lock_guard pinning(submission_lock());
    for (const use& each : wanted) {
      membership& shared = membership_of(*each.target);
      shared.cached.pins += change;
      shared.users = {};
    }
  };
  pin(1);
  try {
    settle_reductions(true);  // This is collective, so a rank that skipped a total's use catches up here.
    std::vector<task_ref> posted;
    copy_checks checks(*runtime_);
    for (const use& each : wanted) {
      if (checks_) log_access(user, *each.target, mpi::every_rank);
      settle_reductions(*each.target);
      bring(*each.target, mpi::every_rank, user, 0, &checks);
      std::ranges::copy(std::exchange(membership_of(*each.target).transfers, {}), std::back_inserter(posted));
    }
    checks.launch({});
    held.unlock();
    if (threading_ != thread_support::multiple || !checks.edges().empty()) {
      // At the lower thread levels this is a wait for messages like any other, on the owner too.
      const watched_wait watched(runtime_->stalls(), "acquire()", where);
      std::ranges::transform(checks.edges(), std::back_inserter(posted), ref_of);
      for (const task_ref transfer : posted) runtime_->wait_for(transfer, wait_style::polling);
      leave_mpi();
    }
    for (const task& check : checks.edges()) runtime_->rethrow_failure(ref_of(check));
    access_guard access = runtime_->acquire(wanted, where);
    pin(-1);
    return access;
  } catch (...) {
    pin(-1);
    throw;
  }
}

}  // namespace sidus::detail
