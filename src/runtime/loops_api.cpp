// The compiled half of the parallel loops.

#include <fmt/core.h>

#include <algorithm>
#include <sidus/loops.hpp>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

/// A chunk that meets dearer iterations than it expected is still no more than this part of a worker's share.
constexpr std::uint64_t least_chunks_per_worker = 64;
/// A chunk hides the cost of asking for it, and keeps an idle worker waiting no longer than a steal takes.
constexpr nanoseconds short_chunk{4'000}, long_chunk{16'000};

/// For a thread that cannot wait, or a runtime without CPU workers.
void run_alone(outcome& whole) {
  try {
    whole.compute();
  } catch (const task_error&) {
    throw;
  } catch (...) {
    const std::exception_ptr cause = std::current_exception();
    throw task_error(located(whole.where, fmt::format("task \"{}\" failed: {}", whole.name, text_of(cause))),
                     cause);
  }
}

}  // namespace

void run_loop(engine& runtime, loop_state& loop, outcome& whole) {
  require_not_recording(runtime.threads().mine(), label("a parallel loop outside a body", whole.where));
  calls& forks = runtime.forks();
  running_task* const body = forks.forking_body();
  if (body == nullptr && (!runtime.waits().may_wait() || forks.worker_count() == 0)) return run_alone(whole);
  const std::uint64_t chunks = least_chunks_per_worker * forks.worker_count();
  loop.longest_chunk = loop.iterations < 2 * chunks ? 1 : loop.iterations / chunks;
  if (body != nullptr) {
    worker_stack::require_room(whole.name, whole.where);
    forks.run_at_once(*body, whole);
    if (whole.why) failure_log::throw_for_future(whole.why, false);
    return;
  }
  forks.submit(whole);
  const task_ref runner = ref_of(whole.producer);
  const watched_wait watched(runtime.stalls(), "a parallel loop", whole.where);
  // Being woken takes longer than a short loop does.
  runtime.waits().for_task(runner, runtime.plan().spare_core ? wait_style::polling : wait_style::until_rung);
  runtime.failures().rethrow(runner);
}

std::uint64_t next_chunk(const loop_state& loop, loop_pace& pace, std::uint64_t left) {
  if (loop.longest_chunk == 0) return left;
  const running_task::forks& forked = running_task::current()->forked;
  if (const failure_ptr why = forked.owner->general_cancellation()) [[unlikely]]
    failure_log::pass_on(why);
  if (left > std::max<std::uint64_t>(pace.chunk, 1) && forked.worker->calls.empty() &&
      forked.owner->worker_count() > 1)
    return 0;
  if (loop.longest_chunk == 1) return 1;
  const std::int64_t now = nanoseconds(clock::now().time_since_epoch()).count();
  if (const nanoseconds took(now - std::exchange(pace.began_ns, now)); took.count() != now) {
    if (took < short_chunk) pace.chunk *= took < short_chunk / 8 ? 8 : 2;
    if (took > long_chunk) pace.chunk /= static_cast<std::uint64_t>(took / long_chunk) + 1;
  }
  pace.chunk = std::clamp<std::uint64_t>(pace.chunk, 1, loop.longest_chunk);
  return std::min(pace.chunk, left);
}

void refuse_loop_bound(const label& loop) {
  misuse(
      loop.where,
      fmt::format("the loop \"{}\" has a negative bound and an unsigned one; give both one type", loop.text));
}

}  // namespace sidus::detail
