#include "sched/gang_scheduler.hpp"

#include <sched.h>

#include <algorithm>
#include <utility>

namespace sidus::detail {
namespace {

/// Empty if the system does not say.
cpu_set_t own_affinity() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) CPU_ZERO(&cores);
  return cores;
}

/// Neighbours in the numbering share caches, and aligned blocks leave room for other gangs.
void keep_nearest(std::vector<worker_index>& workers, worker_index leader, std::size_t wanted) {
  const std::size_t block = wanted + 1;
  std::ranges::stable_sort(workers, {}, [&](worker_index each) {
    return std::pair(each / block != leader / block, std::max(each, leader) - std::min(each, leader));
  });
  workers.resize(wanted);
  std::ranges::sort(workers);
}

}  // namespace

/// It is on its leader's stack, and under the lock. The leader returns once every helper has left.
struct gang_scheduler::gang {
  const gang_plan& plan;
  const function& call;
  /// Settled before any of them is invited, and read without the lock.
  std::vector<worker_index> helpers{};
  std::size_t to_arrive = plan.helpers;
  std::size_t to_leave = plan.helpers;
  bool is_dismissed = false;
  /// Those of the helpers that have arrived to sleep.
  cpu_set_t cores{};
  std::condition_variable leader_bell{};
  std::condition_variable helper_bell{};
};

void gang_scheduler::lead(const gang_plan& plan, const function& call) {
  gang own{plan, call};
  engage(own);
  for (const worker_index each : own.helpers) plan.summon(each);
  guard held(lock_, std::defer_lock);
  if (plan.all_call) {
    call(0, own.helpers);
  } else {
    held.lock();
    own.leader_bell.wait(held, [&] { return own.to_arrive == 0; });
    held.unlock();
    // Where binding is refused, the thread stays where it is, which costs speed alone.
    const cpu_set_t before = own_affinity();
    CPU_OR(&own.cores, &own.cores, &before);
    sched_setaffinity(0, sizeof own.cores, &own.cores);
    call(0, own.helpers);
    sched_setaffinity(0, sizeof before, &before);
  }
  held.lock();
  own.is_dismissed = true;
  own.helper_bell.notify_all();
  own.leader_bell.wait(held, [&] { return own.to_leave == 0; });
  if (plan.leader) engaged_.erase(*plan.leader);
  changed_.notify_all();
}

void gang_scheduler::engage(gang& forming) {
  const gang_plan& plan = forming.plan;
  guard held(lock_);
  for (;;) {
    if (plan.leader && accept_invitation(*plan.leader, held)) continue;
    forming.helpers = plan.candidates;
    std::erase_if(forming.helpers, [&](worker_index each) { return engaged_.contains(each); });
    if (forming.helpers.size() >= plan.helpers && (!plan.is_exclusive || engaged_.empty())) break;
    changed_.wait(held);
  }
  keep_nearest(forming.helpers, plan.leader.value_or(0), plan.helpers);
  if (plan.leader) engaged_[*plan.leader] = {nullptr, 0};
  for (int rank = 1; const worker_index each : forming.helpers) engaged_[each] = {&forming, rank++};
  changed_.notify_all();
}

void gang_scheduler::join(worker_index me) {
  guard held(lock_);
  accept_invitation(me, held);
}

bool gang_scheduler::accept_invitation(worker_index me, guard& held) {
  const auto mine = engaged_.find(me);
  if (mine == engaged_.end() || mine->second.invited_to == nullptr) return false;
  gang& joined = *std::exchange(mine->second.invited_to, nullptr);
  if (joined.plan.all_call) {
    const int rank = mine->second.rank;
    held.unlock();
    joined.call(rank, joined.helpers);
    held.lock();
  } else {
    const cpu_set_t cores = own_affinity();
    CPU_OR(&joined.cores, &joined.cores, &cores);
    if (--joined.to_arrive == 0) joined.leader_bell.notify_one();
    joined.helper_bell.wait(held, [&] { return joined.is_dismissed; });
  }
  engaged_.erase(me);
  changed_.notify_all();
  if (--joined.to_leave == 0) joined.leader_bell.notify_one();
  return true;
}

bool gang_scheduler::is_helping(worker_index worker_id) {
  const std::lock_guard held(lock_);
  const auto found = engaged_.find(worker_id);
  return found != engaged_.end() && found->second.rank != 0;
}

}  // namespace sidus::detail
