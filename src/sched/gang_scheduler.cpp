#include "sched/gang_scheduler.hpp"

#include <sched.h>

#include <algorithm>
#include <utility>

#include "base/diagnostics.hpp"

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

gang_scheduler::gang::gang(gang_scheduler& owner, const gang_plan& plan, const function* call)
    : owner_(owner), plan_(plan), call_(call) {
  owner.engage(*this);
  for (const worker_index each : helpers_) plan.summon(each);
  if (plan.all_call) return;
  guard held(owner.lock_);
  leader_bell_.wait(held, [this] { return to_arrive_ == 0; });
  held.unlock();
  leaders_cores_ = own_affinity();
  CPU_OR(&cores_, &cores_, &leaders_cores_);
  // Where binding is refused, the thread stays where it is, which costs speed alone.
  sched_setaffinity(0, sizeof cores_, &cores_);
}

gang_scheduler::gang::~gang() {
  if (!plan_.all_call) sched_setaffinity(0, sizeof leaders_cores_, &leaders_cores_);
  guard held(owner_.lock_);
  is_dismissed_ = true;
  helper_bell_.notify_all();
  leader_bell_.wait(held, [this] { return to_leave_ == 0; });
  if (plan_.leader) owner_.engaged_.erase(*plan_.leader);
  owner_.changed_.notify_all();
}

void gang_scheduler::lead(const gang_plan& plan, const function& call) {
  const gang own(*this, plan, &call);
  call(0, own.helpers());
}

void gang_scheduler::engage(gang& forming) try {
  const gang_plan& plan = forming.plan_;
  guard held(lock_);
  for (;;) {
    if (plan.leader && accept_invitation(*plan.leader, held)) continue;
    forming.helpers_ = plan.candidates;
    std::erase_if(forming.helpers_, [&](worker_index each) { return engaged_.contains(each); });
    if (forming.helpers_.size() >= plan.helpers && (!plan.is_exclusive || engaged_.empty())) break;
    changed_.wait(held);
  }
  keep_nearest(forming.helpers_, plan.leader.value_or(0), plan.helpers);
  if (plan.leader) engaged_[*plan.leader] = {nullptr, 0};
  for (int rank = 1; const worker_index each : forming.helpers_) engaged_[each] = {&forming, rank++};
  changed_.notify_all();
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void gang_scheduler::join(worker_index me) {
  guard held(lock_);
  accept_invitation(me, held);
}

bool gang_scheduler::accept_invitation(worker_index me, guard& held) {
  const auto mine = engaged_.find(me);
  if (mine == engaged_.end() || mine->second.invited_to == nullptr) return false;
  gang& joined = *std::exchange(mine->second.invited_to, nullptr);
  if (joined.plan_.all_call) {
    const int rank = mine->second.rank;
    held.unlock();
    (*joined.call_)(rank, joined.helpers_);
    held.lock();
  } else {
    const cpu_set_t cores = own_affinity();
    CPU_OR(&joined.cores_, &joined.cores_, &cores);
    if (--joined.to_arrive_ == 0) joined.leader_bell_.notify_one();
    joined.helper_bell_.wait(held, [&] { return joined.is_dismissed_; });
  }
  engaged_.erase(me);
  changed_.notify_all();
  if (--joined.to_leave_ == 0) joined.leader_bell_.notify_one();
  return true;
}

bool gang_scheduler::is_helping(worker_index worker_id) {
  const std::lock_guard held(lock_);
  const auto found = engaged_.find(worker_id);
  return found != engaged_.end() && found->second.rank != 0;
}

}  // namespace sidus::detail
