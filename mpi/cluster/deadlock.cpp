#include "cluster/deadlock.hpp"

#include <algorithm>

#include "base/diagnostics.hpp"
#include "net/program_collectives.hpp"
#include "net/wire.hpp"
#include "transport/device_context.hpp"
#include "transport/transport.hpp"

namespace sidus::detail {
namespace {

// How long a rank is idle before it joins a round. An open round makes MPI's polls a little dearer, so a rank
// is slow to join one until somebody has a reason.
constexpr std::chrono::milliseconds idle_with_reason{50};
constexpr std::chrono::milliseconds idle_without_reason{1000};

struct watch_list {
  std::vector<watched_cluster*> clusters;
  std::vector<deadlock_detector*> detectors;
};

/// Never destroyed, since it is needed at exit.
watch_list& watched() {
  static watch_list& all = *new watch_list;
  return all;
}

std::uint64_t scrambled(std::uint64_t first, std::uint64_t second) {
  std::uint64_t mixed = (first ^ (second + 1) * 0x9E3779B97F4A7C15U) * 0xC2B2AE3D27D4EB4FU;
  mixed = (mixed ^ mixed >> 29) * 0x9E3779B97F4A7C15U;
  return mixed ^ mixed >> 32;
}

bool is_leaving(const rank_state& state) { return state.phase >= rank_phase::unwinding; }

bool has_reason(const rank_state& state) { return state.phase >= rank_phase::out_of_step; }

bool has_runnable_work(engine& runtime) {
  const thread_registry& threads = runtime.threads();
  return threads.ready_nodes() != 0 || threads.any_working() || runtime.room().is_paused() ||
         runtime.events().holds_up_work();
}

/// Adds the cluster's batches and collectives.
void add_counts(rank_state& state, std::uint64_t& work, const watched_cluster& cluster) {
  std::uint64_t sent = 0;
  for (const std::uint64_t each : cluster.line->batches_sent()) sent += each;
  const std::uint64_t received = cluster.line->batches_received();
  // The ranks' weights add up to 0, and so do their products with equal counts.
  const auto rank = static_cast<std::uint64_t>(cluster.rank);
  const std::uint64_t weight = scrambled(cluster.identity, rank) -
                               scrambled(cluster.identity, (rank + 1) % cluster.world_ranks.size());
  state.balance += (sent - received) * (cluster.identity | 1U) + cluster.collectives_ended * weight;
  state.events += cluster.collectives_ended;
  work += sent + received;
}

void look_for(deadlock_detector::blocked_thread blocked) {
  if (is_forked_from_mpi()) return;
  const std::lock_guard held(mpi_lock());
  if (is_paused()) return;
  for (deadlock_detector* each : watched().detectors) each->look(blocked);
}

void look_from_wait(const wait_room& room) {
  if (!this_thread.inside_runtime) look_for({std::this_thread::get_id(), &room});
}

void look_from_collective(std::thread::id caller, std::span<const int> members) {
  look_for({caller, nullptr, members});
}

[[noreturn]] void give_up_unwinding() {
  explain_unwinding("it waits in vain for the others");
  abort_job_under_lock();
}

}  // namespace

deadlock diagnose(std::span<const rank_state> ranks) {
  std::uint64_t balance = 0;
  std::unordered_map<std::uint64_t, std::int32_t> entered;
  for (const rank_state& each : ranks) {
    balance += each.balance;
    // Only a rank that has stayed away proves that the program's collective cannot end.
    if (each.phase == rank_phase::in_mpi && each.awaited_leaver < 0 && !each.awaits_absent_rank)
      return deadlock::none;
    if (each.collective != 0 && ++entered[each.collective] == each.collective_ranks) return deadlock::none;
  }
  if (balance != 0) return deadlock::none;

  const auto any = [&](auto holds) { return std::ranges::any_of(ranks, holds); };
  const auto all_in = [&](rank_phase phase) {
    return std::ranges::all_of(ranks, [&](const rank_state& each) { return each.phase == phase; });
  };
  const bool needs_leaver = any([](const rank_state& each) { return each.awaited_leaver >= 0; });
  if (any([](const rank_state& each) { return each.phase == rank_phase::unwinding; })) {
    if (!needs_leaver && !std::ranges::all_of(ranks, is_leaving)) return deadlock::none;
    return any([](const rank_state& each) {
      return each.phase == rank_phase::unwinding && each.has_waiting_receives;
    })
               ? deadlock::unwinding_receives
               : deadlock::unwinding_sends;
  }
  if (needs_leaver) return deadlock::left_early;
  if (any([](const rank_state& each) { return each.holds_access; })) return deadlock::none;
  if (all_in(rank_phase::finishing)) return deadlock::unanswered;
  return all_in(rank_phase::out_of_step) ? deadlock::out_of_step : deadlock::none;
}

void start_watching(watched_cluster& cluster) { watched().clusters.push_back(&cluster); }

void stop_watching(watched_cluster& cluster) { std::erase(watched().clusters, &cluster); }

void give_up_all_receives() {
  for (watched_cluster* each : watched().clusters) {
    if (each->carrier != nullptr && each->carrier->has_open_work()) each->carrier->give_up_waiting(false);
  }
}

deadlock_detector::deadlock_detector(MPI_Comm own, const watched_cluster& cluster, thread_support threading)
    : ranks_(own),
      world_ranks_(cluster.world_ranks),
      rank_(cluster.rank),
      identity_(cluster.identity),
      only_thread_(threading == thread_support::funneled ? std::this_thread::get_id() : std::thread::id{}) {
  for (int rank = 0; const int each : world_ranks_) rank_of_world_.emplace(each, rank++);
  rank_of_world_.erase(MPI_UNDEFINED);
  watched().detectors.push_back(this);
  waiter::observe_long_waits(&look_from_wait);
  if (threading == thread_support::multiple) observe_long_collectives(&look_from_collective);
}

deadlock_detector::~deadlock_detector() { std::erase(watched().detectors, this); }

bool deadlock_detector::covers(const watched_cluster& cluster) const {
  if (cluster.carrier != nullptr && cluster.line == nullptr) return false;
  return cluster.identity == identity_ ||
         std::ranges::all_of(cluster.world_ranks, [&](int each) { return rank_of_world_.contains(each); });
}

void deadlock_detector::note_awaited(rank_state& state, const watched_cluster& cluster, int peer,
                                     bool for_message) const {
  if (latest_.empty() || peer == any_source || state.awaited_leaver >= 0) return;
  const int other = cluster.identity == identity_
                        ? peer
                        : rank_of_world_.at(cluster.world_ranks[static_cast<std::size_t>(peer)]);
  const rank_state& theirs = latest_[static_cast<std::size_t>(other)];
  if (other == rank_ || !is_leaving(theirs) || (for_message && theirs.may_reply)) return;
  if (theirs.phase == rank_phase::closing) {
    const auto mine = std::ranges::find(watched().clusters, theirs.cluster, &watched_cluster::identity);
    if (mine == watched().clusters.end()) return;
    if (state.phase == rank_phase::closing && state.cluster == theirs.cluster) return;
    // The thread that made that cluster may yet close it, and the peer then goes on in this one.
    if (!is_leaving(state) && cluster.identity != theirs.cluster &&
        (*mine)->creator != std::this_thread::get_id())
      return;
  }
  state.awaited_leaver = other;
}

void deadlock_detector::note_absent(rank_state& state, blocked_thread blocked) const {
  if (latest_.empty()) return;
  const auto never_comes = [&](const rank_state& theirs) {
    if (theirs.phase != rank_phase::closing) return is_leaving(theirs);
    // If another thread made that cluster, it may yet close it, and the peer then comes.
    const auto mine = std::ranges::find(watched().clusters, theirs.cluster, &watched_cluster::identity);
    return mine != watched().clusters.end() && (*mine)->creator == blocked.id;
  };
  const std::vector<std::uint32_t> entered = collectives_entered_with(world_ranks_);
  for (const int member : blocked.members) {
    const auto found = rank_of_world_.find(member);
    if (found == rank_of_world_.end() || found->second == rank_) continue;
    const auto other = static_cast<std::size_t>(found->second);
    if (static_cast<std::int32_t>(entered[other] - common_collectives_[other]) <= 0) continue;
    state.awaits_absent_rank = true;
    if (state.awaited_leaver < 0 && never_comes(latest_[other])) state.awaited_leaver = found->second;
  }
}

deadlock_detector::observation deadlock_detector::observe(blocked_thread blocked) const {
  observation seen;
  rank_state& state = seen.state;
  std::vector<std::pair<const watched_cluster*, std::vector<int>>> awaited;
  for (watched_cluster* each : watched().clusters) {
    const bool is_called = each->phase != rank_phase::running || each->in_collective;
    const bool is_used = is_called || (each->carrier != nullptr && each->carrier->has_open_work());
    if (!covers(*each)) {
      if (is_used) return {};
      continue;
    }
    if (is_called) {
      if (each->phase == rank_phase::busy || each->caller != blocked.id) return {};
      // This wait ends in time, if the work that is left is another cluster's. The closing cluster's own
      // detector must count it all the same, to fail other ranks' receives that were never sent.
      if (each->phase == rank_phase::finishing && !each->in_collective && !each->carrier->active() &&
          each->identity != identity_)
        return {};
      seen.subject = each;
    }
    if (has_runnable_work(each->runtime)) return {};
    const thread_registry& threads = each->runtime.threads();
    // Below MPI_THREAD_MULTIPLE, the program may be calling MPI unless some cluster is in use.
    if (is_used && &each->runtime.room() == blocked.room) seen.runtime = &each->runtime;
    seen.work += 2 * threads.finished() + threads.unfinished();
    state.holds_access = state.holds_access || each->runtime.accesses().any();
    if (each->carrier == nullptr) continue;
    transport_outlook outlook = each->carrier->outlook();
    if (outlook.moves_by_itself) return {};
    if (each->carrier->active()) seen.polls = seen.polls.value_or(0) + outlook.polls;
    add_counts(state, seen.work, *each);
    state.has_waiting_receives = state.has_waiting_receives || outlook.has_waiting_receives;
    state.may_reply = state.may_reply || outlook.may_reply;
    awaited.emplace_back(each, std::move(outlook.awaited));
  }
  state.events += seen.work;
  seen.is_blocked = seen.runtime != nullptr || blocked.room == nullptr;
  if (blocked.room == nullptr) {
    if (seen.subject != nullptr) return {};  // The collective has ended since.
    state.phase = rank_phase::in_mpi;
    note_absent(state, blocked);
    return seen;
  }

  if (const watched_cluster* subject = seen.subject) {
    state.phase = subject->phase;
    state.cluster = subject->identity;
    if (!is_leaving(state) && state.cluster != identity_) state.phase = rank_phase::running;
    if (subject->is_unwinding) state.holds_access = state.may_reply = false;
    const auto members = static_cast<int>(subject->world_ranks.size());
    if (subject->in_collective) {
      state.collective = scrambled(subject->identity, subject->collectives_ended) | 1U;
      state.collective_ranks = members;
    }
    for (int peer = 0; subject->phase != rank_phase::unwinding && peer != members; ++peer)
      note_awaited(state, *subject, peer, false);
  }
  for (const auto& [cluster, peers] : awaited) {
    for (const int peer : peers) note_awaited(state, *cluster, peer, true);
  }
  return seen;
}

void deadlock_detector::look(blocked_thread blocked) {
  if (is_stopped_ || (only_thread_ != std::thread::id{} && only_thread_ != std::this_thread::get_id()))
    return;
  const clock::time_point now = clock::now();
  const observation seen = observe(blocked);
  if (std::exchange(work_, seen.work) != seen.work || !seen.is_blocked) idle_since_ = now;
  if (!seen.is_blocked) return;
  const auto in_context = [&](auto call) {
    if (seen.runtime == nullptr) return call();
    with_context_of(*seen.runtime, context_for_mpi(*seen.runtime), call);
  };
  if (round_ != MPI_REQUEST_NULL) {
    // The next state must come after another look at the wait's condition, and take this round in.
    in_context([&] {
      if (end_round()) conclude(seen.subject);
    });
    return;
  }
  const bool is_suspicious = has_reason(seen.state) || std::ranges::any_of(latest_, has_reason);
  if (now - idle_since_ < (is_suspicious ? idle_with_reason : idle_without_reason)) return;
  // A poll completes its transfers outside the lock, but before the next poll begins.
  if (seen.polls && seen.polls == polls_at_start_) return;
  polls_at_start_ = seen.polls;
  work_at_start_ = seen.work;
  // Ranks that merely wait long need not keep the network busy.
  if (!is_suspicious) idle_since_ = now;
  in_context([&] { start_round(seen.state); });
}

bool deadlock_detector::look_before_finalize() {
  if (round_ == MPI_REQUEST_NULL) start_round({.phase = rank_phase::finalizing});
  if (!end_round()) return false;
  conclude(nullptr);
  return needed_by_ >= 0 || std::ranges::all_of(latest_, [](const rank_state& each) {
           return each.phase == rank_phase::finalizing;
         });
}

void deadlock_detector::start_round(const rank_state& state) {
  mine_ = state;
  mine_.program_collectives = collectives_entered();
  leaving_.clear();
  for (const std::uint32_t each : collectives_entered_with(world_ranks_)) leaving_.push_back({mine_, each});
  arriving_.resize(leaving_.size());
  ++rounds_;
  MPI_Ialltoall(leaving_.data(), sizeof(report), MPI_BYTE, arriving_.data(), sizeof(report), MPI_BYTE, ranks_,
                &round_);
}

bool deadlock_detector::end_round() {
  int over = 0;
  MPI_Test(&round_, &over, MPI_STATUS_IGNORE);
  return over != 0;
}

void deadlock_detector::conclude(watched_cluster* subject) {
  common_collectives_.resize(arriving_.size());
  std::ranges::transform(arriving_, common_collectives_.begin(), &report::common_collectives);
  if (!std::ranges::equal(arriving_, latest_, {}, &report::state)) {
    latest_.resize(arriving_.size());
    std::ranges::transform(arriving_, latest_.begin(), &report::state);
    has_tried_remedy_ = false;
    return;
  }
  const deadlock found = diagnose(latest_);
  if (found == deadlock::none) return;
  const bool is_repeated = std::exchange(has_tried_remedy_, true);
  if (found == deadlock::left_early) {
    const auto needy = std::ranges::find(latest_, rank_, &rank_state::awaited_leaver);
    if (needy == latest_.end()) return;
    const int other = world_ranks_[static_cast<std::size_t>(needy - latest_.begin())];
    if (subject != nullptr) subject->needed_by = other;
    if (mine_.phase == rank_phase::finalizing) needed_by_ = other;
    return;
  }
  // Another detector may have found the same, and this rank moved on.
  if (subject == nullptr || subject->identity != mine_.cluster || work_ != work_at_start_) return;
  const bool unwinds = mine_.phase == rank_phase::unwinding;
  if (found == deadlock::unwinding_receives) {
    if (unwinds) give_up_all_receives();
  } else if (found == deadlock::unwinding_sends) {
    if (unwinds && is_repeated) give_up_unwinding();
    if (is_leaving(mine_)) give_up_all_receives();
  } else if (subject->carrier->has_open_work()) {
    subject->carrier->give_up_waiting(found == deadlock::out_of_step);
  }
}

std::uint64_t deadlock_detector::stop() {
  is_stopped_ = true;
  return rounds_;
}

bool deadlock_detector::catch_up(std::uint64_t rounds) {
  if (round_ != MPI_REQUEST_NULL && !end_round()) return false;
  if (rounds_ < rounds) {
    start_round({});
    return false;
  }
  MPI_Comm_free(&ranks_);
  return true;
}

}  // namespace sidus::detail
