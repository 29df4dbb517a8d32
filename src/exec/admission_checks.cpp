// What the watchdog does while nodes wait for memory.

#include <fmt/core.h>

#include <algorithm>

#include "exec/admission.hpp"
#include "runtime/engine.hpp"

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

bool drops_value(const node& task) {
  return task.type->internal && static_cast<const operation_type*>(task.type)->drops_value;
}

/// Works out which nodes would run if some parked ones did, and nothing else happened. None of them can
/// finish meanwhile, since they are all behind a parked node.
class dry_run {
 public:
  /// Calls `visit(node, is_leaf)` for the parked node and for each that it unblocks, until that returns
  /// false. A leaf is a node that nothing follows but the ends of handles.
  template <class Visit>
  void start(node& parked, Visit visit) {
    for (std::vector<node*> ready{&parked}; !ready.empty();) {
      node& task = *ready.back();
      ready.pop_back();
      bool is_leaf = true;
      current_edges(task).for_each([&](edge out) {
        node& successor = out.successor();
        is_leaf = is_leaf && drops_value(successor);
        const auto [at, is_new] = blocked_.try_emplace(&successor);
        if (is_new) {
          at->second.unfinished = successor.blockers.load(std::memory_order_acquire) / one_unfinished -
                                  (out.runs_ahead() ? 1 : 0);
        }
        at->second.predecessors.push_back(&task);
        if (--at->second.unfinished == 0) ready.push_back(&successor);
      });
      if (!visit(task, is_leaf)) return;
    }
  }

  /// Calls `visit` for a node that has run, and for its ancestors, leaving out those of earlier calls.
  template <class Visit>
  void trace_back(node& from, Visit visit) {
    for (std::vector<node*> left{&from}; !left.empty();) {
      node& task = *left.back();
      left.pop_back();
      record& known = blocked_[&task];
      if (std::exchange(known.is_traced, true)) continue;
      visit(task);
      left.insert(left.end(), known.predecessors.begin(), known.predecessors.end());
    }
  }

 private:
  struct record {
    std::uint64_t unfinished = 0;
    std::vector<node*> predecessors;
    bool is_traced = false;
  };
  std::unordered_map<node*, record> blocked_;
};

}  // namespace

void admission::find_awaited(bool counts_leaves) {
  std::vector<node*> waiting;
  for (const parked_steps* each : {&urgent_, &parked_}) {
    for (const auto& [number, request] : *each) waiting.push_back(request->parked);
  }
  dry_run future;
  const auto hurry = [&](node& needed) {
    const auto listed = entries_.find(&needed);
    step* const request = listed != entries_.end() ? listed->second.request.get() : nullptr;
    if (request == nullptr || request->parked == nullptr) return;
    make_urgent(*request);
    urgent_limit_ =
        std::max(urgent_limit_, weight(ahead_) + std::max(window(*request), weight(request->amount)));
  };
  for (node* parked : waiting) {
    future.start(*parked, [&](node& task, bool is_leaf) {
      // A task's flags are not ours to read, since `engine::skip` may be setting them.
      const bool is_host_access = task.type->internal && task.uncounted;
      const bool is_awaited = (task.state.load() & node_state::watched) != 0 || is_host_access;
      if (is_awaited || (counts_leaves && is_leaf && !drops_value(task))) future.trace_back(task, hurry);
      return true;
    });
  }
}

void admission::find_self_freeing() {
  std::vector<step*> found;
  auto at = parked_.upper_bound(searched_up_to_);
  for (std::size_t left = parked_per_search; left != 0 && at != parked_.end(); --left, ++at) {
    dry_run future;
    bool is_freed = false;
    std::size_t nodes = 0;
    const auto look = [&](node& task, bool /*is_leaf*/) {
      const auto listed = entries_.find(&task);
      is_freed = listed != entries_.end() &&
                 std::ranges::any_of(listed->second.freed,
                                     [&](const share& each) { return each.request.get() == at->second; });
      // A message takes as long as the other rank does.
      if (task.type->transfer) nodes = nodes_per_step;
      return !is_freed && ++nodes < nodes_per_step;
    };
    auto last = at;
    for (std::size_t count = 0;
         count != parked_per_step && last != parked_.end() && !is_freed && nodes < nodes_per_step; ++count)
      future.start(*last++->second->parked, look);
    for (auto each = at; is_freed && each != last; ++each) found.push_back(each->second);
  }
  searched_up_to_ = at == parked_.end() ? 0 : at->first - 1;
  for (step* each : found) make_urgent(*each);
}

void admission::force_one(node_list& admitted) {
  if (urgent_.empty() && parked_.empty()) return;
  // Whoever holds a host access may yet end it, unless they are the one who waits for a particular task.
  if (!runtime_.accesses_held().empty() && (urgent_.empty() || runtime_.room().waiting_for_all.load() != 0))
    return;
  is_out_of_order_ = true;
  go_ahead(*(urgent_.empty() ? parked_ : urgent_).begin()->second, admitted);
}

void admission::retry_starved(bool is_stuck) {
  std::unique_lock held(lock_);
  const std::vector<node*> waiting = std::exchange(starved_, {});
  const bool expects_room = !unreleased_.empty() && !is_stuck;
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
  const bool has_shed = shed(missing, false);

  held.lock();
  const bool is_hopeless = !has_shed && !expects_room;
  if (!is_hopeless && !runtime_.host().can_provide(missing)) {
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
  runtime_.resume(runtime_.mine(), retried);
}

std::optional<nanoseconds> admission::check() {
  const wait_room& room = runtime_.room();
  const thread_registry& threads = room.threads;
  std::unique_lock held(lock_);
  if (parked_.empty() && urgent_.empty() && starved_.empty()) {
    is_watched_ = is_out_of_order_ = false;
    windows_ = 1;
    urgent_limit_ = 0;
    return std::nullopt;
  }

  const clock::time_point now = clock::now();
  const std::uint64_t unfinished = threads.unfinished();
  const bool has_transfers = unfinished > threads.tasks_left();
  const std::uint64_t activity = 2 * threads.finished() + unfinished;
  const bool is_busy = threads.any_working() || runtime_.scheduling().has_ready_tasks();
  if (std::exchange(activity_, activity) != activity || is_busy || room.is_paused()) active_at_ = now;
  const nanoseconds idle = now - active_at_;
  const nanoseconds passed = now - std::exchange(checked_at_, now);
  if (std::exchange(has_freed_, false)) {
    windows_ = 1;
    urgent_limit_ = 0;
    is_out_of_order_ = false;
  } else if (!room.is_paused()) {
    windows_ += passed / (is_busy ? busy_time_per_window : idle_time_per_window);
  }

  if (now >= next_search_ && !room.is_paused()) {
    // While messages are on their way, a result that nobody has asked for yet is no reason to hurry.
    if (idle >= idle_before_search) find_awaited(!has_transfers);
    if (urgent_.empty()) find_self_freeing();
    next_search_ = now + search_fraction * (clock::now() - now);
  }
  node_list admitted;
  advance(*program_, admitted);
  admit_parked(admitted);
  if (admitted.empty() && !has_transfers && room.waiting.load() != 0 &&
      idle >= (is_out_of_order_ ? idle_before_search : idle_before_forcing))
    force_one(admitted);
  held.unlock();

  while (node* task = admitted.pop()) runtime_.readmit(*task);
  retry_starved(idle >= idle_before_failure);
  runtime_.room().notice_idle(runtime_.mine());
  return admission_check_period;
}

void admission::explain(stall_report& report) {
  const std::lock_guard held(lock_);
  for (const parked_steps* waiting : {&urgent_, &parked_}) {
    if (waiting->empty()) continue;
    const step& oldest = *waiting->begin()->second;
    report.cause(
        ref_to(*oldest.parked),
        fmt::format("{} waits for {} bytes of memory, as do {} others; earlier tasks have yet to free "
                    "{}, and the host's budget is {}",
                    describe_node(*oldest.parked), oldest.amount.bytes, waiting->size() - 1,
                    oldest.queue->behind.bytes, runtime_.host().budget().aim));
  }
}

}  // namespace sidus::detail
