#include "starpu/sched/parallel_team.hpp"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <condition_variable>
#include <cstdlib>

#include "starpu/core/combined_workers.hpp"
#include "starpu/core/inherited.hpp"
#include "starpu/sched/nesting.hpp"

namespace sidus::detail::capi {
namespace {

/// On its leader's stack, and under the ledger's lock. The leader returns once every member has left.
struct assembly {
  int leader;
  int size;
  starpu_task* task;
  /// What the members call. Without it they sleep until they are dismissed.
  const std::function<void()>* work;
  /// These three are settled before the kernel is called, which reads them without the lock.
  bool is_hidden = false;
  int id = -1;
  std::vector<int> others{};
  int to_arrive = 0;
  int to_leave = 0;
  bool dismissed = false;
  /// Those of the members that have arrived.
  cpu_set_t cores{};
  std::condition_variable leader_bell{};
  std::condition_variable member_bell{};
};

struct team_place {
  assembly* team = nullptr;
  int rank = 0;
};
thread_local team_place my_team_place;

struct team_ledger {
  std::mutex lock;
  /// For leaders that wait: a worker has been freed or invited.
  std::condition_variable changed;
  worker_set engaged;
  worker_set leading;
  std::array<team_place, STARPU_NMAXWORKERS> invitations{};
};

team_ledger& teams_ledger() { return process_state<team_ledger>(); }

using ledger_guard = std::unique_lock<std::mutex>;

/// Empty if the system does not say.
cpu_set_t cores_of_this_thread() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) CPU_ZERO(&cores);
  return cores;
}

void call_in_team(team_place place, const std::function<void()>& function) {
  const team_place before = std::exchange(my_team_place, place);
  function();
  my_team_place = before;
}

/// On the worker's thread. Returns false if it has no invitation.
bool accept_invitation(std::size_t worker, ledger_guard& held) {
  team_ledger& ledger = teams_ledger();
  const team_place place = std::exchange(ledger.invitations[worker], {});
  if (place.team == nullptr) return false;
  assembly& team = *place.team;
  if (team.work != nullptr) {
    held.unlock();
    {
      const as_current showing(team.task);
      call_in_team(place, *team.work);
    }
    held.lock();
  } else {
    const cpu_set_t mine = cores_of_this_thread();
    CPU_OR(&team.cores, &team.cores, &mine);
    if (--team.to_arrive == 0) team.leader_bell.notify_one();
    team.member_bell.wait(held, [&] { return team.dismissed; });
  }
  ledger.engaged.reset(worker);
  ledger.changed.notify_all();
  if (--team.to_leave == 0) team.leader_bell.notify_one();
  return true;
}

/// Neighbours in the numbering share caches, and aligned blocks leave room for other teams.
std::vector<int> nearest_workers(const worker_set& free, int leader, int size, std::size_t wanted) {
  std::vector<int> found;
  for (std::size_t id = 0; id != current().workers.size(); ++id) {
    if (free[id]) found.push_back(static_cast<int>(id));
  }
  const int first = current().first_worker[static_cast<std::size_t>(processor::cpu)];
  std::ranges::stable_sort(found, {}, [&](int id) {
    return std::pair((id - first) / size != (leader - first) / size, std::abs(id - leader));
  });
  found.resize(wanted);
  std::ranges::sort(found);
  return found;
}

/// Engages `wanted` of `others`, which do not include the leader.
std::vector<int> engage(assembly& team, const worker_set& others, std::size_t wanted) {
  team_ledger& ledger = teams_ledger();
  const auto me = static_cast<std::size_t>(team.leader);
  ledger_guard held(ledger.lock);
  for (;;) {
    if (team.leader >= 0 && accept_invitation(me, held)) continue;
    const bool must_wait_turn = current().conf.single_combined_worker != 0 && ledger.leading.any();
    if (!must_wait_turn && (others & ~ledger.engaged).count() >= wanted) break;
    ledger.changed.wait(held);
  }
  std::vector<int> members = nearest_workers(others & ~ledger.engaged, team.leader, team.size, wanted);
  if (team.leader >= 0) ledger.leading[me] = ledger.engaged[me] = true;
  for (int rank = 1; const int member : members) {
    ledger.engaged.set(static_cast<std::size_t>(member));
    ledger.invitations[static_cast<std::size_t>(member)] = {&team, rank++};
  }
  team.others = members;
  team.to_arrive = team.to_leave = static_cast<int>(wanted);
  ledger.changed.notify_all();
  return members;
}

void lead(assembly& team, const worker_set& others, std::size_t wanted,
          const std::function<void()>& function) {
  team_ledger& ledger = teams_ledger();
  for (const int member : engage(team, others, wanted)) {
    const auto look = [member] {
      ledger_guard held(teams_ledger().lock);
      accept_invitation(static_cast<std::size_t>(member), held);
    };
    run_on_worker(member, look, INT_MAX);
  }
  ledger_guard held(ledger.lock);
  team.leader_bell.wait(held, [&] { return team.work != nullptr || team.to_arrive == 0; });
  held.unlock();

  call_in_team({&team, 0}, function);

  held.lock();
  team.dismissed = true;
  team.member_bell.notify_all();
  team.leader_bell.wait(held, [&] { return team.to_leave == 0; });
  if (team.leader < 0) return;
  const auto me = static_cast<std::size_t>(team.leader);
  ledger.leading[me] = ledger.engaged[me] = false;
  ledger.changed.notify_all();
}

/// Where binding is refused, the thread stays where it is, which costs speed alone.
void call_on_team_cores(const assembly& team, const std::function<void()>& function) {
  const cpu_set_t own = cores_of_this_thread();
  cpu_set_t all;
  CPU_OR(&all, &own, &team.cores);
  sched_setaffinity(0, sizeof all, &all);
  function();
  sched_setaffinity(0, sizeof own, &own);
}

/// Makes a running task's hold on paged data one that the pager does not wait for.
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
    const auto& [eligible, size, style, id] = plan;
    const lasting_hold unawaited(*ready.self);
    const std::function<void()> call = [&] { kernel(buffers, ready.task.cl_arg); };
    const int me = starpu_worker_get_id();
    const worker_set others = worker_set(eligible).reset(static_cast<std::size_t>(me));
    assembly team{me,
                  static_cast<int>(size),
                  &ready.task,
                  style == team_style::all_call ? &call : nullptr,
                  style == team_style::leader_alone,
                  id};
    if (style == team_style::all_call) return lead(team, others, size - 1, call);
    lead(team, others, size - 1, [&] { call_on_team_cores(team, call); });
  };
}

void with_workers_asleep(const worker_set& workers, const std::function<void()>& function) {
  // A member that waited for more workers could be waiting for its own team.
  if (my_team_place.team != nullptr) return function();
  const int me = starpu_worker_get_id();
  worker_set others = workers;
  if (me >= 0) others.reset(static_cast<std::size_t>(me));
  assembly team{me, static_cast<int>(others.count()) + 1, nullptr, nullptr};
  lead(team, others, others.count(), [&] { call_on_team_cores(team, function); });
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_combined_worker_get_id() {
  const assembly* team = my_team_place.team;
  if (team == nullptr || team->is_hidden || team->task == nullptr) return starpu_worker_get_id();
  if (team->id != -1) return team->id;
  std::vector<int> members = team->others;
  members.push_back(team->leader);
  const int id = combined_id_of(std::move(members));
  return id != -1 ? id : team->leader;
}

int starpu_combined_worker_get_size() {
  if (my_team_place.team != nullptr && !my_team_place.team->is_hidden) return my_team_place.team->size;
  return starpu_worker_get_id() >= 0 ? 1 : -1;
}

int starpu_combined_worker_get_rank() {
  if (my_team_place.team != nullptr) return my_team_place.rank;
  return starpu_worker_get_id() >= 0 ? 0 : -1;
}

unsigned starpu_worker_is_blocked_in_parallel(int worker) {
  if (worker < 0 || worker >= STARPU_NMAXWORKERS) return 0;
  const worker_set blocked = blocked_workers();
  team_ledger& ledger = teams_ledger();
  const std::lock_guard held(ledger.lock);
  return (blocked | (ledger.engaged & ~ledger.leading))[static_cast<std::size_t>(worker)] ? 1 : 0;
}
