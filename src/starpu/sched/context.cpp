#include "starpu/sched/context.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "starpu/core/inherited.hpp"

namespace sidus::detail::capi {
namespace {

struct context_table {
  context_table() {
    for (unsigned id = 0; id != slots.size(); ++id) slots[id].id = id;
  }

  /// The last is that of `no_context`, which never lives.
  std::array<context, STARPU_NMAX_SCHED_CTXS + 1> slots;
  /// Changes at each start, which voids the threads' choices.
  std::atomic<unsigned> era{0};
};

context_table& all_contexts() { return process_state<context_table>(); }

struct context_thread {
  unsigned chosen = no_context;
  unsigned era = 0;
  int policy_calls = 0;
  /// How many of those are into each context.
  std::array<int, STARPU_NMAX_SCHED_CTXS> shared{};
  /// The contexts that it is changing, and the last of them.
  std::bitset<STARPU_NMAX_SCHED_CTXS> exclusive;
  context* changing = nullptr;
  std::vector<std::function<void()>> postponed;
};
thread_local context_thread context_state;

void call_postponed() {
  if (context_state.policy_calls != 0 || context_state.changing != nullptr) return;
  if (context_state.postponed.empty()) return;
  for (const auto& function : std::exchange(context_state.postponed, {})) function();
}

}  // namespace

std::span<context> context_slots() { return std::span(all_contexts().slots).first(no_context); }

context& context_slot(unsigned id, const char* function) {
  if (id > no_context) refuse(function, fmt::format("there is no scheduling context {}", id));
  return all_contexts().slots[id];
}

context& context_in_hand() {
  return context_state.changing != nullptr ? *context_state.changing : context_at(default_context());
}

context& context_at(unsigned id, const char* function) {
  (void)current(function);
  if (id >= no_context || !context_slots()[id].live)
    refuse(function, fmt::format("there is no scheduling context {}", id));
  return context_slots()[id];
}

unsigned chosen_context() {
  return context_state.era == all_contexts().era ? context_state.chosen : no_context;
}

void choose_context(unsigned id) {
  context_state.chosen = id;
  context_state.era = all_contexts().era;
}

void void_chosen_contexts() { ++all_contexts().era; }

unsigned default_context() {
  const unsigned id = chosen_context();
  return id < no_context && context_slots()[id].live ? id : 0;
}

void count_submitted(context& owner) {
  const std::lock_guard held(owner.lock);
  ++owner.unfinished;
}

void count_launched(context& owner, int change) {
  const std::lock_guard held(owner.lock);
  owner.launched += change;
}

void count_finished(context& owner) {
  std::unique_lock held(owner.lock);
  // The last task still counts while the context closes, so that nobody deletes it meanwhile.
  if (const auto close = owner.unfinished == 1 ? std::exchange(owner.when_idle, nullptr) : nullptr) {
    held.unlock();
    close(owner);
    held.lock();
  }
  --owner.unfinished;
  if (owner.waiters != 0) current().runtime->room().news.ring();
}

bool must_postpone_change(const context& changed) {
  return context_state.exclusive[changed.id] ||
         std::ranges::any_of(context_state.shared, [](int calls) { return calls != 0; });
}

context_change::context_change(context& changed) {
  changed.policy_lock.lock();
  context_state.exclusive.set(changed.id);
  outer_ = std::exchange(context_state.changing, &changed);
}

context_change::~context_change() {
  context_state.exclusive.reset(context_state.changing->id);
  std::exchange(context_state.changing, outer_)->policy_lock.unlock();
  call_postponed();
}

job& release_from_policy(starpu_task& task, const char* function) {
  context& owner = context_at(task.sched_ctx, function);
  if (const std::lock_guard held(owner.lock); owner.pushed.erase(&task) == 0)
    refuse(function, "the policy gave a task that it was not given, or gave one twice");
  owner.held.fetch_sub(1);
  note_released();
  return job_of(task);
}

policy_call::policy_call(context& called) : locked_(context_state.exclusive[called.id] ? nullptr : &called) {
  if (locked_ != nullptr && (context_state.shared[called.id]++ == 0)) called.policy_lock.lock_shared();
  ++context_state.policy_calls;
}

policy_call::policy_call() { ++context_state.policy_calls; }

policy_call::~policy_call() {
  if (locked_ != nullptr && --context_state.shared[locked_->id] == 0) locked_->policy_lock.unlock_shared();
  --context_state.policy_calls;
  call_postponed();
}

void policy_call::afterwards(std::function<void()> function) {
  context_state.postponed.push_back(std::move(function));
  call_postponed();
}

}  // namespace sidus::detail::capi
