#include "cluster/task_inserter.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "cluster/cluster_recording.hpp"
#include "cluster/family_mover.hpp"
#include "distribution/owner_map.hpp"

namespace sidus::detail {

task task_inserter::submit(const submission& wanted) {
  if (runtime_.threads().mine().capture != nullptr) [[unlikely]] {
    if (recording_state* const open = open_recording(port_, wanted.name)) return record(*open, wanted);
  }
  runtime_.pace().before_task(wanted.name);
  std::unique_lock held(submission_lock());
  if (check_.is_on()) validator_.check_distributed(wanted.uses, wanted.name);
  int executor = plain_executor(wanted);
  task submitted;
  if (executor != -1) {
    if (check_.is_on()) check_.log_task(wanted, executor);
    const copies_in_use kept(wanted.uses);
    submitted = submit_plain(wanted, executor);
  } else {
    std::vector<use> room;
    submission resolved = wanted;
    resolved.uses = home_.families->resolve(wanted.uses, wanted.name, room);
    validator_.check_distributed(resolved.uses, wanted.name);
    executor = executor_of(resolved);
    validator_.check_task(resolved, executor, skipping_ == std::this_thread::get_id());
    if (check_.is_on()) check_.log_task(resolved, executor);
    const copies_in_use kept(resolved.uses);
    submitted = submit_general(resolved, executor);
  }
  held.unlock();
  door::origin(submitted) = {static_cast<std::uint32_t>(port_.serial()), executor};
  port_.poll_if_funneled();
  return submitted;
}

task task_inserter::record(recording_state& open, const submission& wanted) {
  const std::lock_guard held(submission_lock());
  const int executor = choose_executor(wanted);
  validator_.check_task(wanted, executor, false);
  const auto stays_here = [&](const use& access) {
    if (access.how == mode::scratch) return true;
    const membership& shared = membership_of(*access.target);
    if (!home_.is_home_of(*access.target)) return false;
    return port_.size() == 1 || (shared.is_replicated() && access.how == mode::read) ||
           (shared.rules.owner == port_.rank() && !shared.rules.family && access.how != mode::reduce);
  };
  const bool runs_here = executor == port_.rank() || port_.size() == 1;
  return open.add_task(wanted, runs_here && std::ranges::all_of(wanted.uses, stays_here), open.layer());
}

int task_inserter::choose_executor(const submission& wanted) const {
  const std::lock_guard held(submission_lock());
  validator_.check_distributed(wanted.uses, wanted.name);
  return executor_of(wanted);
}

int task_inserter::plain_executor(const submission& wanted) const {
  if (port_.is_closed() || wanted.executor != nullptr || wanted.after_count != 0 || wanted.workers.pinned ||
      wanted.workers.group != nullptr)
    return -1;
  int executor = -1;
  for (const use& access : wanted.uses) {
    if (access.how > mode::read_write || access.target == nullptr) return -1;
    const membership& shared = membership_of(*access.target);
    if (shared.home.get() != &home_ || shared.rules.family || shared.reducing || shared.is_replicated())
      return -1;
    if (access.how == mode::read) continue;
    if (executor != -1 && executor != shared.rules.owner) return -1;
    executor = shared.rules.owner;
  }
  const bool can_run =
      executor != -1 &&
      (bodies_of(*wanted.type) & home_.ranks->members[static_cast<std::size_t>(executor)].processors) != 0;
  return can_run ? executor : -1;
}

task task_inserter::submit_plain(const submission& wanted, int executor) {
  copy_checks checks(runtime_);
  for (const use& access : wanted.uses) {
    if (access.how == mode::write) continue;
    const membership& shared = membership_of(*access.target);
    const bool owns = shared.rules.owner == port_.rank();
    const bool travels = owns != (executor == port_.rank());
    if (travels || (owns && !shared.has_value))
      copies_.bring(*access.target, executor, wanted.name, wanted.priority, &checks);
  }
  task submitted;
  if (!checks.edges().empty()) {
    submission checked = wanted;
    checked.after = checks.edges().data();
    checked.after_count = checks.edges().size();
    checks.launch(submitted = runtime_.submissions().submit(checked));
  } else if (executor == port_.rank()) {
    submitted = runtime_.submissions().submit(wanted);
  }
  for (const use& access : wanted.uses) {
    if (access.how == mode::read) continue;
    membership& shared = membership_of(*access.target);
    shared.transfers.clear();
    if (shared.evidence) copies_.look_for_swap(*access.target);
    shared.rules.forget_copies();
    if (executor != port_.rank()) copies_.shed(*access.target);
  }
  return submitted;
}

int task_inserter::executor_of(const submission& wanted) const {
  const rank_choice choice = wanted.executor != nullptr ? *wanted.executor : rank_choice{};
  if (choice.by == rank_choice::rule::named) {
    if (!port_.has_rank(choice.rank))
      port_.require_rank(choice.rank, fmt::format("the place of task \"{}\"", wanted.name.text),
                         wanted.name.where);
    return choice.rank;
  }
  if (choice.by == rank_choice::rule::owner) {
    const use named{choice.owned, mode::read};
    validator_.check_distributed({&named, 1}, wanted.name);
    return home_.owner_of(*choice.owned);
  }

  // Replicated data is wherever the task runs, and so counts only if there is nothing else.
  std::optional<int> writer;
  bool agreed = true;
  bool writes_replicated = false;
  bool reads_replicated = false;
  bool has_owned = false;
  for (const use& access : wanted.uses) {
    if (!reads(access) && !writes(access)) continue;
    const int owner = home_.owner_of(*access.target);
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
    shares.add(home_.owner_of(*access.target),
               access.target->shape.packed_bytes() * (reads(access) && writes(access) ? 2 : 1));
  }
  return shares.best();
}

task task_inserter::submit_general(const submission& wanted, int executor) {
  copy_checks checks(runtime_);
  for (const use& access : wanted.uses) {
    if (access.how == mode::scratch) continue;
    reductions_.settle(*access.target, static_cast<const reduction_rule*>(access.details));
    if (reads(access)) copies_.bring(*access.target, executor, wanted.name, wanted.priority, &checks);
    if (access.how == mode::reduce) reductions_.contribute(access, executor, wanted.name);
  }
  std::vector<task> awaited = carry_edges(wanted, executor);
  awaited.insert(awaited.end(), checks.edges().begin(), checks.edges().end());
  task submitted;
  if (executor == port_.rank() || executor == mpi::every_rank) {
    submission local = wanted;
    local.after = awaited.data();
    local.after_count = awaited.size();
    checks.launch(submitted = submit_here(local));
  }
  for (const use& access : wanted.uses) {
    if (writes(access)) copies_.note_write(*access.target, executor, wanted.name, wanted.priority);
  }
  return submitted;
}

std::vector<task> task_inserter::carry_edges(const submission& wanted, int executor) {
  const bool runs_here = executor == port_.rank() || executor == mpi::every_rank;
  std::vector<task> awaited;
  for (const task& earlier : std::span(wanted.after, wanted.after_count)) {
    const auto [cluster, origin] = door::origin(earlier);
    if (cluster == 0 || origin == mpi::every_rank || origin == port_.rank()) {
      awaited.push_back(earlier);
    } else if (runs_here) {
      awaited.push_back(transfers_.post_edge({origin, false}, {}, wanted.name.where));
    }
    if (cluster == 0 || origin != port_.rank()) continue;
    const bool all = executor == mpi::every_rank;
    for (int rank = all ? 0 : executor; rank != (all ? port_.size() : executor + 1); ++rank) {
      if (rank != port_.rank()) transfers_.post_edge({rank, true}, {&earlier, 1}, wanted.name.where);
    }
  }
  return awaited;
}

/// A mistake that only this rank can see must not leave it out of step, so it fails the task.
task task_inserter::submit_here(const submission& wanted) {
  try {
    runtime_.submissions().check(wanted);
  } catch (const error& mistake) {
    return runtime_.own_tasks().submit_failure(wanted, mistake.what());
  }
  return runtime_.submissions().submit(wanted);
}

void task_inserter::settle_tiles(const data& first, std::size_t count) {
  const std::lock_guard held(submission_lock());
  reductions_.settle_numbered(membership_of(first).id, static_cast<std::int64_t>(count));
}

void task_inserter::precede_owners_task(data& named, bool writes, const label& user) {
  const std::lock_guard held(submission_lock());
  std::vector<use> room;
  const use whole{&named, mode::read};
  data& target = *home_.families->resolve({&whole, 1}, user, room).front().target;
  reductions_.settle(target);
  if (writes) copies_.note_write(target, home_.owner_of(target), user);
}

void task_inserter::flush_unseen(const std::function<bool(int, std::size_t, std::size_t)>& sees) {
  const std::lock_guard scanning(submission_lock());
  std::vector<data*> dropped;
  std::erase_if(home_.copied_tiles, [&](data* each) {
    membership& shared = membership_of(*each);
    const auto [row, column] = shared.tile.value_or(std::array<std::size_t, 2>{});
    ownership::planner& copies = shared.current().copies();
    copies.keep_copies_if([&, i = row, j = column](int holder) { return sees(holder, i, j); });
    shared.is_listed = !copies.holders().empty();
    if (!shared.is_listed) dropped.push_back(each);
    return !shared.is_listed;
  });
  for (data* each : dropped) copies_.shed(*each);
}

void task_inserter::with_skipping(const std::function<bool(int, std::size_t, std::size_t)>& sees,
                                  const std::function<void()>& submit_tasks) {
  const label loop("for_each_tile");
  if (recording_state* const open = open_recording(port_, loop)) {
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
  require_not_recording(port_, label("acquire()", where));
  port_.require_may_wait_for_messages(where);
  const label user("acquire", where);
  std::unique_lock held(submission_lock());
  validator_.check_distributed(wanted, user);
  for (const use& each : wanted) validator_.require_members(*each.target, mpi::every_rank, user);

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
    reductions_.settle_all(
        true);  // This is collective, so a rank that skipped a total's use catches up here.
    std::vector<task_ref> posted;
    copy_checks checks(runtime_);
    for (const use& each : wanted) {
      if (check_.is_on()) check_.log_access(user, *each.target, mpi::every_rank);
      reductions_.settle(*each.target);
      copies_.bring(*each.target, mpi::every_rank, user, 0, &checks);
      std::ranges::copy(std::exchange(membership_of(*each.target).transfers, {}), std::back_inserter(posted));
    }
    checks.launch({});
    held.unlock();
    if (port_.threading() != thread_support::multiple || !checks.edges().empty()) {
      // At the lower thread levels this is a wait for messages like any other, on the owner too.
      const watched_wait watched(runtime_.stalls(), "acquire()", where);
      std::ranges::transform(checks.edges(), std::back_inserter(posted), ref_of);
      for (const task_ref transfer : posted) runtime_.waits().for_task(transfer, wait_style::polling);
      port_.leave_mpi();
    }
    for (const task& check : checks.edges()) runtime_.failures().rethrow(ref_of(check));
    access_guard access = runtime_.accesses().acquire(wanted, where);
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
  validator_.check_distributed({&total, 1}, user);
  recording_state* const open = open_recording(port_, user);
  if (std::vector<use> room; open == nullptr)
    return reductions_.open(home_.families->resolve({&total, 1}, user, room).front(), user);
  const auto rule = static_cast<const reduction_rule*>(total.details)->shared_from_this();
  open->add_action(recorded_step::role::other, user, {&total, 1},
                   [this, total, rule, where] { open_reduction(total, where); });
}

}  // namespace sidus::detail
