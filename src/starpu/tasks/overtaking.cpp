#include "starpu/tasks/overtaking.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "exec/node_hold.hpp"
#include "exec/reduction_group.hpp"
#include "exec/view_steps.hpp"
#include "graph/pinned_node.hpp"
#include "starpu/core/inherited.hpp"
#include "starpu/data/access.hpp"
#include "starpu/tasks/job.hpp"
#include "starpu/tasks/subsystems.hpp"
#include "starpu/tasks/turns.hpp"

namespace sidus::detail::capi {
namespace {

constexpr microseconds shortest_search_pause{1'000};
constexpr microseconds longest_search_pause{32'000};
/// Searches that find nothing take at most one part in this many of the time.
constexpr int search_time_share = 20;

/// What a request needs to have to itself: its handles, and the reductions that are folded early for it.
struct wanted_data {
  [[nodiscard]] bool conflicts_with(std::span<const node_access> accesses) const {
    return std::ranges::any_of(accesses, [&](node_access access) {
      if (access.is_loose() || access.repeats()) return false;
      const auto is_contested = [&](const use& wanted) {
        return &access.target() == wanted.target && (access.writes() || wanted.how != mode::read);
      };
      const auto is_fed = [&](node* closing) {
        return reduction_group::closed_by(*closing) == data_of(access).contributes_to;
      };
      return std::ranges::any_of(uses, is_contested) || std::ranges::any_of(early_folds, is_fed);
    });
  }

  std::span<const use> uses;
  /// The nodes that close those reductions.
  std::vector<node*> early_folds{};
};

/// Whether a handle may be used while a view of which it is the parent, or else a child, has this standing.
bool is_usable(partition_state::standing view, bool is_parent, mode how) {
  using enum partition_state::standing;
  return view == reading ? how == mode::read : view == (is_parent ? closed : writing);
}

/// Whether a handle may be used before these blocked nodes, which are in the graph's order. If that needs a
/// reduction to be folded first, its closing node is added to `early_folds`.
bool may_use_before(std::span<const edge> blocked, const use& wanted, std::vector<node*>& early_folds) {
  bool has_value = wanted.target->status.load() != 0;
  bool is_next_user = true;
  // The first switch of each view, which is known by its last child, tells how that view stands now.
  std::unordered_set<const data*> views;
  for (const edge each : blocked) {
    node& earlier = each.successor();
    const std::span<const node_access> accesses = earlier.accesses();
    const auto mention = std::ranges::find_if(accesses, [&](node_access access) {
      return &access.target() == wanted.target && !access.is_loose();
    });
    if (mention == accesses.end()) continue;
    if (const auto member = membership_before(earlier, static_cast<std::size_t>(mention - accesses.begin()));
        member && views.insert(member->view).second) {
      if (!is_usable(member->state, member->is_parent, wanted.how)) return false;
    } else if (const reduction_group* group = reduction_group::closed_by(earlier)) {
      if (!group->can_fold_early()) return false;
      if (is_next_user && (group->has_subtotal() || wanted.how != mode::read))
        early_folds.push_back(&earlier);
      has_value = has_value || group->has_subtotal();
    }
    is_next_user = false;
  }
  return has_value || wanted.how == mode::write;
}

/// A turn that has been given its handles.
struct overtaker {
  data_turn* served = nullptr;
  std::vector<node*> early_folds{};
};

struct overtaker_start {
  bool start(node& /*self*/, const failure_ptr& /*failed_input*/) const {
    data_turn::begin(served);
    return true;
  }

  data_turn* served;
};

void start_after_folds(engine& runtime, const overtaker& found) {
  if (found.early_folds.empty()) return data_turn::begin(found.served);
  std::vector<task> folds(found.early_folds.size());
  std::ranges::transform(found.early_folds, folds.begin(),
                         [](node* closing) { return reduction_group::fold_early(*closing); });
  runtime.submissions().submit_operation(overtaker_start{found.served}, label("fold", nowhere), {}, folds);
}

/// One search. What it holds meanwhile is given back when it ends, which may start tasks.
class overtaking_search {
 public:
  overtaking_search(engine& runtime, std::span<const task_ref> slow_tasks) {
    const std::vector<task_ref> outside = runtime.stalls().held_nodes();
    hold_jobs();
    for (const task_ref each : outside) {
      const pinned_node locked(each);
      // The program's tasks are among them even while their predecessors run.
      if (locked.get() != nullptr && !is_programs_task(*locked.get())) add_active(*locked.get(), each);
    }
    for (const task_ref each : slow_tasks) add_slow(each);
    std::ranges::sort(starts_);
    starts_.erase(std::ranges::unique(starts_).begin(), starts_.end());
    std::erase_if(starts_, [&](task_ref each) { return !block_successors(each); });
  }

  /// The caller begins the turn, if there is one.
  overtaker run() {
    for (const edge each : first_edges_) count_end(each);
    for (std::size_t at = 0; at != reached_.size(); ++at) {
      node& blocked = reached_[at].successor();
      if (loan_request* request = request_in(blocked)) {
        if (overtaker found = serve(*request, at); found.served != nullptr) return found;
      }
      current_edges(blocked).for_each([&](edge out) { count_end(out); });
    }
    return {};
  }

 private:
  /// Jobs that the graph has found ready, and that are stopped at a barrier or wait for their turn.
  void hold_jobs() {
    const std::lock_guard held(edges_lock());
    for (barrier* each : stopped_barriers()) {
      if (!each->hold || each->has_lent) continue;
      loans_.emplace_back(*each);
      starts_.push_back(ref_to(*each->stopped));
    }
    for (const loan_request* each : open_requests())
      add_active(each->asker->taker, ref_to(each->asker->taker));
  }

  /// A node that nothing keeps from using its handles.
  void add_active(node& waiting, task_ref self) {
    starts_.push_back(self);
    in_use_.insert(in_use_.end(), waiting.accesses().begin(), waiting.accesses().end());
  }

  void add_slow(task_ref task) {
    const pinned_node locked(task);
    // A reduction cannot be folded early while a contributor is at work.
    if (locked.get() == nullptr || std::ranges::any_of(locked.get()->accesses(), &node_access::reduces))
      return;
    starts_.push_back(task);
    std::ranges::copy(locked.get()->accesses(), std::back_inserter(of_slow_tasks_));
  }

  /// Returns false if the node has moved on.
  bool block_successors(task_ref start) {
    const pinned_node locked(start);
    if (locked.get() == nullptr) return false;
    const auto block = [&](edge out) {
      blockers_.push_back(node_hold::on_successor(running->runtime->flow(), out));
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

  overtaker serve(loan_request& request, std::size_t position) {
    std::unique_lock held(edges_lock());
    if (request.asker == nullptr) return {};
    held.unlock();
    // A start that has ended meanwhile has taken its share off the counts, which then prove nothing.
    if (std::ranges::any_of(starts_, is_released)) return {};
    const std::span<const edge> earlier = std::span(reached_).first(position);
    wanted_data wanted{request.uses};
    for (const use& each : request.uses) {
      if (!may_use_before(earlier, each, wanted.early_folds)) return {};
    }
    if (wanted.conflicts_with(in_use_) || wanted_data{request.uses}.conflicts_with(of_slow_tasks_)) return {};
    // The request's own node is held too, so that no later request passes it.
    std::vector<edge> overtaken{reached_[position]};
    std::ranges::copy_if(earlier, std::back_inserter(overtaken),
                         [&](edge each) { return wanted.conflicts_with(each.successor().accesses()); });
    held.lock();
    data_turn* const served = withdraw(request);
    if (served == nullptr) return {};
    for (const edge each : overtaken)
      served->overtaken.push_back(node_hold::on_successor(running->runtime->flow(), each));
    for (loan& each : loans_) {
      if (wanted.conflicts_with(each.lending_node().accesses())) served->loans.push_back(std::move(each));
    }
    return {served, std::move(wanted.early_folds)};
  }

  std::vector<task_ref> starts_;
  std::vector<loan> loans_;
  std::vector<node_access> in_use_;
  /// Their handles may end at any time, so only the addresses are used.
  std::vector<node_access> of_slow_tasks_;
  /// The edges out of the starts, and a blocker on each, so that nothing behind them moves during the search.
  std::vector<edge> first_edges_;
  std::vector<node_hold> blockers_;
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

/// The nodes of the CPU kernels that are running now, in ascending order.
std::vector<task_ref> running_kernels() {
  std::vector<task_ref> found;
  for (const int id : ids_in(cpu_workers_of(*running))) {
    for (const std::atomic<node*>* shown : {&kernel_on(id).task, &kernel_on(id).turn}) {
      node* const block = shown->load();
      if (block == nullptr) continue;
      // If the block is still shown afterwards, this generation is the running one, or one that has ended.
      const task_ref kernel{block, block->state.load() / node_state::generation};
      if (shown->load() == block) found.push_back(kernel);
    }
  }
  std::ranges::sort(found);
  return found;
}

/// Adds the nodes of the ready tasks that a context or its policy keeps from the workers.
void add_kept_tasks(std::vector<task_ref>& found) {
  for (task_observer* each : running->observers) {
    each->for_each_kept([&](job& kept) {
      // The accesses of such a node change as it starts, or do not name all its handles.
      if (!kept.on_host.empty() || std::ranges::any_of(kept.self->accesses(), &node_access::reduces)) return;
      found.push_back(ref_to(*kept.self));
      if (kept.turn && kept.turn->holder != nullptr) found.push_back(ref_to(*kept.turn->holder));
    });
  }
}

/// Under `search_lock`. Returns whether any task overtook.
bool overtake(engine& runtime, std::span<const task_ref> slow_tasks = {}) {
  const scoped_flag no_waits(this_thread.inside_runtime);
  bool found = false;
  while (oldest_request() != 0) {
    const overtaker next = overtaking_search(runtime, slow_tasks).run();
    if (next.served == nullptr) break;
    start_after_folds(runtime, next);
    found = true;
  }
  return found;
}

class overtaking_watch {
 public:
  explicit overtaking_watch(engine& runtime)
      : runtime_(runtime), check_(runtime.scheduling().checks(), [this] { return look(); }) {}

  // Sequentially consistent: either `look` sees the request before it sleeps, or this sees it asleep.
  void wake() {
    if (asleep_.load() && asleep_.exchange(false) && !check_.wake(shortest_search_pause))
      throw error("the system refuses the thread that lets tasks without sequential consistency pass others");
  }

 private:
  std::optional<nanoseconds> look() {
    asleep_.store(true);
    const std::uint64_t oldest = oldest_request();
    if (oldest == 0) {
      pause_ = shortest_search_pause;
      return std::nullopt;
    }
    asleep_.store(false);
    const clock::time_point began = clock::now();
    const std::vector<task_ref> kernels_before = std::exchange(kernels_, running_kernels());
    std::vector<task_ref> slow_tasks;
    std::ranges::set_intersection(kernels_before, kernels_, std::back_inserter(slow_tasks));
    if (const std::uint64_t finished = runtime_.threads().finished();
        std::exchange(finished_, finished) == finished)
      add_kept_tasks(slow_tasks);
    const std::lock_guard held(search_lock);
    if (oldest == oldest_before_ &&
        guarded([&] { return overtake(runtime_, slow_tasks); }, "starpu_task_submit")) {
      oldest_before_ = oldest_request();
      return pause_ = shortest_search_pause;
    }
    oldest_before_ = oldest;
    pause_ = std::min(2 * pause_, longest_search_pause);
    return std::max(pause_, std::chrono::ceil<microseconds>(clock::now() - began) * search_time_share);
  }

  engine& runtime_;
  std::atomic<bool> asleep_{true};
  microseconds pause_ = shortest_search_pause;
  std::uint64_t oldest_before_ = 0;
  /// What had finished, and what was running, at the last look.
  std::uint64_t finished_ = 0;
  std::vector<task_ref> kernels_;
  watchdog::check check_;
};

/// Launches the acquire once it has its handle, as a task without sequential consistency would.
void launch_in_turn(const unordered_acquire& acquire) {
  auto made = std::make_shared<data_turn>(acquire.linked.self, [](node& self) {
    running->runtime->flow().launch({self, 0});
  });
  data_turn& turn = *made;
  acquire.turn = std::move(made);
  ++state_of(*acquire.what.target).claims;
  ask_for_turn(turn, {acquire.what}, &watch_for_overtaking);
}

/// A plain pointer, since a program may exit without shutting down.
constinit overtaking_watch* running_overtaking_watch = nullptr;

}  // namespace

void start_overtaking(session& now) { running_overtaking_watch = new overtaking_watch(*now.runtime); }
void stop_overtaking(session& /*now*/) { delete std::exchange(running_overtaking_watch, nullptr); }

kernel_in_progress& kernel_on(int worker) {
  return process_state<std::array<kernel_in_progress, STARPU_NMAXWORKERS>>()[static_cast<std::size_t>(
      worker)];
}

void watch_for_overtaking() {
  if (running_overtaking_watch != nullptr) running_overtaking_watch->wake();
}

bool is_nothing_ready(engine& runtime) {
  const thread_registry& threads = runtime.threads();
  if (threads.ready_nodes() != 0) return false;
  const std::lock_guard held(search_lock);
  return !overtake(runtime) && threads.ready_nodes() == 0;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_data_acquire_cb_sequential_consistency(starpu_data_handle_t handle, starpu_data_access_mode mode,
                                                  void (*callback)(void*), void* argument,
                                                  int sequential_consistency) {
  return starpu_data_acquire_on_node_cb_sequential_consistency(handle, default_node(handle), mode, callback,
                                                               argument, sequential_consistency);
}

int starpu_data_acquire_on_node_cb_sequential_consistency(starpu_data_handle_t handle, int node,
                                                          starpu_data_access_mode mode,
                                                          void (*callback)(void*), void* argument,
                                                          int sequential_consistency) {
  if (sequential_consistency != 0)
    return starpu_data_acquire_on_node_cb(handle, node, mode, callback, argument);
  guarded([&] { launch_in_turn(link_unordered_acquire(handle, node, mode, callback, argument)); },
          "starpu_data_acquire_cb");
  return 0;
}
