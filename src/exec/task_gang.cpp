#include "exec/task_gang.hpp"

#include <fmt/core.h>
#include <sched.h>

#include "base/diagnostics.hpp"
#include "exec/executor.hpp"
#include "exec/node_builder.hpp"
#include "machine/openmp.hpp"

namespace sidus::detail {
namespace {

struct gang_summons {
  static void answer(void* closure, void* /*queue*/, const binding* const* /*bindings*/) {
    const auto [scheduling, threads, helper] = *static_cast<gang_summons*>(closure);
    // Only the leader counts as working, so a gang that cannot assemble is a stall.
    std::atomic<bool>& working = threads->mine().working;
    const bool was_working = working.exchange(false, std::memory_order_relaxed);
    scheduling->gangs().join(helper);
    working.store(was_working, std::memory_order_relaxed);
  }

  scheduler* scheduling;
  thread_registry* threads;
  worker_index helper;
};

/// Takes a summons past the policy.
struct gang_summons_gate final : node_gate {
  bool admit(node& ready) const override {
    const auto [scheduling, threads, helper] = operation_of<gang_summons>(ready);
    threads->mine().count_ready(ready);
    scheduling->interrupt(helper, ready);
    return false;
  }
};
constexpr gang_summons_gate gate_of_summonses;

constexpr operation_type describe_summons() {
  operation_type type = describe_closure<gang_summons>();
  type.bodies[0] = &gang_summons::answer;
  type.gated = true;
  type.gate = &gate_of_summonses;
  return type;
}
constexpr operation_type summons_type = describe_summons();

}  // namespace

task_gang::task_gang(const collaborators& with, thread_state& me, node& task)
    : with_(with), me_(me), task_(task) {
  const team& wanted = *task.workers();
  plan_.leader = me.worker;
  // CPU workers come first in the numbering.
  for (const worker_index each :
       std::span(wanted.gang_pool->worker_slots).first(wanted.gang_pool->cpu_count)) {
    if (each != me.worker) plan_.candidates.push_back(each);
  }
  plan_.helpers = wanted.gang_size - 1;
  plan_.summon = [this](worker_index helper) { summon(helper); };
  assemble();
}

task_gang::~task_gang() { disperse(); }

void task_gang::assemble() noexcept try {
  const int size = static_cast<int>(plan_.helpers) + 1;
  if (size > 1) {
    const bool was_working = me_.working.exchange(false, std::memory_order_relaxed);
    const cpu_set_t& cores = gang_.emplace(with_.scheduling.gangs(), plan_).cores();
    me_.working.store(was_working, std::memory_order_relaxed);
    // OpenMP's threads are still where an earlier body of this worker had them.
    on_openmp_threads(size, [&](int /*thread*/) { sched_setaffinity(0, sizeof cores, &cores); });
  }
  openmp_threads_before_ = exchange_openmp_threads(size);
  mkl_threads_before_ = exchange_mkl_threads(size);
  current = this;
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void task_gang::disperse() noexcept {
  current = nullptr;
  exchange_mkl_threads(mkl_threads_before_);
  exchange_openmp_threads(openmp_threads_before_);
  gang_.reset();
}

void task_gang::summon(worker_index helper) try {
  gang_summons closure{&with_.scheduling, &with_.threads, helper};
  const std::string name = fmt::format("{} (team)", task_.name());
  with_.flow.launch(
      with_.builder.link({label(name, task_.where), &summons_type, &closure, {}, 0}, bit(processor::cpu)));
} catch (const std::bad_alloc&) {
  out_of_memory();
}

}  // namespace sidus::detail
