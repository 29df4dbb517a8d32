#include "exec/back_pressure.hpp"

#include <algorithm>
#include <thread>

#include "sched/running_task.hpp"

namespace sidus::detail {
namespace {

using std::chrono::milliseconds;

/// Counting reads a line of every worker's, so a thread submits this many tasks on one count.
constexpr std::uint32_t tasks_per_count = 4096;
/// One step of a factorisation has about a task for each handle, so several steps are always in sight.
constexpr std::uint64_t least_look_ahead = 65'536, look_ahead_per_handle = 8;
constexpr std::uint32_t tasks_after_giving_up = 32'768;
constexpr milliseconds patience_step{5}, most_patience{10'000};
constexpr microseconds time_between_counts{200};
/// A fall that comes sooner than this says nothing about how long the tasks are.
constexpr milliseconds telling_delay{2};
/// How long memory is waited for, while none is freed, if it can be had without waiting.
constexpr milliseconds patience_for_room{1000};

}  // namespace

back_pressure::back_pressure(const collaborators& with, std::optional<int> pending_tasks)
    : with_(with),
      is_overridden_(pending_tasks.has_value()),
      trim_(with.scheduling.checks(),
            [&all = with.threads] { return all.pool().trim_if_idle(!all.all_finished()); }) {
  if (const int most = pending_tasks.value_or(0); most != 0) {
    limit_.least = most - (most + 3) / 4;
    limit_.most = most - 1;
  }
}

bool back_pressure::may_progress() const {
  if (with_.threads.any_working() || with_.threads.unfinished() > with_.threads.tasks_left()) return true;
  return !with_.room.is_paused() && with_.scheduling.has_ready_tasks();
}

void back_pressure::slow_down(thread_state& me) {
  submission_pace& pace = me.pace;
  pace.credit = tasks_per_count - 1;
  if (with_.threads.pool().has_grown()) (void)trim_.wake();
  const std::uint64_t most = std::max(least_look_ahead, look_ahead_per_handle * with_.memory.handle_count());
  std::uint64_t lowest = with_.threads.unfinished();
  if (is_overridden_ || limit_.most.load(std::memory_order_relaxed) >= 0 || lowest <= most) return;
  // A body on a CPU holds up only its own worker. Any other of the runtime's threads is needed.
  const running_task* body = running_task::current();
  const bool is_in_body = body != nullptr && body->is_body && body->task.place == memory_id::host;
  if (this_thread.inside_runtime && !is_in_body) return;

  const clock::time_point began = clock::now();
  if (pace.failures == 0) pace.fell_at = began;
  clock::time_point counted_at;
  clock::time_point waiting_since = began;
  bool gave_up = false;
  const auto is_over = [&] {
    const clock::time_point now = clock::now();
    if (now - counted_at < time_between_counts) return false;
    counted_at = now;
    const std::uint64_t left = with_.threads.unfinished();
    if (left < lowest) {
      if (now - began > telling_delay)
        pace.patience = std::clamp<nanoseconds>(4 * (now - pace.fell_at), pace.patience, most_patience);
      lowest = left;
      waiting_since = pace.fell_at = now;
      pace.failures = 0;
    }
    gave_up = now - waiting_since > pace.patience + patience_step * (pace.failures + 1);
    return left <= most - most / 4 || gave_up || !may_progress();
  };
  if (is_in_body) {
    const bool was_working = me.working.exchange(false, std::memory_order_relaxed);
    // What is ready may have no other worker to run it.
    while (with_.threads.any_working() && !is_over()) std::this_thread::sleep_for(time_between_counts);
    me.working.store(was_working, std::memory_order_relaxed);
  } else {
    // One look is enough if nothing can move, and then the thread must not seem to wait.
    if (!may_progress()) return;
    const watched_wait watched(with_.stalls, "a submission, far ahead of the tasks");
    with_.waits.until(is_over, wait_style::napping);
  }
  if (!gave_up) return;
  pace.credit = tasks_after_giving_up - 1;
  pace.patience = {};
  ++pace.failures;
}

void back_pressure::wait_at_limit(const label& next) {
  constexpr std::uint64_t most_on_one_count = 64;
  thread_state& me = with_.threads.mine();
  if (me.allowance != 0) {
    --me.allowance;
    return;
  }
  const int least = limit_.least.load(std::memory_order_relaxed);
  const int most = limit_.most.load(std::memory_order_relaxed);
  // The tasks may be waiting for a host access that this thread is to release.
  if (least < 0 || most < 0 || this_thread.inside_runtime || with_.accesses.any()) return;
  const std::uint64_t left = with_.threads.tasks_left();
  if (std::cmp_less_equal(left, most)) {
    me.allowance = std::min(static_cast<std::uint64_t>(most) - left, most_on_one_count);
    return;
  }
  // Or for an event that it is to set, or the end of its pause.
  if (with_.events.holds_up_work()) return;
  const watched_wait watched(with_.stalls, "a submission, at the limit on submitted tasks", next.where);
  with_.waits.for_tasks(static_cast<std::uint64_t>(least));
}

void back_pressure::before_allocation(std::size_t bytes) {
  if (!with_.waits.may_wait() || !with_.memory.is_crowded(bytes)) return;
  std::uint64_t finished = with_.threads.finished();
  clock::time_point finished_at = clock::now();
  clock::time_point active_at = finished_at;
  const watched_wait watched(with_.stalls, "an allocation, while earlier tasks hold the memory");
  with_.waits.until(
      [&] {
        const clock::time_point now = clock::now();
        if (const std::uint64_t count = with_.threads.finished(); std::exchange(finished, count) != count)
          active_at = finished_at = now;
        if (may_progress()) active_at = now;
        return !with_.memory.is_crowded(bytes) || now - active_at > patience_step ||
               (now - finished_at > patience_for_room && with_.host.can_provide(bytes));
      },
      wait_style::napping);
}

}  // namespace sidus::detail
