// Starting, pausing and stopping.

#include <condition_variable>
#include <cstdio>
#include <ranges>
#include <thread>

#include <fmt/format.h>
#include <sidus/starpu.hpp>

#include "starpu/core/combined_workers.hpp"
#include "starpu/core/configuration.hpp"
#include "starpu/core/inherited.hpp"
#include "starpu/core/session.hpp"
#include "starpu/core/topology.hpp"
#include "starpu/core/workers.hpp"
#include "starpu/data/access.hpp"
#include "starpu/data/subsystems.hpp"
#include "starpu/devices/subsystems.hpp"
#include "starpu/models/subsystems.hpp"
#include "starpu/sched/subsystems.hpp"
#include "starpu/services/subsystems.hpp"
#include "starpu/tasks/codelets.hpp"
#include "starpu/tasks/job_flow.hpp"
#include "starpu/tasks/overtaking.hpp"
#include "starpu/tasks/subsystems.hpp"

namespace sidus::detail::capi {

namespace {

/// A piece of the C API with state of its own. Either function may be null.
struct subsystem {
  void (*start)(session&);
  void (*stop)(session&);
};

/// They start in this order once the workers exist, and stop in the opposite one once no task is left. Each
/// may use those before it. The contexts come after the other task observers, since they keep tasks from
/// later ones, and after all that a program's policy may ask about as it starts.
constexpr subsystem subsystems[] = {
    {start_combined_workers, nullptr},
    {start_allocation, stop_allocation},
    {start_copies, stop_copies},
    {start_memory_counts, nullptr},
    {start_history, stop_history},
    {start_architectures, nullptr},
    {nullptr, stop_tags},
    {nullptr, stop_host_buffers},
    {start_overtaking, stop_overtaking},
    {start_edge_reports, stop_edge_reports},
    {start_submission_limit, nullptr},
    {start_alarm, stop_alarm},
    {start_disks, stop_disks},
    {start_counters, stop_counters},
    {start_profiling, stop_profiling},
    {start_contexts, stop_contexts},
    {start_hooks, stop_hooks},
    {nullptr, stop_cuda_libraries},
};

/// The lock guards only these fields. Starting and stopping call the program's functions and wait for its
/// tasks, which may call starpu_init themselves, so they hold no lock.
struct lifetime {
  /// Other threads wait until a start or a stop is over, unless that may be waiting for them.
  [[nodiscard]] std::unique_lock<std::mutex> lock_when_settled() {
    std::unique_lock held(lock);
    changed.wait(held, [&] {
      return changed_by == std::thread::id() || changed_by == std::this_thread::get_id() ||
             (is_up && this_thread.inside_runtime);
    });
    return held;
  }

  void set(bool up, std::thread::id changer) {
    const std::lock_guard held(lock);
    is_up = up;
    changed_by = changer;
    if (!up) nesting = pauses = 0;
    changed.notify_all();
  }

  std::mutex lock;
  std::condition_variable changed;
  /// The thread that is starting or stopping the API, if any.
  std::thread::id changed_by;
  /// The calls of starpu_init beyond the first that have not been undone.
  int nesting = 0;
  /// Calls of starpu_pause, less those of starpu_resume. It may be negative.
  int pauses = 0;
  /// It is also read without the lock.
  std::atomic<bool> is_up{false};
  /// That of the process that started the session.
  std::atomic<std::uint32_t> fork_depth{0};
};

/// Never destroyed, since programs shut down from their own exit handlers.
lifetime& life() {
  static lifetime& only = *new lifetime;
  return only;
}

int start_session(const starpu_conf* conf, sidus::runtime* lent) {
  if (conf != nullptr && conf->magic != 42) {
    warn("starpu_init: the starpu_conf has not been through starpu_conf_init");
    return -EINVAL;
  }
  auto fresh = std::make_unique<session>();
  starpu_conf_init(&fresh->conf);
  if (conf != nullptr) apply_environment(fresh->conf = *conf);
  choose_policy_and_streams(*fresh);
  try {
    if (lent == nullptr) {
      // NOLINTNEXTLINE(modernize-make-unique): a runtime cannot be moved.
      fresh->owned.reset(new sidus::runtime(door::make<sidus::runtime>(start_engine(*fresh))));
    }
  } catch (const no_worker_error& problem) {
    remark(problem.what());
    return -ENODEV;
  } catch (const error& problem) {
    warn(fmt::format("starpu_init: {}", problem.what()));
    return -EINVAL;
  }
  fresh->facade = lent != nullptr ? lent : fresh->owned.get();
  fresh->runtime = door::state(*fresh->facade);
  list_workers(*fresh);
  note_bindings(*fresh);
  prepare_run_counts(fresh->workers.size());
  running = fresh.release();
  life().set(true, std::this_thread::get_id());
  for (const subsystem& each : subsystems) {
    if (each.start != nullptr) each.start(*running);
  }
  return 0;
}

int begin(const starpu_conf* conf, sidus::runtime* lent) {
  std::unique_lock held = life().lock_when_settled();
  if (running != nullptr && life().fork_depth != fork_depth()) {
    renew_process_state();
    running = nullptr;
    life().nesting = life().pauses = 0;
    life().is_up = false;
  }
  life().fork_depth = fork_depth();
  if (life().is_up) {
    if (lent != nullptr && lent != running->facade)
      throw error("the C API is already started, on another runtime");
    ++life().nesting;
    return 0;
  }
  life().changed_by = std::this_thread::get_id();
  held.unlock();
  try {
    const int problem = start_session(conf, lent);
    life().set(problem == 0, {});
    return problem;
  } catch (...) {
    life().set(running != nullptr, {});
    throw;
  }
}

/// Waits for the tasks that can still run. Those that only the program could have let go are dropped.
void finish_tasks(engine& runtime) {
  const thread_registry& threads = runtime.threads();
  const auto waits_for_program = [] { return running->has_closed_gates.load() || has_holds(); };
  // Returns whether any task is left.
  const auto wait_until_stuck = [&] {
    runtime.waits().until(
        [&] {
          return threads.tasks_left() == 0 ||
                 (waits_for_program() && is_nothing_ready(runtime) && waits_for_program());
        },
        wait_style::polling);
    return threads.tasks_left() != 0;
  };
  if (wait_until_stuck()) {
    const auto why = std::make_shared<failure>("it was still blocked at starpu_shutdown", nullptr);
    why->abandons = true;
    std::fputs(
        runtime.stalls()
            .explain("starpu_shutdown: tasks that wait for a tag, a predecessor or a release that never "
                     "came are dropped")
            .c_str(),
        stderr);
    do {
      abandon_gated_jobs(why);
      end_holds(why);
    } while (wait_until_stuck());
    (void)runtime.failures().take();
  }
  end_holds(nullptr);
}

/// The engine counts one pause for all of the C API's.
void change_pauses(int change) {
  const std::lock_guard held(life().lock);
  if (!life().is_up) return;
  const bool was_paused = life().pauses > 0;
  life().pauses += change;
  if (was_paused == (life().pauses > 0)) return;
  wait_room& room = running->runtime->room();
  room.pauses.fetch_add(change);
  room.resumed.ring();
  if (was_paused) starpu_wake_all_blocked_workers();
}

}  // namespace

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

sidus::starpu::scope::scope(runtime& lent) {
  if (begin(nullptr, &lent) != 0) throw error("the C API could not be started");
}
sidus::starpu::scope::~scope() { starpu_shutdown(); }

int starpu_init(starpu_conf* conf) {
  return guarded([&] { return begin(conf, nullptr); });
}

int starpu_initialize(starpu_conf* conf, int* /*argc*/, char*** /*argv*/) { return starpu_init(conf); }
int starpu_is_initialized() {
  return life().is_up && life().fork_depth == sidus::detail::fork_depth() ? 1 : 0;
}

void starpu_wait_initialized() {
  std::unique_lock held(life().lock);
  life().changed.wait(held, [] { return life().is_up.load(); });
}

void starpu_shutdown() {
  // Another thread may be shutting down, and waiting for the kernel that has called exit.
  if (sidus::detail::is_exiting_from_body()) return;
  std::unique_lock held = life().lock_when_settled();
  session& now = current();
  if (now.runtime->is_abandoned()) return;
  if (life().nesting != 0) {
    --life().nesting;
    return;
  }
  require_may_block();
  life().changed_by = std::this_thread::get_id();
  held.unlock();
  if (now.runtime->room().is_paused()) refuse(__func__, "the workers are paused; call starpu_resume first");
  guarded([&] {
    const sidus::detail::watched_wait watched(now.runtime->stalls(), "starpu_shutdown");
    finish_tasks(*now.runtime);
    if (now.before_shutdown != nullptr) now.before_shutdown();
    for (const subsystem& each : std::views::reverse(subsystems)) {
      if (each.stop != nullptr) each.stop(now);
    }
    disown_handles(now);
    now.runtime->waits().for_tasks();
    now.owned.reset();
  });
  life().set(false, std::this_thread::get_id());
  delete std::exchange(running, nullptr);
  life().set(false, {});
}

void starpu_pause() { change_pauses(1); }
void starpu_resume() { change_pauses(-1); }
int starpu_is_paused() { return running != nullptr && running->runtime->room().is_paused() ? 1 : 0; }

int starpu_asynchronous_copy_disabled() {
  return running != nullptr ? running->conf.disable_asynchronous_copy : 0;
}

int starpu_asynchronous_cuda_copy_disabled() {
  return running != nullptr ? running->conf.disable_asynchronous_cuda_copy : 0;
}

int starpu_asynchronous_opencl_copy_disabled() {
  return running != nullptr ? running->conf.disable_asynchronous_opencl_copy : 0;
}
