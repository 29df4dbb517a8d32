// The alarm that STARPU_WATCHDOG_TIMEOUT asks for.
//
// Unlike the engine's stall reports it needs no waiting thread, and a running kernel does not calm it. So it
// also finds a kernel that never returns, and a program that waits on a lock of its own.

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>

#include <fmt/core.h>

#include "base/settings.hpp"
#include "starpu/core/session.hpp"
#include "starpu/data/access.hpp"
#include "starpu/tasks/subsystems.hpp"

namespace sidus::detail::capi {
namespace {

struct watchdog_hook {
  void (*function)(void*) = nullptr;
  void* argument = nullptr;
};
constinit std::mutex watchdog_hook_lock;
constinit watchdog_hook chosen_watchdog_hook;

/// Zero if it is unset or -1. An hour does not fit in an int.
microseconds microseconds_variable(const char* name) {
  constexpr std::int64_t ten_years = std::int64_t{10} * 365 * 24 * 3600 * 1'000'000;
  const char* given = std::getenv(name);
  const std::string_view text = trimmed(given != nullptr ? given : "");
  std::int64_t count = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (!text.empty() && (status != std::errc{} || end != text.data() + text.size() || count < -1))
    fatal(fmt::format("{} is \"{}\", but must be a whole number of microseconds", name, text));
  return microseconds(std::clamp<std::int64_t>(count, 0, ten_years));
}

class progress_alarm {
 public:
  progress_alarm(engine& runtime, microseconds timeout)
      : runtime_(runtime), timeout_(timeout), crashes_(is_switched_on("STARPU_WATCHDOG_CRASH")) {
    if (!check_.wake(microseconds_variable("STARPU_WATCHDOG_DELAY")))
      throw error("the system refuses the thread that STARPU_WATCHDOG_TIMEOUT needs");
  }

 private:
  microseconds look() {
    const wait_room& room = runtime_.room();
    const std::uint64_t finished = room.threads.finished();
    // An acquire is no task here, but one that waits for another is as much of a deadlock.
    const bool has_work = room.threads.tasks_left() != 0 || (room.waiting.load() != 0 && has_holds());
    if (has_work && finished_with_work_ == finished) raise_alarm();
    finished_with_work_ = has_work ? std::optional(finished) : std::nullopt;
    return timeout_;
  }

  void raise_alarm() {
    std::unique_lock held(watchdog_hook_lock);
    const watchdog_hook hook = chosen_watchdog_hook;
    held.unlock();
    if (hook.function != nullptr) {
      hook.function(hook.argument);
    } else {
      const std::string headline =
          fmt::format("the watchdog has seen no task end for {:g} s; unfinished tasks: {}",
                      std::chrono::duration<double>(timeout_).count(), runtime_.threads().tasks_left());
      std::fputs(runtime_.stalls().explain(headline).c_str(), stderr);
    }
    if (crashes_) fatal(located_on_rank("the watchdog ends the process, since STARPU_WATCHDOG_CRASH is set"));
  }

  engine& runtime_;
  const microseconds timeout_;
  const bool crashes_;
  /// How many had finished at the last look, if there was work to do then.
  std::optional<std::uint64_t> finished_with_work_;
  /// The engine's own calls the program's policies and prologues, and one of those may be what hangs.
  watchdog own_watchdog_;
  watchdog::check check_{own_watchdog_, [this] { return look(); }};
};

/// A plain pointer, since a program may exit without shutting down.
progress_alarm* running_alarm = nullptr;

}  // namespace

void start_alarm(session& now) {
  const microseconds timeout = microseconds_variable("STARPU_WATCHDOG_TIMEOUT");
  running_alarm = timeout.count() != 0 ? new progress_alarm(*now.runtime, timeout) : nullptr;
}

void stop_alarm(session& /*now*/) { delete std::exchange(running_alarm, nullptr); }

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_task_watchdog_set_hook(void (*hook)(void*), void* argument) {
  const std::lock_guard held(watchdog_hook_lock);
  chosen_watchdog_hook = {hook, argument};
}
