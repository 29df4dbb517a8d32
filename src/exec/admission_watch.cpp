#include "exec/admission_watch.hpp"

#include <algorithm>

#include "exec/dry_run.hpp"
#include "exec/outside_events.hpp"

namespace sidus::detail {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds admission_check_period{5};
/// After nothing has run, ended or been submitted for this long, the graph is searched for what is awaited.
constexpr milliseconds idle_before_search{10};
/// And after this long, a starved node is left to fail.
constexpr milliseconds idle_before_failure{200};
/// And after this long, a waiting thread is served at the expense of older tasks.
constexpr milliseconds idle_before_forcing{1000};
/// While nothing is freed, one more window is allowed each time that this passes. A long task is the likely
/// reason if workers are busy.
constexpr std::chrono::duration<double> idle_time_per_window{2}, busy_time_per_window{20};
/// Searches take at most one part in this many of the time.
constexpr int search_fraction = 20;
constexpr std::size_t parked_per_search = 4096;
/// A loop's step is taken to have no more than this many parked nodes, and this many nodes in all.
constexpr std::size_t parked_per_step = 4, nodes_per_step = 64;

}  // namespace

admission_watch::admission_watch(const collaborators& with)
    : with_(with), check_(with.scheduling.checks(), [this] { return look(); }) {}

bool admission_watch::start() {
  if (is_watching_) return true;
  checked_at_ = active_at_ = clock::now();
  return is_watching_ = check_.wake();
}

bool admission_watch::lets_start(node& starting, bool has_buffers) {
  const bool is_hopeless = hopeless_.erase(ref_to(starting)) != 0;
  if (!is_hopeless) std::erase_if(hopeless_, is_done);
  has_hopeless_.store(!hopeless_.empty(), std::memory_order_relaxed);
  if (has_buffers || is_hopeless || (!with_.ledger.expects_room() && with_.shedders.empty()) || !start())
    return true;
  starved_.push_back(&starting);
  return false;
}

void admission_watch::take_starved(node_list& starved) {
  for (node* each : starved_) starved.push(*each);
  starved_.clear();
}

void admission_watch::find_awaited(bool counts_leaves) {
  std::vector<node*> waiting;
  for (const auto* each : {&with_.ledger.urgent(), &with_.ledger.parked()}) {
    for (const auto& [number, request] : *each) waiting.push_back(request->parked);
  }
  dry_run future;
  const auto hurry = [&](node& needed) {
    const memory_ledger::entry* listed = with_.ledger.find(needed);
    if (listed != nullptr && listed->request && listed->request->parked != nullptr)
      with_.ledger.hurry(*listed->request);
  };
  for (node* parked : waiting) {
    future.start(*parked, [&](node& task, bool is_leaf) {
      // A task's flags are not ours to read, since `executor::skip` or its gate may be setting them.
      const bool is_host_access = !task.is_users() && task.uncounted;
      const bool is_awaited = (task.state.load() & node_state::watched) != 0 || is_host_access;
      if (is_awaited || (counts_leaves && is_leaf && !task.is(node_kind::release)))
        future.trace_back(task, hurry);
      return true;
    });
  }
}

void admission_watch::find_self_freeing() {
  const memory_ledger::parked_steps& parked = with_.ledger.parked();
  std::vector<step*> found;
  auto at = parked.upper_bound(searched_up_to_);
  for (std::size_t left = parked_per_search; left != 0 && at != parked.end(); --left, ++at) {
    dry_run future;
    bool is_freed = false;
    std::size_t nodes = 0;
    const auto visit = [&](node& task, bool /*is_leaf*/) {
      const memory_ledger::entry* listed = with_.ledger.find(task);
      is_freed = listed != nullptr && std::ranges::any_of(listed->freed, [&](const memory_share& each) {
                   return each.request.get() == at->second;
                 });
      // A message takes as long as the other rank does.
      if (task.is(node_kind::transfer)) nodes = nodes_per_step;
      return !is_freed && ++nodes < nodes_per_step;
    };
    auto last = at;
    for (std::size_t count = 0;
         count != parked_per_step && last != parked.end() && !is_freed && nodes < nodes_per_step; ++count)
      future.start(*last++->second->parked, visit);
    for (auto each = at; is_freed && each != last; ++each) found.push_back(each->second);
  }
  searched_up_to_ = at == parked.end() ? 0 : at->first - 1;
  for (step* each : found) with_.ledger.make_urgent(*each);
}

void admission_watch::force_one(node_list& admitted) {
  if (with_.ledger.urgent().empty() && with_.ledger.parked().empty()) return;
  // Whoever holds a host access may yet end it, unless they are the one who waits for a particular task.
  if (!with_.accesses.empty() && (with_.ledger.urgent().empty() || with_.room.waiting_for_all.load() != 0))
    return;
  is_out_of_order_ = true;
  with_.ledger.go_ahead(
      *(with_.ledger.urgent().empty() ? with_.ledger.parked() : with_.ledger.urgent()).begin()->second,
      admitted);
}

void admission_watch::retry_starved(bool is_stuck) {
  std::unique_lock held(with_.lock);
  const std::vector<node*> waiting = std::exchange(starved_, {});
  const bool expects_room = with_.ledger.expects_room() && !is_stuck;
  held.unlock();
  if (waiting.empty()) return;

  std::size_t missing = 0;
  for (node* each : waiting) {
    std::size_t bytes = 0;
    for (const node_access access : each->accesses()) {
      if (access.writes() && (data_of(access).status.load() & data::on_host) == 0)
        bytes += data_of(access).root->bytes();
    }
    missing = std::max(missing, bytes);
  }
  const bool has_shed = with_.shedders.shed(missing, false);

  held.lock();
  const bool is_hopeless = !has_shed && !expects_room;
  if (!is_hopeless && !with_.host.can_provide(missing)) {
    starved_.insert(starved_.end(), waiting.begin(), waiting.end());
    return;
  }
  for (node* each : waiting) {
    if (is_hopeless) hopeless_.insert(ref_to(*each));
  }
  has_hopeless_.store(!hopeless_.empty(), std::memory_order_relaxed);
  held.unlock();
  node_list retried;
  for (node* each : waiting) retried.push(*each);
  with_.flow.resume(with_.room.threads.mine(), retried);
}

std::optional<nanoseconds> admission_watch::look() {
  const wait_room& room = with_.room;
  const thread_registry& threads = room.threads;
  // It takes a lock under which nodes are linked, so it comes before the ledger's.
  const bool awaits_event = with_.events.holds_up_work();
  std::unique_lock held(with_.lock);
  if (with_.ledger.parked().empty() && with_.ledger.urgent().empty() && starved_.empty()) {
    is_watching_ = is_out_of_order_ = false;
    with_.ledger.narrow();
    return std::nullopt;
  }

  const clock::time_point now = clock::now();
  const std::uint64_t unfinished = threads.unfinished();
  // An outside event may take as long as a message, and free as much.
  const bool has_transfers = unfinished > threads.tasks_left() || awaits_event;
  const std::uint64_t activity = 2 * threads.finished() + unfinished;
  const bool is_busy = threads.any_working() || with_.scheduling.has_ready_tasks();
  if (std::exchange(activity_, activity) != activity || is_busy || room.is_paused()) active_at_ = now;
  const nanoseconds idle = now - active_at_;
  const nanoseconds passed = now - std::exchange(checked_at_, now);
  if (with_.ledger.has_freed()) {
    with_.ledger.narrow();
    is_out_of_order_ = false;
  } else if (!room.is_paused()) {
    with_.ledger.widen(passed / (is_busy ? busy_time_per_window : idle_time_per_window));
  }

  if (now >= next_search_ && !room.is_paused()) {
    // While messages are on their way, a result that nobody has asked for yet is no reason to hurry.
    if (idle >= idle_before_search) find_awaited(!has_transfers);
    if (with_.ledger.urgent().empty()) find_self_freeing();
    next_search_ = now + search_fraction * (clock::now() - now);
  }
  node_list admitted;
  with_.ledger.reconsider(admitted);
  if (admitted.empty() && !has_transfers && room.waiting.load() != 0 &&
      idle >= (is_out_of_order_ ? idle_before_search : idle_before_forcing))
    force_one(admitted);
  held.unlock();

  while (node* task = admitted.pop()) with_.flow.readmit(*task);
  retry_starved(idle >= idle_before_failure && !awaits_event);
  with_.room.notice_idle(with_.room.threads.mine());
  return admission_check_period;
}

}  // namespace sidus::detail
