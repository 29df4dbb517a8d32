#include "cluster/task_inserter.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "cluster/cluster_recording.hpp"
#include "cluster/family_mover.hpp"
#include "distribution/owner_map.hpp"

namespace sidus::detail {

task task_inserter::submit(const submission& wanted) {
  if (parts_.runtime.threads().mine().capture != nullptr) [[unlikely]] {
    if (recording_state* const open = open_recording(parts_.port, wanted.name)) return record(*open, wanted);
  }
  parts_.runtime.pace().before_task(wanted.name);
  std::unique_lock held(submission_lock());
  if (parts_.check.is_on()) parts_.validator.check_distributed(wanted.uses, wanted.name);
  int executor = plain_executor(wanted);
  task submitted;
  if (executor != -1) {
    if (parts_.check.is_on()) parts_.check.log_task(wanted, executor);
    const copies_in_use kept(wanted.uses);
    submitted = submit_plain(wanted, executor);
  } else {
    std::vector<use> room;
    submission resolved = wanted;
    resolved.uses = parts_.home.families->resolve(wanted.uses, wanted.name, room);
    parts_.validator.check_distributed(resolved.uses, wanted.name);
    executor = executor_of(resolved);
    parts_.validator.check_task(resolved, executor, skipping_ == std::this_thread::get_id());
    if (parts_.check.is_on()) parts_.check.log_task(resolved, executor);
    const copies_in_use kept(resolved.uses);
    submitted = submit_general(resolved, executor);
  }
  held.unlock();
  door::origin(submitted) = {static_cast<std::uint32_t>(parts_.port.serial()), executor};
  parts_.port.poll_if_funneled();
  return submitted;
}

task task_inserter::record(recording_state& open, const submission& wanted) {
  const std::lock_guard held(submission_lock());
  const int executor = choose_executor(wanted);
  parts_.validator.check_task(wanted, executor, false);
  const auto stays_here = [&](const use& access) {
    if (access.how == mode::scratch) return true;
    const membership& shared = membership_of(*access.target);
    if (!parts_.home.is_home_of(*access.target)) return false;
    return parts_.port.size() == 1 || (shared.is_replicated() && access.how == mode::read) ||
           (shared.rules.owner == parts_.port.rank() && !shared.rules.family && access.how != mode::reduce);
  };
  const bool runs_here = executor == parts_.port.rank() || parts_.port.size() == 1;
  return open.add_task(wanted, runs_here && std::ranges::all_of(wanted.uses, stays_here), open.layer());
}

int task_inserter::choose_executor(const submission& wanted) const {
  const std::lock_guard held(submission_lock());
  parts_.validator.check_distributed(wanted.uses, wanted.name);
  return executor_of(wanted);
}

int task_inserter::plain_executor(const submission& wanted) const {
  if (parts_.port.is_closed() || wanted.executor != nullptr || wanted.after_count != 0 ||
      wanted.workers.pinned || wanted.workers.group != nullptr)
    return -1;
  int executor = -1;
  for (const use& access : wanted.uses) {
    if (access.how > mode::read_write || access.target == nullptr) return -1;
    const membership& shared = membership_of(*access.target);
    if (shared.home.get() != &parts_.home || shared.rules.family || shared.reducing || shared.is_replicated())
      return -1;
    if (access.how == mode::read) continue;
    if (executor != -1 && executor != shared.rules.owner) return -1;
    executor = shared.rules.owner;
  }
  const bool can_run =
      executor != -1 && (bodies_of(*wanted.type) &
                         parts_.home.ranks->members[static_cast<std::size_t>(executor)].processors) != 0;
  return can_run ? executor : -1;
}

task task_inserter::submit_plain(const submission& wanted, int executor) {
  copy_checks checks(parts_.runtime);
  for (const use& access : wanted.uses) {
    if (access.how == mode::write) continue;
    const membership& shared = membership_of(*access.target);
    const bool owns = shared.rules.owner == parts_.port.rank();
    const bool travels = owns != (executor == parts_.port.rank());
    if (travels || (owns && !shared.has_value))
      parts_.copies.bring(*access.target, executor, wanted.name, wanted.priority, &checks);
  }
  task submitted;
  if (!checks.edges().empty()) {
    submission checked = wanted;
    checked.after = checks.edges().data();
    checked.after_count = checks.edges().size();
    checks.launch(submitted = parts_.runtime.submissions().submit(checked));
  } else if (executor == parts_.port.rank()) {
    submitted = parts_.runtime.submissions().submit(wanted);
  }
  for (const use& access : wanted.uses) {
    if (access.how == mode::read) continue;
    membership& shared = membership_of(*access.target);
    shared.transfers.clear();
    if (shared.evidence) parts_.copies.look_for_swap(*access.target);
    shared.rules.forget_copies();
    if (executor != parts_.port.rank()) parts_.copies.shed(*access.target);
  }
  return submitted;
}

int task_inserter::executor_of(const submission& wanted) const {
  const rank_choice choice = wanted.executor != nullptr ? *wanted.executor : rank_choice{};
  if (choice.by == rank_choice::rule::named) {
    if (!parts_.port.has_rank(choice.rank))
      parts_.port.require_rank(choice.rank, fmt::format("the place of task \"{}\"", wanted.name.text),
                               wanted.name.where);
    return choice.rank;
  }
  if (choice.by == rank_choice::rule::owner) {
    const use named{choice.owned, mode::read};
    parts_.validator.check_distributed({&named, 1}, wanted.name);
    return parts_.home.owner_of(*choice.owned);
  }

  // Replicated data is wherever the task runs, and so counts only if there is nothing else.
  std::optional<int> writer;
  bool agreed = true;
  bool writes_replicated = false;
  bool reads_replicated = false;
  bool has_owned = false;
  for (const use& access : wanted.uses) {
    if (!reads(access) && !writes(access)) continue;
    const int owner = parts_.home.owner_of(*access.target);
    (owner != mpi::every_rank ? has_owned : writes(access) ? writes_replicated : reads_replicated) = true;
    if (owner == mpi::every_rank || !writes(access)) continue;
    agreed = agreed && writer.value_or(owner) == owner;
    writer = owner;
  }
  if (!writer && (writes_replicated || (reads_replicated && !has_owned))) return mpi::every_rank;
  if (writer && agreed && choice.by == rank_choice::rule::written) return *writer;

  rank_choice_by_bytes shares;
  for (const use& access : wanted.uses) {
    if (access.how == mode::scratch || (access.how == mode::reduce && has_owned) ||
        membership_of(*access.target).is_replicated())
      continue;
    shares.add(parts_.home.owner_of(*access.target),
               access.target->shape.packed_bytes() * (reads(access) && writes(access) ? 2 : 1));
  }
  return shares.best();
}

task task_inserter::submit_general(const submission& wanted, int executor) {
  copy_checks checks(parts_.runtime);
  for (const use& access : wanted.uses) {
    if (access.how == mode::scratch) continue;
    parts_.reductions.settle(*access.target, static_cast<const reduction_rule*>(access.details));
    if (reads(access)) parts_.copies.bring(*access.target, executor, wanted.name, wanted.priority, &checks);
    if (access.how == mode::reduce) parts_.reductions.contribute(access, executor, wanted.name);
  }
  std::vector<task> awaited = carry_edges(wanted, executor);
  awaited.insert(awaited.end(), checks.edges().begin(), checks.edges().end());
  task submitted;
  if (executor == parts_.port.rank() || executor == mpi::every_rank) {
    submission local = wanted;
    local.after = awaited.data();
    local.after_count = awaited.size();
    checks.launch(submitted = submit_here(local));
  }
  for (const use& access : wanted.uses) {
    if (writes(access)) parts_.copies.note_write(*access.target, executor, wanted.name, wanted.priority);
  }
  return submitted;
}

std::vector<task> task_inserter::carry_edges(const submission& wanted, int executor) {
  const bool runs_here = executor == parts_.port.rank() || executor == mpi::every_rank;
  std::vector<task> awaited;
  for (const task& earlier : std::span(wanted.after, wanted.after_count)) {
    const auto [cluster, origin] = door::origin(earlier);
    if (cluster == 0 || origin == mpi::every_rank || origin == parts_.port.rank()) {
      awaited.push_back(earlier);
    } else if (runs_here) {
      awaited.push_back(parts_.transfers.post_edge({origin, false}, {}, wanted.name.where));
    }
    if (cluster == 0 || origin != parts_.port.rank()) continue;
    const bool all = executor == mpi::every_rank;
    for (int rank = all ? 0 : executor; rank != (all ? parts_.port.size() : executor + 1); ++rank) {
      if (rank != parts_.port.rank())
        parts_.transfers.post_edge({rank, true}, {&earlier, 1}, wanted.name.where);
    }
  }
  return awaited;
}

/// A mistake that only this rank can see must not leave it out of step, so it fails the task.
task task_inserter::submit_here(const submission& wanted) {
  try {
    parts_.runtime.submissions().check(wanted);
  } catch (const error& mistake) {
    return parts_.runtime.own_tasks().submit_failure(wanted, mistake.what());
  }
  return parts_.runtime.submissions().submit(wanted);
}

void task_inserter::settle_tiles(const data& first, std::size_t count) {
  const std::lock_guard held(submission_lock());
  parts_.reductions.settle_numbered(membership_of(first).id, static_cast<std::int64_t>(count));
}

void task_inserter::precede_owners_task(data& named, bool writes, const label& user) {
  const std::lock_guard held(submission_lock());
  std::vector<use> room;
  const use whole{&named, mode::read};
  data& target = *parts_.home.families->resolve({&whole, 1}, user, room).front().target;
  parts_.reductions.settle(target);
  if (writes) parts_.copies.note_write(target, parts_.home.owner_of(target), user);
}

void task_inserter::flush_unseen(const std::function<bool(int, std::size_t, std::size_t)>& sees) {
  const std::lock_guard scanning(submission_lock());
  std::vector<data*> dropped;
  std::erase_if(parts_.home.copied_tiles, [&](data* each) {
    membership& shared = membership_of(*each);
    const auto [row, column] = shared.tile.value_or(std::array<std::size_t, 2>{});
    ownership::planner& copies = shared.current().copies();
    copies.keep_copies_if([&, i = row, j = column](int holder) { return sees(holder, i, j); });
    shared.is_listed = !copies.holders().empty();
    if (!shared.is_listed) dropped.push_back(each);
    return !shared.is_listed;
  });
  for (data* each : dropped) parts_.copies.shed(*each);
}

void task_inserter::with_skipping(const std::function<bool(int, std::size_t, std::size_t)>& sees,
                                  const std::function<void()>& submit_tasks) {
  const label loop("for_each_tile");
  if (recording_state* const open = open_recording(parts_.port, loop)) {
    open->add_action(recorded_step::role::hint, loop, {}, [this, sees] { flush_unseen(sees); });
  } else {
    flush_unseen(sees);
  }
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

access_guard task_inserter::acquire(std::span<const use> wanted, std::source_location where) {
  require_not_recording(parts_.port, label("acquire()", where));
  parts_.port.require_may_wait_for_messages(where);
  const label user("acquire", where);
  std::unique_lock held(submission_lock());
  parts_.validator.check_distributed(wanted, user);
  for (const use& each : wanted) parts_.validator.require_members(*each.target, mpi::every_rank, user);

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
    parts_.reductions.settle_all(
        true);  // This is collective, so a rank that skipped a total's use catches up here.
    std::vector<task_ref> posted;
    copy_checks checks(parts_.runtime);
    for (const use& each : wanted) {
      if (parts_.check.is_on()) parts_.check.log_access(user, *each.target, mpi::every_rank);
      parts_.reductions.settle(*each.target);
      parts_.copies.bring(*each.target, mpi::every_rank, user, 0, &checks);
      std::ranges::copy(std::exchange(membership_of(*each.target).transfers, {}), std::back_inserter(posted));
    }
    checks.launch({});
    held.unlock();
    if (parts_.port.threading() != thread_support::multiple || !checks.edges().empty()) {
      // At the lower thread levels this is a wait for messages like any other, on the owner too.
      const watched_wait watched(parts_.runtime.stalls(), "acquire()", where);
      std::ranges::transform(checks.edges(), std::back_inserter(posted), ref_of);
      for (const task_ref transfer : posted) parts_.runtime.waits().for_task(transfer, wait_style::polling);
      parts_.port.leave_mpi();
    }
    for (const task& check : checks.edges()) parts_.runtime.failures().rethrow(ref_of(check));
    access_guard access = parts_.runtime.accesses().acquire(wanted, where);
    pin(-1);
    return access;
  } catch (...) {
    pin(-1);
    throw;
  }
}

void task_inserter::open_reduction(use total, std::source_location where) {
  const label user("open_reduction", where);
  const std::lock_guard held(submission_lock());
  parts_.validator.check_distributed({&total, 1}, user);
  recording_state* const open = open_recording(parts_.port, user);
  if (std::vector<use> room; open == nullptr)
    return parts_.reductions.open(parts_.home.families->resolve({&total, 1}, user, room).front(), user);
  const auto rule = static_cast<const reduction_rule*>(total.details)->shared_from_this();
  open->add_action(recorded_step::role::other, user, {&total, 1},
                   [this, total, rule, where] { open_reduction(total, where); });
}

}  // namespace sidus::detail
