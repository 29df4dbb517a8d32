#include "starpu/sched/kept_tasks.hpp"

#include <fmt/core.h>

#include <optional>
#include <sstream>

#include "base/diagnostics.hpp"
#include "starpu/core/inherited.hpp"
#include "starpu/sched/polling.hpp"
#include "starpu/sched/program_drivers.hpp"
#include "starpu/sched/worker_order.hpp"

namespace sidus::detail::capi {
namespace {

constexpr microseconds shortest_kept_pause{500};
constexpr microseconds longest_kept_pause{16'000};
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
  void start(engine& runtime) {
    check_.emplace(runtime.scheduling().checks(), [this] { return check(); });
    reporter_.emplace(runtime.stalls(), [](stall_report& report) {
      std::istringstream lines(describe_kept_tasks());
      for (std::string line; std::getline(lines >> std::ws, line);) report.note(line);
    });
  }

  void stop() {
    reporter_.reset();
    check_.reset();
    asleep_.store(true);
  }

  // Sequentially consistent: either the check sees the task before it sleeps, or this sees it asleep.
  void keep() {
    kept.fetch_add(1);
    if (!asleep_.load() || !asleep_.exchange(false)) return;
    if (check_ && !check_->wake(shortest_kept_pause))
      warn("tasks that a context or a policy keeps back are not watched: the system refuses a thread");
  }

  std::atomic<int> kept{0};
  std::atomic<int> kernels{0};
  /// Changes whenever a kernel ends or a task is released.
  std::atomic<unsigned> moves{0};

 private:
  std::optional<nanoseconds> check() {
    const bool moved = std::exchange(moves_seen_, moves.load()) != moves.load() || has_slept_;
    pause_ = moved ? shortest_kept_pause : std::min(2 * pause_, longest_kept_pause);
    look(moved);
    asleep_.store(true);
    has_slept_ = kept.load() == 0;
    if (has_slept_) return std::nullopt;
    asleep_.store(false);
    return pause_;
  }

  void look(bool moved) {
    wait_room& room = current().runtime->room();
    const bool is_awaited = room.waiting.load() != 0;
    // Where tasks need no job, `kernels` misses them. Where they do, the workers also run our internal tasks.
    const bool is_busy =
        kernels.load() != 0 || (current().reasons_to_observe.load() == 0 && room.threads.any_working());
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
  std::optional<watchdog::check> check_;
  std::atomic<bool> asleep_{true};

  // The watchdog's own.
  bool has_slept_ = true;
  microseconds pause_ = shortest_kept_pause;
  unsigned moves_seen_ = 0;
  clock::time_point still_since_ = clock::now();
  bool has_spoken_ = false;
};

kept_task_watch& kept_watch() { return process_state<kept_task_watch>(); }

}  // namespace

void note_kept() { kept_watch().keep(); }

void note_released() {
  kept_watch().moves.fetch_add(1, std::memory_order_relaxed);
  kept_watch().kept.fetch_sub(1);
}

void note_kernel_began() { kept_watch().kernels.fetch_add(1, std::memory_order_relaxed); }

void note_kernel_ended() {
  kept_watch().moves.fetch_add(1, std::memory_order_relaxed);
  kept_watch().kernels.fetch_sub(1, std::memory_order_relaxed);
}

void start_watching_kept_tasks(engine& runtime) { kept_watch().start(runtime); }
void stop_watching_kept_tasks() { kept_watch().stop(); }

}  // namespace sidus::detail::capi
