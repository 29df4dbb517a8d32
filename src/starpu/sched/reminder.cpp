#include "starpu/sched/reminder.hpp"

#include <fmt/core.h>

#include <condition_variable>
#include <optional>
#include <sstream>

#include "base/diagnostics.hpp"
#include "base/runtime_thread.hpp"
#include "machine/topology.hpp"
#include "starpu/core/inherited.hpp"
#include "starpu/sched/polling.hpp"
#include "starpu/sched/program_drivers.hpp"
#include "starpu/sched/worker_order.hpp"

namespace sidus::detail::capi {
namespace {

constexpr microseconds shortest_reminder{500};
constexpr microseconds longest_reminder{16'000};
constexpr std::chrono::seconds kept_task_patience{10};

std::string describe_kept_tasks() {
  std::string text = describe_ordered_tasks() + describe_undriven_tasks();
  for (context& owner : context_slots()) {
    const std::lock_guard held(owner.lock);
    if (const int count = owner.held.load(); count != 0 && owner.recipe.policy != nullptr) {
      const char* name = owner.recipe.policy->policy_name;
      text += fmt::format(
          "\n  the policy \"{}\" of context {} holds {}, and its pop_task gives none to its {} workers",
          name != nullptr ? name : "", owner.id, count, owner.workers.count());
    }
    if (!owner.stranded.empty()) {
      text += fmt::format("\n  context {} has {} that none of its {} workers can run; add workers to it",
                          owner.id, owner.stranded.size(), owner.workers.count());
    }
  }
  return text;
}

class kept_task_watch {
 public:
  void start() {
    stopping_ = false;
    reporter_.emplace(current().runtime->stalls(), [](stall_report& report) {
      std::istringstream lines(describe_kept_tasks());
      for (std::string line; std::getline(lines >> std::ws, line);) report.note(line);
    });
  }

  void stop() {
    reporter_.reset();
    {
      const std::lock_guard held(lock_);
      stopping_ = true;
    }
    changed_.notify_one();
    if (thread_.joinable()) thread_.join();
    asleep_.store(true);
  }

  // Sequentially consistent: either the thread sees the task before it sleeps, or this sees it asleep.
  void keep() {
    kept.fetch_add(1);
    if (!asleep_.load()) return;
    const std::lock_guard held(lock_);
    asleep_.store(false);
    try {
      if (!thread_.joinable()) thread_ = runtime_thread([this] { run(); });
    } catch (const error& refusal) {
      warn(fmt::format("tasks that a context or a policy keeps back are not watched: {}", refusal.what()));
    }
    changed_.notify_one();
  }

  std::atomic<int> kept{0};
  std::atomic<int> kernels{0};
  /// Changes whenever a kernel ends or a task is released.
  std::atomic<unsigned> moves{0};

 private:
  void run() {
    become_runtime_thread("sidus-reminder", {});
    microseconds pause = shortest_reminder;
    while (rest(pause)) {
      const bool moved = std::exchange(moves_seen_, moves.load()) != moves.load();
      pause = moved ? shortest_reminder : std::min(2 * pause, longest_reminder);
      look(moved);
    }
  }

  /// Returns false at the end.
  bool rest(microseconds pause) {
    std::unique_lock held(lock_);
    asleep_.store(true);
    if (kept.load() == 0) {
      changed_.wait(held, [&] { return stopping_ || !asleep_.load(); });
      still_since_ = clock::now();
      pause = shortest_reminder;
    }
    asleep_.store(false);
    return !changed_.wait_for(held, pause, [&] { return stopping_; });
  }

  void look(bool moved) {
    wait_room& room = current().runtime->room();
    const bool is_awaited = room.waiting.load() != 0;
    // Where tasks need no job, `kernels` misses them. Where they do, the workers also run our internal tasks.
    const bool is_busy =
        kernels.load() != 0 || (current().watchers.load() == 0 && room.threads.any_working());
    if (moved || is_busy || !is_awaited || room.is_paused()) {
      still_since_ = clock::now();
      has_spoken_ = false;
    } else if (clock::now() - still_since_ > kept_task_patience && !std::exchange(has_spoken_, true)) {
      speak();
    }
    for (context& owner : context_slots()) {
      if (is_awaited && owner.has_news.load()) schedule_now(owner);
      ask_members(owner);
    }
  }

  static void speak() {
    const std::string kept_tasks = describe_kept_tasks();
    if (kept_tasks.empty()) return;
    warn(fmt::format("a thread waits, no task has run for {} s, and ready tasks are kept back:{}",
                     kept_task_patience.count(), kept_tasks));
  }

  std::optional<stall_reporter> reporter_;

  std::mutex lock_;
  std::condition_variable changed_;
  std::atomic<bool> asleep_{true};
  bool stopping_ = false;
  runtime_thread thread_;

  // The thread's own.
  unsigned moves_seen_ = 0;
  clock::time_point still_since_ = clock::now();
  bool has_spoken_ = false;
};

kept_task_watch& reminder() { return process_state<kept_task_watch>(); }

}  // namespace

void note_kept() { reminder().keep(); }

void note_released() {
  reminder().moves.fetch_add(1, std::memory_order_relaxed);
  reminder().kept.fetch_sub(1);
}

void note_kernel_began() { reminder().kernels.fetch_add(1, std::memory_order_relaxed); }

void note_kernel_ended() {
  reminder().moves.fetch_add(1, std::memory_order_relaxed);
  reminder().kernels.fetch_sub(1, std::memory_order_relaxed);
}

void start_reminder() { reminder().start(); }
void stop_reminder() { reminder().stop(); }

}  // namespace sidus::detail::capi
