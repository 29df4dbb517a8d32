#include "starpu/tasks/overtaking.hpp"

#include <algorithm>
#include <unordered_map>

#include "starpu/core/blocked_nodes.hpp"
#include "starpu/core/timer_thread.hpp"
#include "starpu/data/access.hpp"
#include "starpu/tasks/job_flow.hpp"
#include "starpu/tasks/loans.hpp"

namespace sidus::detail::capi {
namespace {

constexpr microseconds shortest_search_pause{1'000};
constexpr microseconds longest_search_pause{32'000};
/// Searches that find nothing take at most one part in this many of the time.
constexpr int search_time_share = 20;

bool conflicts(std::span<const node_access> accesses, const loan_request& request) {
  return std::ranges::any_of(accesses, [&](node_access access) {
    return !access.is_loose() && !access.repeats() &&
           std::ranges::any_of(request.uses, [&](const use& wanted) {
             return &access.target() == wanted.target && (access.writes() || wanted.how != mode::read);
           });
  });
}

/// The engine's own nodes may switch a handle's views or fold its reduction, and so stand for other handles.
bool may_be_overtaken(node& blocked) {
  return blocked.is_users() || blocked.type->transfer || request_in(blocked) != nullptr ||
         is_acquire(blocked);
}

/// One search. What it holds meanwhile is given back when it ends, which may start tasks.
class overtaking_search {
 public:
  explicit overtaking_search(engine& runtime) {
    const std::vector<task_ref> outside = runtime.stalls().held_nodes();
    hold_jobs();
    for (const task_ref each : outside) {
      const locked_edges locked(each);
      // The program's tasks are among them even while their predecessors run.
      if (locked.get() != nullptr && !is_programs(*locked.get())) add_active(*locked.get(), each);
    }
    std::ranges::sort(starts_);
    starts_.erase(std::ranges::unique(starts_).begin(), starts_.end());
    std::erase_if(starts_, [&](task_ref each) { return !block_successors(each); });
  }

  ~overtaking_search() {
    for (job* each : held_jobs_) repay(*each);
  }
  overtaking_search(const overtaking_search&) = delete;
  overtaking_search& operator=(const overtaking_search&) = delete;

  /// A job that now has its handles, and that the caller makes ready; or null.
  job* run() {
    for (const edge each : first_edges_) count_end(each);
    for (std::size_t at = 0; at != reached_.size(); ++at) {
      node& blocked = reached_[at].successor();
      if (loan_request* request = request_in(blocked)) {
        if (job* served = serve(*request, at)) return served;
      }
      current_edges(blocked).for_each([&](edge out) { count_end(out); });
    }
    return nullptr;
  }

 private:
  /// Jobs that the graph has found ready, and that wait at a gate, for their end or for their turn.
  void hold_jobs() {
    const std::lock_guard held(edges_lock());
    std::vector<job*> waiting = gated_jobs(false);
    std::ranges::copy_if(jobs_with_edges(), std::back_inserter(waiting), &job::is_ending);
    for (job* each : waiting) {
      if (!each->admitted || each->has_lent || !hold_back(*each)) continue;
      each->has_lent = true;
      held_jobs_.push_back(each);
      starts_.push_back(ref_to(*each->self));
    }
    for (const loan_request* each : open_requests())
      add_active(*each->asker->self, ref_to(*each->asker->self));
  }

  /// A node that nothing keeps from using its handles.
  void add_active(node& waiting, task_ref self) {
    starts_.push_back(self);
    in_use_.insert(in_use_.end(), waiting.accesses().begin(), waiting.accesses().end());
  }

  /// Returns false if the node has moved on.
  bool block_successors(task_ref start) {
    const locked_edges locked(start);
    if (locked.get() == nullptr) return false;
    const auto block = [&](edge out) {
      blockers_.emplace_back(out);
      first_edges_.push_back(out);
      ++explained_[&out.successor()];
    };
    // An heir must start as soon as its acquire ends, so it counts as a part of that.
    edge_range(*locked.get()).for_each([&](edge out) {
      is_heir(out.successor()) ? current_edges(out.successor()).for_each(block) : block(out);
    });
    return true;
  }

  void count_end(edge out) {
    const std::uint64_t token = out.runs_ahead() ? 1 : 0;
    if (++explained_[&out.successor()] + token == out.successor().blockers.load() / one_unfinished)
      reached_.push_back(out);
  }

  job* serve(loan_request& request, std::size_t position) {
    std::unique_lock held(edges_lock());
    if (request.asker == nullptr) return nullptr;
    held.unlock();
    const auto lacks_value = [](const use& each) {
      return each.how != mode::write && each.target->status.load() == 0;
    };
    if (conflicts(in_use_, request) || std::ranges::any_of(request.uses, lacks_value)) return nullptr;
    // The request's own node is among these, so that no later request passes it.
    std::vector<edge> overtaken;
    for (const edge each : std::span(reached_).first(position + 1)) {
      node& earlier = each.successor();
      if (&earlier != &reached_[position].successor() && !conflicts(earlier.accesses(), request)) continue;
      if (!may_be_overtaken(earlier)) return nullptr;
      overtaken.push_back(each);
    }
    // A start that has ended meanwhile has taken its share off the counts, which then prove nothing.
    if (std::ranges::any_of(starts_, is_released)) return nullptr;
    held.lock();
    job* const served = withdraw(request);
    if (served == nullptr) return nullptr;
    for (const edge each : overtaken) served->overtaken.emplace_back(each);
    std::erase_if(held_jobs_, [&](job* each) {
      if (!conflicts(each->self->accesses(), request)) return false;
      served->lenders.push_back(each);
      return true;
    });
    return served;
  }

  std::vector<task_ref> starts_;
  std::vector<job*> held_jobs_;
  std::vector<node_access> in_use_;
  /// The edges out of the starts, and a blocker on each, so that nothing behind them moves during the search.
  std::vector<edge> first_edges_;
  std::vector<extra_blocker> blockers_;
  /// For each node, how many of its blockers are ours or come from the starts and the nodes reached.
  std::unordered_map<const node*, std::uint64_t> explained_;
  /// An edge into each node that has no other blocker, predecessors first.
  std::vector<edge> reached_;
};

/// During a search, nodes that would be ready are blocked.
constinit std::mutex search_lock;

/// 0 if there is none.
std::uint64_t oldest_request() {
  const std::lock_guard held(edges_lock());
  return open_requests().empty() ? 0 : open_requests().front()->serial;
}

/// Under `search_lock`. Returns whether any task overtook.
bool overtake(engine& runtime) {
  const scoped_flag no_waits(this_thread.inside_runtime);
  bool found = false;
  while (oldest_request() != 0) {
    job* const served = overtaking_search(runtime).run();
    if (served == nullptr) break;
    start_borrower(served);
    found = true;
  }
  return found;
}

class overtaking_timer {
 public:
  explicit overtaking_timer(engine& runtime)
      : runtime_(runtime), timer_("sidus-overtake", pause_, [this] { return look(); }) {}

 private:
  microseconds look() {
    const std::uint64_t oldest = oldest_request();
    const clock::time_point began = clock::now();
    const std::lock_guard held(search_lock);
    const bool is_stuck = oldest != 0 && oldest == oldest_before_;
    if (is_stuck && guarded([&] { return overtake(runtime_); }, "starpu_task_submit")) {
      oldest_before_ = oldest_request();
      return pause_ = shortest_search_pause;
    }
    oldest_before_ = oldest;
    pause_ = std::min(2 * pause_, longest_search_pause);
    return std::max(pause_, std::chrono::ceil<microseconds>(clock::now() - began) * search_time_share);
  }

  engine& runtime_;
  microseconds pause_ = shortest_search_pause;
  std::uint64_t oldest_before_ = 0;
  timer_thread timer_;
};

constinit std::atomic<bool> has_overtaking_timer{false};
/// A plain pointer, since a program may exit without shutting down.
constinit std::atomic<overtaking_timer*> running_overtaking_timer{nullptr};

const part overtaking_part{[](session& /*now*/) {
                             running_overtaking_timer = nullptr;
                             has_overtaking_timer = false;
                           },
                           [](session& /*now*/) {
                             has_overtaking_timer = true;
                             delete running_overtaking_timer.exchange(nullptr);
                           }};

}  // namespace

void watch_for_overtaking() {
  if (has_overtaking_timer.load(std::memory_order_relaxed) || has_overtaking_timer.exchange(true)) return;
  running_overtaking_timer = new overtaking_timer(*running->runtime);
}

bool is_nothing_ready(engine& runtime) {
  const thread_registry& threads = runtime.room().threads;
  if (threads.ready_nodes() != 0) return false;
  const std::lock_guard held(search_lock);
  return !overtake(runtime) && threads.ready_nodes() == 0;
}

}  // namespace sidus::detail::capi
