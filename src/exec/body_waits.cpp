#include "exec/body_waits.hpp"

#include <fmt/core.h>

#include <sidus/detail/outcome.hpp>

#include "base/diagnostics.hpp"
#include "diagnose/stall_report.hpp"
#include "exec/calls.hpp"
#include "exec/reduction_group.hpp"
#include "exec/task_gang.hpp"
#include "sched/worker_stack.hpp"

namespace sidus::detail {

/// While this lives, the worker is free to run tasks that know nothing of the body.
class body_waits::suspension {
 public:
  suspension(body_waits& owner, running_task& body, std::size_t worker)
      : owner_(owner), body_(body), worker_(worker) {
    // A task that needs room waits for others to let go of their pages, unless they hold them for long.
    change_holder(holder::task, holder::lasting);
    reduction_group::vacate(body.task, worker);
    const std::lock_guard held(owner.lock_);
    owner.waiting_.insert(&body);
  }
  ~suspension() {
    {
      const std::lock_guard held(owner_.lock_);
      owner_.waiting_.erase(&body_);
    }
    reduction_group::reoccupy(body_.task, worker_);
    change_holder(holder::lasting, holder::task);
  }
  suspension(const suspension&) = delete;
  suspension& operator=(const suspension&) = delete;

 private:
  void change_holder(holder from, holder to) {
    if (pager* const pages = owner_.values_.paged()) pages->change_holder(body_.task.accesses(), from, to);
  }

  body_waits& owner_;
  running_task& body_;
  const std::size_t worker_;
  const running_task::set_aside hidden_;
};

running_task* body_waits::current_body() {
  running_task* const body = running_task::current();
  const bool may_wait = body != nullptr && body->is_body && !body->task.type->is_internal() &&
                        this_thread.home_runtime == threads_.serial() && threads_.mine().loop != nullptr;
  return may_wait ? body : nullptr;
}

void body_waits::until(running_task& body, const awaited_condition& awaited, const task& cause) try {
  if (body.forked.outstanding != 0) body.forked.owner->run_until(body, awaited.holds);
  if (awaited.holds()) return;
  thread_state& me = threads_.mine();
  if (trace_ != nullptr) trace_->suspended(body.task);
  {
    const suspension suspended(*this, body, me.worker);
    // Placement may hold other tasks back, its children among them, until this one has left its place.
    scheduling_.finished(me, body.task, not_timed);
    const task_gang::recess without_team;
    const auto work = [&] { me.loop->work_until(awaited, body.first_subtask); };
    worker_stack::is_low() ? worker_stack::extend(work) : work();
  }
  if (trace_ != nullptr) trace_->resumed(body.task, ref_of(cause));
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void body_waits::explain(stall_report& report) {
  constexpr std::size_t most_named = 4;
  const std::lock_guard held(lock_);
  for (std::size_t named = 0; const running_task* body : waiting_) {
    if (named++ == most_named)
      return report.note(fmt::format("{} more bodies wait for their children", waiting_.size() - most_named));
    const outcome* const call = body->call;
    report.note(fmt::format("the body of \"{}\"{} waits for its children",
                            call != nullptr ? std::string_view(call->name) : body->task.name(),
                            describe_site(call != nullptr ? call->where : body->task.where)));
  }
}

}  // namespace sidus::detail
