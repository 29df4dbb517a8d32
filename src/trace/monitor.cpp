#include "trace/monitor.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <set>

#include "base/diagnostics.hpp"
#include "trace/amounts.hpp"

namespace sidus::detail {
namespace {

constexpr std::chrono::seconds long_run{2};
constexpr std::chrono::milliseconds terminal_period{500};
constexpr std::chrono::seconds log_period{10};
constexpr std::chrono::milliseconds monitor_period{5};
constexpr std::uint64_t enough_samples = 20;

struct monitor_list {
  std::mutex lock;
  std::set<monitor*> running;
  /// A child of `fork` has the list, but not the threads.
  pid_t process = getpid();
};

/// Never destroyed, since it is needed at exit.
monitor_list& monitors() {
  static monitor_list& all = *new monitor_list;
  return all;
}

double in_nanoseconds(clock::duration length) { return static_cast<double>(nanoseconds(length).count()); }

}  // namespace

monitor::monitor(monitored_runtime watched, bool shows_progress, bool summarises)
    : watched_(std::move(watched)),
      shows_progress_(shows_progress),
      summarises_(summarises),
      on_terminal_(isatty(STDERR_FILENO) != 0),
      thread_([this] { watch(); }) {
  [[maybe_unused]] static const int registered = std::atexit(finish_all);
  const std::lock_guard held(monitors().lock);
  monitors().running.insert(this);
}

monitor::~monitor() {
  const std::lock_guard held(monitors().lock);
  if (monitors().running.erase(this) != 0) finish();
}

void monitor::finish_all() {
  if (monitors().process != getpid()) return;
  const std::lock_guard held(monitors().lock);
  for (monitor* each : std::exchange(monitors().running, {})) each->finish();
}

void monitor::finish() {
  {
    const std::lock_guard held(lock_);
    stopping_ = true;
  }
  stop_asked_.notify_one();
  thread_.join();
  if (has_shown_) show_progress(true);
  if (summarises_) warn(located_on_rank(summary()));
}

void monitor::watch() try {
  clock::time_point due = started_ + long_run;
  std::unique_lock held(lock_);
  while (!stop_asked_.wait_until(held, summarises_ ? clock::now() + monitor_period : due,
                                 [this] { return stopping_; })) {
    busy_sum_ += watched_.busy_share();
    ++samples_;
    if (clock::now() < due) continue;
    if (shows_progress_ && rank_in_job() <= 0) show_progress(false);
    due = clock::now() + (on_terminal_ ? terminal_period : log_period);
  }
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void monitor::show_progress(bool is_last) {
  const runtime_counters counts = watched_.counters();
  const clock::time_point now = clock::now();
  const auto newly = static_cast<double>(counts.tasks_finished - finished_when_shown_);
  std::string line =
      fmt::format("{} of {} done after {}", counts.tasks_finished, count_of(counts.tasks_submitted, "task"),
                  readable_time(in_nanoseconds(now - started_)));
  if (!is_last) line += fmt::format(", {:.0f} a second", 1e9 * newly / in_nanoseconds(now - shown_at_));
  if (counts.tasks_failed != 0) line += fmt::format(", {} failed", counts.tasks_failed);
  // On a terminal the cursor goes back, so that the next line, ours or the program's, replaces this one.
  const char* ending = !on_terminal_ ? "\n" : is_last ? "\033[K\n" : "\033[K\r";
  std::fputs(fmt::format("sidus: {}{}", located_on_rank(line), ending).c_str(), stderr);
  has_shown_ = true;
  finished_when_shown_ = counts.tasks_finished;
  shown_at_ = now;
}

std::string monitor::summary() const {
  const runtime_counters counts = watched_.counters();
  std::string text = fmt::format("{} in {}", count_of(counts.tasks_finished, "task"),
                                 readable_time(in_nanoseconds(clock::now() - started_)));
  if (counts.tasks_on_devices != 0) text += fmt::format(", {} on devices", counts.tasks_on_devices);
  if (counts.tasks_failed != 0) text += fmt::format(", {} failed or skipped", counts.tasks_failed);
  if (counts.tasks_submitted != counts.tasks_finished)
    text += fmt::format(", {} more unfinished", counts.tasks_submitted - counts.tasks_finished);
  if (samples_ >= enough_samples)
    text += fmt::format("; workers were about {:.0f}% busy", 100 * busy_sum_ / static_cast<double>(samples_));
  if (counts.messages_sent != 0 || counts.messages_received != 0) {
    text += fmt::format("\n  messages: {} sent ({}), {} received ({})", counts.messages_sent,
                        readable_size(counts.bytes_sent), counts.messages_received,
                        readable_size(counts.bytes_received));
  }
  for (const memory_usage& memory : watched_.memories()) {
    if (memory.peak == 0) continue;
    text += fmt::format("\n  {}: at most {} held", memory.name, readable_size(memory.peak));
    if (memory.bytes_in != 0 || memory.bytes_out != 0)
      text += fmt::format(", {} in, {} out", readable_size(memory.bytes_in), readable_size(memory.bytes_out));
    if (memory.evictions != 0) text += ", " + count_of(memory.evictions, "eviction");
  }
  return text;
}

}  // namespace sidus::detail
