#include "diagnose/stall_watch.hpp"

#include <fmt/core.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <thread>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

using seconds = std::chrono::duration<double>;

constexpr double usual_timeout_seconds = 60;
constexpr double longest_timeout_seconds = 1e9;
constexpr int looks_in_a_timeout = 8;
constexpr clock::duration least_look_period = std::chrono::milliseconds(1);
constexpr clock::duration most_look_period = std::chrono::milliseconds(250);
/// After a gap this long between two looks, the process was stopped, and the wait starts afresh.
constexpr std::chrono::seconds suspension{10};
/// The launcher ends all ranks with the first, and the others' reports may hold the reason.
constexpr std::chrono::seconds time_for_other_ranks{2};

constinit thread_local watched_wait* innermost_wait = nullptr;

/// A label cannot start a line of its own, or steer the terminal.
std::string report_line(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, '?');
  return fmt::format("sidus: {}\n", located_on_rank(text));
}

bool is_blocked_on_a_futex(pid_t thread) {
  long call = -1;
  return std::ifstream(fmt::format("/proc/self/task/{}/syscall", thread)) >> call && call == SYS_futex;
}

bool is_cpu_worker(pid_t thread, int index) {
  std::string name;
  return index >= 0 && std::ifstream(fmt::format("/proc/self/task/{}/comm", thread)) >> name &&
         name == fmt::format("sidus-cpu{}", index);
}

}  // namespace

stall_watch::stall_watch(const thread_registry& threads, const settings& wanted)
    : threads_(threads),
      timeout_(std::chrono::ceil<clock::duration>(
          seconds(std::min(wanted.stall_timeout.value_or(usual_timeout_seconds), longest_timeout_seconds)))),
      aborts_(wanted.on_stall == "abort") {}

void stall_watch::note_activity(clock::time_point when) {
  const std::lock_guard held(activity_lock_);
  active_at_ = std::max(active_at_, when);
}

clock::time_point stall_watch::last_activity(clock::time_point now) {
  const std::lock_guard held(activity_lock_);
  const std::uint64_t finished = threads_.finished();
  if (std::exchange(finished_, finished) != finished || threads_.any_working())
    active_at_ = std::max(active_at_, now);
  return active_at_;
}

bool stall_watch::claim(clock::time_point quiet_since) {
  const std::lock_guard held(activity_lock_);
  if (active_at_ != quiet_since || claimed_at_ >= quiet_since) return false;
  claimed_at_ = clock::now();
  return true;
}

std::string stall_watch::explain(std::string headline, task_ref awaited, std::string note) {
  std::unique_lock held(reporters_lock_);
  stall_report found;
  if (!note.empty()) found.note(std::move(note));
  for (const stall_reporter* reporter : reporters_) reporter->report_(found);
  const std::vector<std::string> lines = found.lines(awaited);
  held.unlock();

  std::string text = report_line(std::move(headline));
  for (const std::string& line : lines) text += report_line("  " + line);
  if (lines.empty()) text += report_line("  Sidus knows of nothing that is held back; another thread may be");
  return text;
}

std::vector<task_ref> stall_watch::held_nodes() {
  const std::lock_guard held(reporters_lock_);
  stall_report found;
  for (const stall_reporter* reporter : reporters_) reporter->report_(found);
  return found.held_nodes();
}

stall_watch::body_relation stall_watch::relation_to_bodies() const {
  if (std::this_thread::get_id() == starter_) return body_relation::unrelated;
  const int parent = worker_that_started_this_thread();
  body_relation found = body_relation::unrelated;
  for (const thread_state* state = threads_.first(); state != nullptr; state = state->next) {
    if (!state->working.load(std::memory_order_relaxed)) continue;
    const pid_t thread = state->system_id.load(std::memory_order_relaxed);
    if (is_cpu_worker(thread, parent)) {
      found = body_relation::parent;
    } else if (is_blocked_on_a_futex(thread)) {
      found = std::max(found, body_relation::blocked);
    } else {
      return body_relation::unrelated;
    }
  }
  return found;
}

void stall_watch::report(std::string_view what, std::source_location where, task_ref awaited,
                         body_relation bodies) {
  std::string text = explain(
      fmt::format("stalled in {}{}: nothing has run or ended for {:g} s; unfinished tasks and transfers: {}",
                  what.empty() ? "a wait" : what, describe_site(where), seconds(timeout_).count(),
                  threads_.unfinished()),
      awaited,
      bodies == body_relation::unrelated
          ? std::string()
          : fmt::format("{}; if it is waiting for this thread, it keeps its worker and cannot end. A body's "
                        "helper thread may not wait, or run a loop",
                        bodies == body_relation::parent
                            ? "a body is running on the worker that started this thread"
                            : "every running body is blocked"));
  // A blocked body may as well be waiting for threads that are at work.
  const bool aborts = aborts_ && bodies != body_relation::blocked;
  if (!aborts)
    text += report_line(bodies == body_relation::blocked
                            ? "still waiting"
                            : "still waiting; SIDUS_ON_STALL=abort would end the job here");
  std::fputs(text.c_str(), stderr);  // In one piece, so that the lines of two ranks do not mix.
  if (!aborts) return;
  if (!located_on_rank({}).empty()) std::this_thread::sleep_for(time_for_other_ranks);
  fatal(located_on_rank("the job ends, since on_stall (SIDUS_ON_STALL) is abort"));
}

stall_reporter::stall_reporter(stall_watch& watch, std::function<void(stall_report&)> report_stall)
    : watch_(watch), report_(std::move(report_stall)) {
  const std::lock_guard held(watch_.reporters_lock_);
  watch_.reporters_.push_back(this);
}

stall_reporter::~stall_reporter() {
  const std::lock_guard held(watch_.reporters_lock_);
  std::erase(watch_.reporters_, this);
}

watched_wait::watched_wait(stall_watch& watch, std::string_view what, std::source_location where,
                           task_ref awaited)
    : watch_(watch),
      enclosing_(std::exchange(innermost_wait, this)),
      outermost_(enclosing_ != nullptr && &enclosing_->watch_ == &watch ? enclosing_->outermost_ : *this),
      what_(what),
      where_(where),
      awaited_(awaited.block != nullptr || &outermost_ == this ? awaited : enclosing_->awaited_) {
  if (watch.timeout() == clock::duration::zero()) due = clock::time_point::max();
}

watched_wait::~watched_wait() { innermost_wait = enclosing_; }

void watched_wait::ring(clock::time_point now) try {
  due = now + std::clamp(watch_.timeout() / looks_in_a_timeout, least_look_period, most_look_period);
  const clock::time_point before = std::exchange(outermost_.looked_at_, now);
  if (before == clock::time_point{} || now - before > suspension) outermost_.began_ = now;
  // The first ring comes at once, and leaves the workers' counts alone: most waits are over before the
  // second.
  if (now - outermost_.began_ < least_look_period) return;
  const clock::time_point quiet_since = watch_.last_activity(now);
  if (now - std::max(quiet_since, outermost_.began_) >= watch_.timeout() && watch_.claim(quiet_since))
    watch_.report(outermost_.what_, outermost_.where_, awaited_, stall_watch::body_relation::unrelated);
  look_at_bodies(now);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void watched_wait::look_at_bodies(clock::time_point now) {
  const stall_watch::body_relation bodies = watch_.relation_to_bodies();
  const std::uint64_t finished = watch_.threads_.finished();
  clock::time_point& since = outermost_.bodies_blocked_at_;
  if (std::exchange(outermost_.finished_then_, finished) != finished ||
      bodies == stall_watch::body_relation::unrelated || since < outermost_.began_)
    since = now;
  if (now - since >= watch_.timeout() && watch_.helper_reported_.exchange(finished + 1) != finished + 1)
    watch_.report(outermost_.what_, outermost_.where_, awaited_, bodies);
}

}  // namespace sidus::detail
