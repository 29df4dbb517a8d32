#include "starpu/sched/context_policies.hpp"

#include <fmt/core.h>

#include <sstream>

#include "starpu/sched/polling.hpp"
#include "starpu/sched/program_drivers.hpp"
#include "starpu/sched/worker_order.hpp"

namespace sidus::detail::capi {
namespace {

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

void report_kept_tasks(stall_report& report) {
  std::istringstream lines(describe_kept_tasks());
  for (std::string line; std::getline(lines >> std::ws, line);) report.note(line);
}

}  // namespace

context_policies::context_policies(engine& runtime)
    : host_(runtime.scheduling().policies()),
      room_(runtime.room()),
      reporter_(runtime.stalls(), report_kept_tasks) {
  host_.add(*this);
}

context_policies::~context_policies() { host_.remove(*this); }

node* context_policies::pop(worker_index me) {
  // starpu_resume asks again.
  if (room_.pauses.load() != 0) return nullptr;
  for (auto [id, end] = workers_of_engine(me); id != end; ++id) {
    if (is_driven_by_program(id)) continue;
    const on_stream as_worker(worker_at(id).line);
    guarded([worker = id] { poll_policies(worker); }, "pop_task");
  }
  return nullptr;
}

void context_policies::review(standstill so_far) {
  if (so_far.awaited < kept_task_patience) {
    has_warned_ = false;
  } else if (const std::string kept = std::exchange(has_warned_, true) ? "" : describe_kept_tasks();
             !kept.empty()) {
    warn(fmt::format("a thread waits, no task has run for {} s, and ready tasks are kept back:{}",
                     kept_task_patience.count(), kept));
  }
  for (context& owner : context_slots()) {
    if (room_.waiting.load() != 0 && owner.has_news.load()) schedule_now(owner);
    ask_members(owner);
  }
}

}  // namespace sidus::detail::capi
