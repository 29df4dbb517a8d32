#pragma once

// Scheduling contexts. One with a built-in policy only narrows its tasks' workers. polling.hpp serves one
// that has a policy of its own, and parallel_team.hpp one that has none.
//
// `policy_lock` is shared while the policy pushes, pops or schedules, and exclusive while the context is
// created, deleted or changes its workers; so a policy walks its worker collection in peace. A change that
// the policy itself asks for is put off until its thread has let go of that lock, and its hooks run without
// it. `lock` comes after it, and is never held across the application's code. A context outlives its tasks,
// since deletion waits for them.

#include <array>
#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "starpu/core/workers.hpp"
#include "starpu/tasks/job.hpp"

namespace sidus::detail::capi {

inline constexpr unsigned no_context = STARPU_NMAX_SCHED_CTXS;
inline constexpr std::size_t collection_capacity = STARPU_NMAXWORKERS + STARPU_NMAX_COMBINEDWORKERS;

/// What a context is created with.
struct context_recipe {
  std::string name;
  starpu_sched_policy* policy = nullptr;
  void (*policy_callback)(unsigned) = nullptr;
  std::optional<int> least_priority{};
  std::optional<int> most_priority{};
  unsigned hierarchy_level = 0;
  /// Without a policy: whether every worker calls the kernel.
  bool awake_workers = false;
  void* user_data = nullptr;
  unsigned parent = no_context;
  std::vector<unsigned> children{};
  /// How many of a GPU's multiprocessors its kernels mean to use.
  int multiprocessors = 0;
};

struct priority_bound {
  std::atomic<int> value{0};
  /// By the application, at creation.
  bool is_set = false;
};

struct context {
  /// Whether its policy's functions are called, rather than the engine's scheduler.
  [[nodiscard]] bool has_own_policy() const { return calls_policy.load(std::memory_order_relaxed); }
  [[nodiscard]] worker_set members() {
    const std::lock_guard held(lock);
    return workers;
  }

  unsigned id = 0;
  std::atomic<bool> live{false};
  std::atomic<bool> calls_policy{false};
  std::shared_mutex policy_lock;
  std::mutex lock;

  // Written under both locks, and read under either. The recipe is settled while the context lives.
  context_recipe recipe;
  worker_set workers;
  starpu_worker_collection collection{};
  std::array<int, collection_capacity> worker_ids{};
  /// The first CPU worker that joined, or else the first of any kind, or -1.
  int master = -1;
  /// Whether parallel tasks get teams without the program's help.
  bool forms_teams = false;
  int first_multiprocessor = 0;
  /// Whether it counts in `session::reasons_to_observe`.
  bool watched = false;

  priority_bound least_priority;
  priority_bound most_priority;
  /// For each worker: among its contexts, it asks those of higher priority first.
  std::array<std::atomic<unsigned>, STARPU_NMAXWORKERS> priority_on{};
  std::atomic<void*> user_data{nullptr};
  std::atomic<void*> policy_data{nullptr};
  /// The tasks that its own policy has been given and has not returned.
  std::atomic<int> held{0};
  /// Whether there has been one since `do_schedule`.
  std::atomic<bool> has_news{false};

  // Under `lock`.
  unsigned unfinished = 0;
  /// Never more than the engine counts of them. A task may end before it is added, so it may be negative.
  std::int64_t launched = 0;
  int waiters = 0;
  /// Ready tasks that none of its present workers can run.
  std::vector<job*> stranded;
  /// Those that `held` counts.
  std::unordered_set<starpu_task*> pushed;
  unsigned parent = no_context;
  unsigned inheritor = no_context;
  /// Called once, when it next has no task.
  void (*when_idle)(context&) = nullptr;
  /// For context 0, which keeps its place until another context is created.
  bool is_deleted = false;
  void (*close_callback)(unsigned, void*) = nullptr;
  void* close_argument = nullptr;
};

/// The live ones and the rest.
[[nodiscard]] std::span<context> context_slots();
/// Refuses an id that is no live context's.
[[nodiscard]] context& context_at(unsigned id, const char* function = __builtin_FUNCTION());
/// For what may be asked of a context that does not live, and of `no_context`, at any time.
[[nodiscard]] context& context_slot(unsigned id, const char* function = __builtin_FUNCTION());
/// The one that this thread is creating or changing, or else its default one.
[[nodiscard]] context& context_in_hand();
/// The calling thread's, or `no_context`.
[[nodiscard]] unsigned chosen_context();
void choose_context(unsigned id);
/// Makes every thread forget its choice.
void void_chosen_contexts();
/// That one if it lives, and otherwise 0.
[[nodiscard]] unsigned default_context();

void count_submitted(context& owner);
void count_launched(context& owner, int change);
void count_finished(context& owner);

/// Tells the host of a ready task that is being kept from the workers: by a policy, by a context without the
/// right workers, by a worker order, or for a driver of the program's.
inline void note_kept() { running->runtime->scheduling().policies().keep(); }
inline void note_released() { running->runtime->scheduling().policies().release(); }

/// Takes a task back from its policy. The caller sends it on.
[[nodiscard]] job& release_from_policy(starpu_task& task, const char* function);

/// Whether this thread is inside a policy in such a way that it cannot change the context now.
[[nodiscard]] bool must_postpone_change(const context& changed);

/// Keeps all other threads out of a context's policy.
class context_change {
 public:
  explicit context_change(context& changed);
  ~context_change();
  context_change(const context_change&) = delete;
  context_change& operator=(const context_change&) = delete;

 private:
  context* outer_;
};

/// Brackets calls into a context's policy. It may be nested.
class policy_call {
 public:
  explicit policy_call(context& called);
  /// For a hook, which takes no lock.
  policy_call();
  ~policy_call();
  policy_call(const policy_call&) = delete;
  policy_call& operator=(const policy_call&) = delete;

  /// This waits until this thread has left the policy, which may still hold its own locks and the task.
  static void afterwards(std::function<void()> function);

 private:
  /// Null if this thread is changing the context, and so has the lock.
  context* locked_ = nullptr;
};

}  // namespace sidus::detail::capi
