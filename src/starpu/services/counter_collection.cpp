// Keeping the performance counters, and calling their listeners. While they are collected, every task has a
// job.

#include <condition_variable>
#include <map>
#include <thread>

#include <fmt/core.h>

#include "starpu/core/inherited.hpp"
#include "starpu/services/counter_catalogue.hpp"
#include "starpu/services/subsystems.hpp"
#include "starpu/tasks/job.hpp"

struct starpu_perf_counter_listener {
  starpu_perf_counter_set* set;
  void (*callback)(starpu_perf_counter_listener*, starpu_perf_counter_sample*, void*);
  void* argument;
};

namespace sidus::detail::capi {
namespace {

struct counter_scope {
  counter_values values;
  starpu_perf_counter_listener* listener = nullptr;
  /// One thread at a time calls the listener, without the lock. Others leave their news to it.
  std::thread::id reporter{};
  bool has_news = false;
  /// For a worker: when its last kernel ended.
  clock::time_point last_end{};
};
using collector_lock = std::unique_lock<std::mutex>;

class counter_collector final : public task_observer {
 public:
  void submitted(job& fresh) override {
    fresh.counted = job::counted_as::nothing;
    if (!is_collecting_.load()) return;
    collector_lock held(lock);
    ++global.values.submitted;
    if (counter_scope* own = scope_of(fresh.task.cl)) ++own->values.submitted;
    (void)move(fresh, job::counted_as::blocked);
    report(global, held);
    report_codelet(fresh.task.cl, held);
  }

  void became_ready(job& ready) override {
    if (ready.counted == job::counted_as::nothing || !ready.has_kernel) return;
    collector_lock held(lock);
    if (move(ready, job::counted_as::ready)) report(global, held);
  }

  void before_kernel(job& running) override {
    if (running.counted == job::counted_as::nothing) return;
    collector_lock held(lock);
    (void)move(running, job::counted_as::running);
    running.kernel_began = clock::now();
  }

  void after_kernel(job& running) override {
    if (worker_at(running.ran_on).device == nullptr) executed(running);
  }

  void executed(job& over) override {
    if (over.counted == job::counted_as::nothing) return;
    const clock::time_point now = clock::now();
    const bool has_run = over.counted == job::counted_as::running;
    collector_lock held(lock);
    (void)move(over, job::counted_as::nothing);
    if (!has_run) return;
    counter_scope& worker = workers[static_cast<std::size_t>(over.ran_on)];
    // A kernel that was issued ahead has waited in its stream for the one before it.
    const clock::time_point began =
        over.is_ahead ? std::max(over.kernel_began, worker.last_end) : over.kernel_began;
    worker.last_end = std::max(worker.last_end, now);
    const double took = std::chrono::duration<double, std::micro>(worker.last_end - began).count();
    for (counter_scope* each : {&worker, scope_of(over.task.cl)}) {
      if (each == nullptr) continue;
      ++each->values.executed;
      each->values.microseconds += took;
    }
    report(worker, held);
    report_codelet(over.task.cl, held);
  }

  void change_stops(int by) {
    collector_lock held(lock);
    stops_ += by;
    const bool collects = stops_ <= 0;
    if (is_collecting_.exchange(collects) != collects) running->reasons_to_observe += collects ? 1 : -1;
  }

  void reset() {
    collector_lock held(lock);
    stops_ = 1;
    is_collecting_ = false;
    global = {};
    workers.fill({});
    codelets.clear();
  }

  /// Returns once the old listener is no longer running, unless on this thread.
  void replace_listener(counter_scope& scope, starpu_perf_counter_listener* listener, collector_lock& held) {
    scope.listener = nullptr;
    reported_.wait(held, [&] {
      return scope.reporter == std::thread::id() || scope.reporter == std::this_thread::get_id();
    });
    scope.listener = listener;
  }

  void forget_codelet(const starpu_codelet* codelet, collector_lock& held) {
    if (const auto removed = codelets.extract(codelet)) replace_listener(*removed.mapped(), nullptr, held);
  }

  std::mutex lock;
  counter_scope global;
  std::array<counter_scope, STARPU_NMAXWORKERS> workers;
  /// A scope outlives its entry while it reports.
  std::map<const starpu_codelet*, std::shared_ptr<counter_scope>> codelets;

 private:
  counter_scope* scope_of(const starpu_codelet* codelet) {
    const auto found = codelets.find(codelet);
    return found != codelets.end() ? found->second.get() : nullptr;
  }

  /// Returns whether a global peak rose.
  bool move(job& counted, job::counted_as next) {
    const job::counted_as before = std::exchange(counted.counted, next);
    const auto update = [&](counter_values& values) {
      const auto change = [&](job::counted_as state) {
        return (next == state ? 1 : 0) - (before == state ? 1 : 0);
      };
      const bool more_blocked = values.blocked.change(change(job::counted_as::blocked));
      return values.ready.change(change(job::counted_as::ready)) || more_blocked;
    };
    if (counter_scope* own = scope_of(counted.task.cl)) update(own->values);
    return update(global.values);
  }

  void report(counter_scope& scope, collector_lock& held, starpu_codelet* codelet = nullptr) {
    scope.has_news = true;
    if (scope.listener == nullptr || scope.reporter != std::thread::id()) return;
    scope.reporter = std::this_thread::get_id();
    const scoped_flag no_waits(this_thread.inside_runtime);
    while (scope.listener != nullptr && std::exchange(scope.has_news, false)) {
      starpu_perf_counter_listener& listener = *scope.listener;
      starpu_perf_counter_sample sample{{listener.set->scope, std::atomic_ref(listener.set->enabled).load()},
                                        scope.values};
      held.unlock();
      listener.callback(&listener, &sample, codelet != nullptr ? codelet : listener.argument);
      held.lock();
    }
    scope.reporter = {};
    reported_.notify_all();
  }

  void report_codelet(starpu_codelet* codelet, collector_lock& held) {
    const auto found = codelets.find(codelet);
    if (found != codelets.end()) report(*std::shared_ptr(found->second), held, codelet);
  }

  std::condition_variable reported_;
  int stops_ = 1;
  std::atomic<bool> is_collecting_{false};
};

counter_collector& the_collector() { return process_state<counter_collector>(); }

starpu_perf_counter_listener* listener_for(starpu_perf_counter_scope scope,
                                           starpu_perf_counter_listener* listener,
                                           const char* function = __builtin_FUNCTION()) {
  if (listener == nullptr) refuse(function, "the listener is NULL");
  if (listener->set->scope != scope)
    refuse(function, fmt::format("the listener's set must have the scope {}",
                                 starpu_perf_counter_scope_id_to_name(scope)));
  return listener;
}

void set_listener(counter_scope& scope, starpu_perf_counter_listener* listener) {
  collector_lock held(the_collector().lock);
  the_collector().replace_listener(scope, listener, held);
}

}  // namespace

void start_counters(session& now) {
  now.observers.push_back(&the_collector());
  if (now.conf.start_perf_counter_collection != 0) the_collector().change_stops(-1);
}

void stop_counters(session& /*now*/) { the_collector().reset(); }

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_perf_counter_collection_start() {
  if (running != nullptr) the_collector().change_stops(-1);
}

void starpu_perf_counter_collection_stop() {
  if (running != nullptr) the_collector().change_stops(1);
}

starpu_perf_counter_listener* starpu_perf_counter_listener_init(
    starpu_perf_counter_set* set,
    void (*callback)(starpu_perf_counter_listener*, starpu_perf_counter_sample*, void*), void* argument) {
  if (set == nullptr || callback == nullptr) refuse(__func__, "the set or the callback is NULL");
  return new starpu_perf_counter_listener{set, callback, argument};
}

void starpu_perf_counter_listener_exit(starpu_perf_counter_listener* listener) {
  if (listener == nullptr) return;
  counter_collector& all = the_collector();
  collector_lock held(all.lock);
  if (all.global.listener == listener) all.replace_listener(all.global, nullptr, held);
  for (counter_scope& each : all.workers) {
    if (each.listener == listener) all.replace_listener(each, nullptr, held);
  }
  for (const auto& [codelet, scope] : std::map(all.codelets)) {
    if (scope->listener == listener) all.forget_codelet(codelet, held);
  }
  delete listener;
}

void starpu_perf_counter_set_global_listener(starpu_perf_counter_listener* listener) {
  set_listener(the_collector().global, listener_for(starpu_perf_counter_scope_global, listener));
}

void starpu_perf_counter_set_per_worker_listener(unsigned worker, starpu_perf_counter_listener* listener) {
  (void)worker_at(static_cast<int>(worker));
  set_listener(the_collector().workers[worker], listener_for(starpu_perf_counter_scope_per_worker, listener));
}

void starpu_perf_counter_set_all_per_worker_listeners(starpu_perf_counter_listener* listener) {
  for (unsigned worker = 0; worker != current().workers.size(); ++worker)
    starpu_perf_counter_set_per_worker_listener(worker, listener);
}

void starpu_perf_counter_set_per_codelet_listener(starpu_codelet* cl,
                                                  starpu_perf_counter_listener* listener) {
  if (cl == nullptr) refuse(__func__, "the codelet is NULL");
  collector_lock held(the_collector().lock);
  const std::shared_ptr<counter_scope> scope =
      the_collector().codelets.try_emplace(cl, std::make_shared<counter_scope>()).first->second;
  the_collector().replace_listener(*scope, listener_for(starpu_perf_counter_scope_per_codelet, listener),
                                   held);
}

void starpu_perf_counter_unset_global_listener() { set_listener(the_collector().global, nullptr); }

void starpu_perf_counter_unset_per_worker_listener(unsigned worker) {
  if (worker >= STARPU_NMAXWORKERS) refuse(__func__, fmt::format("there is no worker {}", worker));
  set_listener(the_collector().workers[worker], nullptr);
}

void starpu_perf_counter_unset_all_per_worker_listeners() {
  for (counter_scope& each : the_collector().workers) set_listener(each, nullptr);
}

void starpu_perf_counter_unset_per_codelet_listener(starpu_codelet* cl) {
  collector_lock held(the_collector().lock);
  the_collector().forget_codelet(cl, held);
}
