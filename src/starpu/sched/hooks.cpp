// Progression and idle hooks. While there is any, the watchdog sends each worker short tasks that call them:
// an urgent one for the first kind, and one of the lowest priority for the second. No wait counts these
// tasks, and a worker has at most one of each on its way.

#include <climits>
#include <condition_variable>
#include <map>

#include "starpu/core/inherited.hpp"
#include "starpu/sched/context.hpp"
#include "starpu/sched/subsystems.hpp"

namespace sidus::detail::capi {
namespace {

constexpr microseconds hook_period{250};

thread_local bool is_inside_hook = false;

struct hook {
  unsigned (*function)(void*);
  void* argument;
  int callers = 0;
};

struct hook_list {
  int priority;
  std::map<int, std::shared_ptr<hook>> hooks{};
  /// Those that have a call on its way.
  worker_set sent{};
};

class hook_caller {
 public:
  int add(hook_list& list, hook added, const char* function = __builtin_FUNCTION()) {
    if (added.function == nullptr) refuse(function, "the function is NULL");
    const std::lock_guard held(lock_);
    int id = 0;
    while (list.hooks.contains(id)) ++id;
    list.hooks.emplace(id, std::make_shared<hook>(added));
    wake(function);
    return id;
  }

  void remove(hook_list& list, int id) {
    std::unique_lock held(lock_);
    const auto removed = list.hooks.extract(id);
    // Two hooks that removed each other would wait for ever.
    if (!removed.empty() && !is_inside_hook)
      changed_.wait(held, [&] { return removed.mapped()->callers == 0; });
  }

  void start(const session& now) {
    const std::lock_guard held(lock_);
    workers_ = ids_in(cpu_workers_of(now).any() ? cpu_workers_of(now) : now.everyone);
    sender_.emplace(now.runtime->scheduling().checks(), [this] { return send_calls(); });
    wake("starpu_init");
  }

  void stop() {
    std::unique_lock held(lock_);
    const std::vector<int> workers = std::exchange(workers_, {});
    progression.hooks.clear();
    idle.hooks.clear();
    const bool has_sent = std::exchange(has_sent_, false);
    held.unlock();
    sender_.reset();
    if (!has_sent) return;
    held.lock();
    changed_.wait(held, [&] { return progression.sent.none() && idle.sent.none(); });
    held.unlock();
    // Shutdown waits for these, which end after the tasks that it does not count.
    for (const int id : workers) run_on_worker(id, [] {});
  }

  hook_list progression{INT_MAX};
  hook_list idle{INT_MIN};

 private:
  [[nodiscard]] bool has_hooks() const { return !progression.hooks.empty() || !idle.hooks.empty(); }

  /// Under the lock.
  void wake(const char* function) {
    if (workers_.empty() || !has_hooks()) return;
    has_sent_ = true;
    if (!sender_ || !sender_->wake()) refuse(function, "the system refuses the thread that has hooks called");
  }

  std::optional<nanoseconds> send_calls() {
    std::unique_lock held(lock_);
    for (hook_list* list : {&progression, &idle}) {
      std::vector<int> due;
      for (const int id : list->hooks.empty() ? std::span<const int>() : workers_) {
        if (!list->sent[static_cast<std::size_t>(id)]) due.push_back(id);
        list->sent.set(static_cast<std::size_t>(id));
      }
      held.unlock();
      for (const int id : due)
        run_uncounted_on_worker(
            id, [this, list, id] { call(*list, id); }, list->priority);
      held.lock();
    }
    return has_hooks() ? std::optional<nanoseconds>(hook_period) : std::nullopt;
  }

  void call(hook_list& list, int worker) {
    const scoped_flag inside(is_inside_hook);
    std::unique_lock held(lock_);
    for (auto next = list.hooks.begin(); next != list.hooks.end();) {
      const auto [id, called] = *next;
      ++called->callers;
      held.unlock();
      (void)called->function(called->argument);
      held.lock();
      --called->callers;
      changed_.notify_all();
      next = list.hooks.upper_bound(id);
    }
    list.sent.reset(static_cast<std::size_t>(worker));
    changed_.notify_all();
  }

  std::mutex lock_;
  /// For those who wait until calls have ended.
  std::condition_variable changed_;
  /// Empty while the C API is stopped.
  std::vector<int> workers_;
  bool has_sent_ = false;
  std::optional<watchdog::check> sender_;
};

hook_caller& program_hooks() { return process_state<hook_caller>(); }

}  // namespace

void start_hooks(session& now) { program_hooks().start(now); }
void stop_hooks(session& /*now*/) { program_hooks().stop(); }

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_progression_hook_register(unsigned (*function)(void*), void* argument) {
  return program_hooks().add(program_hooks().progression, {function, argument});
}

int starpu_idle_hook_register(unsigned (*function)(void*), void* argument) {
  return program_hooks().add(program_hooks().idle, {function, argument});
}

void starpu_progression_hook_deregister(int hook_id) {
  program_hooks().remove(program_hooks().progression, hook_id);
}

void starpu_idle_hook_deregister(int hook_id) { program_hooks().remove(program_hooks().idle, hook_id); }
