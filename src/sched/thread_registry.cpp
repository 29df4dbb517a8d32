#include "sched/thread_registry.hpp"

#include <unistd.h>

#include <utility>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

std::atomic<std::uint64_t> last_serial{0};

}  // namespace

thread_registry::thread_registry() : serial_(++last_serial) {}

thread_registry::~thread_registry() {
  for (thread_state* state = first(); state != nullptr;) delete std::exchange(state, state->next);
}

void thread_registry::require_own_process(std::source_location where) const {
  if (is_inherited()) {
    misuse(where,
           "this runtime belongs to the process that this one was forked from, and has no threads here; "
           "start a new runtime in the child");
  }
}

thread_state& thread_registry::enrol() {
  require_own_process();  // A forked child forgets its thread's state, and so comes here.
  // A thread is known by the address of its context. The C library hands an ended thread's storage to a new
  // one, which then takes over its state too, so short-lived threads do not pile up.
  thread_state* state = first();
  while (state != nullptr && state->owner != thread_identity()) state = state->next;
  if (state == nullptr) {
    state = new thread_state(pool_, thread_identity());
    state->next = first();
    while (!first_.compare_exchange_weak(state->next, state)) {
    }
  }
  if (this_thread.is_runtimes && this_thread.home_runtime == 0) {
    this_thread.home_runtime = serial_;
    this_thread.home_state = state;
    state->system_id.store(gettid(), std::memory_order_relaxed);
  }
  this_thread.runtime = serial_;
  this_thread.state = state;
  return *state;
}

std::uint64_t thread_registry::finished() const {
  std::uint64_t sum = 0;
  for (const thread_state* state = first(); state != nullptr; state = state->next)
    sum += state->finished.load();
  return sum;
}

std::uint64_t thread_registry::ready_nodes() const {
  std::uint64_t count = 0;
  for (const thread_state* state = first(); state != nullptr; state = state->next)
    count -= state->left_ready.load();
  for (const thread_state* state = first(); state != nullptr; state = state->next)
    count += state->became_ready.load();
  return count;
}

bool thread_registry::any_working() const {
  for (const thread_state* state = first(); state != nullptr; state = state->next) {
    if (state->working.load(std::memory_order_relaxed)) return true;
  }
  return false;
}

std::uint64_t thread_registry::tasks_left() const {
  std::uint64_t left = 0;
  for (const thread_state* state = first(); state != nullptr; state = state->next)
    left -= state->tasks_finished.load();
  for (const thread_state* state = first(); state != nullptr; state = state->next)
    left += state->tasks_submitted.load();
  return left;
}

std::uint64_t thread_registry::unfinished() const {
  // A node is counted as submitted before it can finish, and before the task that submits it does. Reading
  // the finishes first, equal sums therefore leave nothing out.
  std::uint64_t balance = -finished();
  for (const thread_state* state = first(); state != nullptr; state = state->next)
    balance += state->submitted.load();
  return balance;
}

}  // namespace sidus::detail
