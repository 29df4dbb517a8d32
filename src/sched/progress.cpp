#include "sched/progress.hpp"

#include <algorithm>

#include "base/diagnostics.hpp"
#include "machine/binding.hpp"

namespace sidus::detail {
namespace {

/// How long the worker on duty may stay away before another takes over.
constexpr microseconds duty_lapse{20};
constexpr microseconds backup_period{250};
/// Each look interrupts a busy worker, so after a quiet spell the period grows to a fraction of that spell.
constexpr microseconds longest_backup_period{1000};
constexpr int quiet_fraction = 4;
/// The same goes for a spell in which others have polled this often in every period.
constexpr std::uint64_t polls_of_a_spinner = 100;
/// A poll that takes this long has copied something. The backup keeps a busy worker's core for no longer than
/// that without one.
constexpr microseconds useful_poll{20};
/// Or it has tested many transfers, so after this many with none ending, the backup offers the core back.
constexpr std::uint64_t fruitless_polls = 4;
/// The backup outlasts short gaps in the work, so that ending a gap needs no system call.
constexpr int backup_idle_periods = 40;
constexpr microseconds listening_period{4000};

}  // namespace

void progress::add(progress_source& source, bool caller_only) {
  const std::scoped_lock held(changing_, polling_);
  if (!caller_only && !backup_.joinable()) backup_ = runtime_thread([this] { back_up(); });
  sources_.push_back({&source, caller_only ? std::this_thread::get_id() : std::thread::id{}});
  caller_only_sources_ += caller_only ? 1 : 0;
}

void progress::remove(progress_source& source) {
  const std::scoped_lock held(changing_, polling_);
  const auto found = std::ranges::find(sources_, &source, &entry::source);
  caller_only_sources_ -= found->only != std::thread::id{} ? 1 : 0;
  sources_.erase(found);
}

std::vector<progress_source*> progress::sources() const {
  const std::lock_guard held(changing_);
  std::vector<progress_source*> listed;
  for (const entry& each : sources_) listed.insert(listed.begin(), each.source);
  return listed;
}

void progress::stop() {
  stopping_ = true;
  backup_bell_.ring();
  if (backup_.joinable()) backup_.join();
}

void progress::work_begins() {
  // Sequentially consistent: the backup says that it sleeps, then looks at the count.
  outstanding_.fetch_add(1);
  if (backup_asleep_.load()) backup_bell_.ring();
}

void progress::posted(thread_state& me) {
  if (me.polls) {
    me.posted = true;
  } else if (wanted() && on_duty_.load(std::memory_order_relaxed) == nullptr) {
    workers_.notify();
  }
}

bool progress::poll() {
  const std::unique_lock held(polling_, std::try_to_lock);
  if (!held) return false;
  const scoped_flag no_waits(this_thread.inside_runtime);
  polls_.store(polls_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  bool again = false;
  for (const auto& [source, only] : sources_) {
    if (only == std::thread::id{} || only == std::this_thread::get_id()) again = source->poll() || again;
  }
  return again;
}

bool progress::needs_caller() const {
  if (caller_only_sources_.load(std::memory_order_relaxed) == 0) return false;
  const std::lock_guard held(changing_);
  return std::ranges::count(sources_, std::this_thread::get_id(), &entry::only) != 0;
}

bool progress::duty::mine(clock::time_point now) {
  // Relaxed throughout: the duty only decides who tries the lock.
  if (!progress_.wanted()) return false;
  const duty* holder = progress_.on_duty_.load(std::memory_order_relaxed);
  if (holder == this) return true;
  if (holder != nullptr) {
    if (now < next_look_) return false;
    next_look_ = now + duty_lapse;
    const std::uint64_t polls = progress_.polls_.load(std::memory_order_relaxed);
    if (std::exchange(polls_seen_, polls) != polls) return false;
  }
  return progress_.on_duty_.compare_exchange_strong(holder, this, std::memory_order_relaxed);
}

void progress::duty::resign() {
  const duty* holder = this;
  if (progress_.on_duty_.load(std::memory_order_relaxed) == this) {
    progress_.on_duty_.compare_exchange_strong(holder, nullptr, std::memory_order_relaxed);
  }
}

bool progress::poll_as_backup(thread_state& me) {
  bool moving = false;
  std::uint64_t fruitless = 0;
  std::uint64_t finished = me.finished.load(std::memory_order_relaxed);
  for (clock::time_point began = clock::now(), useful = began; poll(); began = clock::now()) {
    moving = true;
    room_.notice_idle(me);
    if (wanted()) workers_.notify();
    const clock::time_point now = clock::now();
    const std::uint64_t before = std::exchange(finished, me.finished.load(std::memory_order_relaxed));
    const bool was_long = now - began > useful_poll;
    if (finished != before || was_long) useful = now;
    fruitless = finished != before ? 0 : fruitless + (was_long ? 1 : 0);
    const bool displaces = workers_.all_busy();
    if (displaces && now - useful > useful_poll) break;
    if (!displaces || fruitless > fruitless_polls) std::this_thread::yield();
  }
  return moving;
}

void progress::back_up() try {
  become_runtime_thread("sidus-progress", {});
  thread_state& me = room_.threads.mine();
  std::uint64_t polls_seen = 0;
  int idle_periods = 0;
  clock::time_point quiet_since = clock::now();
  clock::time_point covered_since = quiet_since;
  for (std::uint32_t ticket = backup_bell_.ticket(); !stopping_; ticket = backup_bell_.ticket()) {
    const bool listening = listeners_.load() != 0;
    idle_periods = wanted() ? 0 : std::min(idle_periods, backup_idle_periods) + 1;
    const std::uint64_t polls_of_others = polls_.load(std::memory_order_relaxed) - polls_seen;
    const bool others_poll = polls_of_others != 0;
    const bool moving = !others_poll && (wanted() || listening) && poll_as_backup(me);
    if (moving) idle_periods = 0;  // A relay has nothing outstanding, however much is queued for it.
    const clock::time_point now = clock::now();
    if (others_poll || moving || !wanted() || !workers_.all_busy()) quiet_since = now;
    if (polls_of_others < polls_of_a_spinner) covered_since = now;
    polls_seen = polls_.load(std::memory_order_relaxed);
    if (idle_periods <= backup_idle_periods) {
      const nanoseconds spell = now - std::min(quiet_since, covered_since);
      backup_bell_.sleep_for(
          ticket, std::clamp<nanoseconds>(spell / quiet_fraction, backup_period, longest_backup_period));
      continue;
    }
    backup_asleep_.store(true);
    if (outstanding_.load() == 0)
      backup_bell_.sleep_for(ticket, listening ? listening_period : nanoseconds::max());
    backup_asleep_.store(false);
    if (backup_bell_.ticket() != ticket) idle_periods = 0;
  }
} catch (const std::bad_alloc&) {
  out_of_memory();
}

}  // namespace sidus::detail
