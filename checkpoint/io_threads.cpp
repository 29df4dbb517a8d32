#include "io_threads.hpp"

#include <array>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <mutex>

#include "base/runtime_thread.hpp"
#include "machine/binding.hpp"

namespace sidus::detail::checkpoint {
namespace {

class io_pool {
 public:
  /// It is never destroyed, since a static cluster may need it at any point of the program's end.
  static io_pool& instance() {
    static io_pool* const only = [] {
      // A thread outlives the wait for its last job by a moment, in which the process must not end.
      (void)std::atexit([] { instance().join_all(); });
      return new io_pool;
    }();
    return *only;
  }

  void post(std::shared_ptr<engine> runtime, std::function<void()> job) {
    thread_state::raise(runtime->threads().mine().became_ready);
    std::unique_lock held(lock_);
    waiting_.push_back({std::move(runtime), std::move(job)});
    const auto idle = std::ranges::find(slots_, false, &slot::is_busy);
    if (idle == slots_.end()) return;
    idle->thread.join();
    idle->is_busy = true;
    try {
      const core_plan& plan = waiting_.back().runtime->plan();
      cpu_list cpus = plan.own_cpus.empty() ? cpus_of_cores(plan.mask) : plan.own_cpus;
      idle->thread = runtime_thread([this, idle, cpus = std::move(cpus)] {
        prepare_thread(cpus);
        drain(*idle);
      });
    } catch (const error&) {
      held.unlock();
      drain(*idle);
    }
  }

 private:
  struct entry {
    std::shared_ptr<engine> runtime;
    std::function<void()> job;
  };
  struct slot {
    runtime_thread thread;
    bool is_busy = false;
  };

  static void prepare_thread(const cpu_list& cpus) {
    become_runtime_thread("sidus-io", cpus);
    // A limit on the size of files then fails the write, and does not kill the process.
    sigset_t too_large;
    sigemptyset(&too_large);
    sigaddset(&too_large, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &too_large, nullptr);
  }

  static void run(const entry& next) {
    thread_state& me = next.runtime->threads().mine();
    const bool was_working = me.working.exchange(true);
    thread_state::raise(me.left_ready);
    next.job();
    me.working.store(was_working);
  }

  void drain(slot& mine) {
    std::unique_lock held(lock_);
    while (!waiting_.empty()) {
      {
        // It may hold the last reference to its runtime, which must end outside the lock.
        const entry next = std::move(waiting_.front());
        waiting_.pop_front();
        held.unlock();
        run(next);
      }
      held.lock();
    }
    mine.is_busy = false;
  }

  void join_all() {
    for (slot& each : slots_) {
      std::unique_lock held(lock_);
      runtime_thread ending = std::move(each.thread);
      held.unlock();
      ending.join();
    }
  }

  std::mutex lock_;
  std::deque<entry> waiting_;
  /// File systems let one thread write to a file at a time, and the other sums a tile meanwhile.
  std::array<slot, 2> slots_;
};

}  // namespace

void run_on_io_thread(std::shared_ptr<engine> runtime, std::function<void()> job) {
  io_pool::instance().post(std::move(runtime), std::move(job));
}

}  // namespace sidus::detail::checkpoint
