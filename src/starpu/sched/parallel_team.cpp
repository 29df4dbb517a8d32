#include "starpu/sched/parallel_team.hpp"

#include <algorithm>
#include <climits>

#include "starpu/core/combined_workers.hpp"
#include "starpu/data/handle.hpp"

namespace sidus::detail::capi {
namespace {

/// What a thread that is in a team tells its kernel.
struct team_membership {
  const team_plan& plan;
  /// Null for starpu_sched_ctx_exec_parallel_code.
  starpu_task* task;
  int leader;
  int rank;
  std::span<const worker_index> helpers;
};
thread_local const team_membership* own_membership = nullptr;

void lead_team(const team_plan& plan, starpu_task* task, const std::function<void()>& function) {
  session& now = current();
  gang_scheduler& gangs = now.runtime->scheduling().gangs();
  const int me = starpu_worker_get_id();
  gang_plan gang;
  if (me >= now.first_worker[0]) gang.leader = engine_index_of(me);
  for (const int id : ids_in(plan.eligible)) {
    if (id != me) gang.candidates.push_back(engine_index_of(id));
  }
  gang.helpers = plan.size - 1;
  gang.all_call = plan.style == team_style::all_call;
  gang.is_exclusive = now.conf.single_combined_worker != 0;
  gang.summon = [&](worker_index helper) {
    run_on_worker(
        workers_of_engine(helper).first, [&gangs, helper] { gangs.join(helper); }, INT_MAX);
  };
  gangs.lead(gang, [&](int rank, std::span<const worker_index> helpers) {
    const team_membership mine{plan, task, me, rank, helpers};
    std::optional<as_current> showing;
    if (rank != 0) showing.emplace(task);
    const team_membership* const before = std::exchange(own_membership, &mine);
    function();
    own_membership = before;
  });
}

bool is_in_visible_team() {
  return own_membership != nullptr && own_membership->plan.style != team_style::leader_alone;
}

/// Makes a running task's hold on paged data one that the pager does not wait for. Otherwise a helper's
/// present task could wait for the room that its leader has.
class lasting_hold {
 public:
  explicit lasting_hold(node& task) : accesses_(task.accesses()) {
    const auto is_paged = [](node_access access) { return data_of(access).root->paging != nullptr; };
    if (std::ranges::none_of(accesses_, is_paged)) accesses_ = {};
    exchange(holder::task, holder::lasting);
  }
  ~lasting_hold() { exchange(holder::lasting, holder::brief); }
  lasting_hold(const lasting_hold&) = delete;
  lasting_hold& operator=(const lasting_hold&) = delete;

 private:
  void exchange(holder from, holder to) noexcept {
    if (accesses_.empty()) return;
    guarded([&] { current().runtime->values().hold(accesses_, to); }, "a parallel task");
    current().runtime->values().let_go(accesses_, from);
  }

  std::span<const node_access> accesses_;
};

}  // namespace

void give_team(job& ready, const team_plan& plan) {
  ready.call_instead = [&ready, plan](starpu_cpu_func_t kernel, void** buffers) {
    const lasting_hold unawaited(*ready.self);
    lead_team(plan, &ready.task, [&] { kernel(buffers, ready.task.cl_arg); });
  };
}

void with_workers_asleep(const worker_set& workers, const std::function<void()>& function) {
  // A member that waited for more workers could be waiting for its own team.
  if (own_membership != nullptr) return function();
  worker_set others = workers;
  if (const int me = starpu_worker_get_id(); me >= 0) others.reset(static_cast<std::size_t>(me));
  lead_team({others, others.count() + 1, team_style::leader_calls}, nullptr, function);
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_combined_worker_get_id() {
  if (!is_in_visible_team() || own_membership->task == nullptr) return starpu_worker_get_id();
  if (own_membership->plan.id != -1) return own_membership->plan.id;
  std::vector<int> members{own_membership->leader};
  for (const sidus::detail::worker_index each : own_membership->helpers)
    members.push_back(workers_of_engine(each).first);
  const int id = combined_id_of(std::move(members));
  return id != -1 ? id : own_membership->leader;
}

int starpu_combined_worker_get_size() {
  if (is_in_visible_team()) return static_cast<int>(own_membership->plan.size);
  return starpu_worker_get_id() >= 0 ? 1 : -1;
}

int starpu_combined_worker_get_rank() {
  if (own_membership != nullptr) return own_membership->rank;
  return starpu_worker_get_id() >= 0 ? 0 : -1;
}
