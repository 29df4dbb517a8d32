#include "exec/handle_registry.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"
#include "base/process.hpp"
#include "exec/device_homes.hpp"
#include "plan/handle_plan.hpp"
#include "sched/running_task.hpp"

namespace sidus::detail {
namespace {

bool is_at_rest(data& target) {
  if (!std::ranges::all_of(current_group(target), is_released)) return false;
  const std::uint32_t status = target.status.load();
  if (target.home != memory_id::host)
    return (status & data::writing_back) == 0 && needs_no_homecoming(target);
  return (status & data::writing_back) == 0 &&
         ((status & (data::on_host | data::failed)) != 0 || !target.has_value);
}

}  // namespace

data_pointer handle_registry::create(const registration& wanted) {
  with_.parts.threads.require_own_process(wanted.name.where);
  std::unique_ptr<data> fresh = handle_factory::describe(with_.owner.shared_from_this(), wanted);
  if (wanted.home.kind != processor::cpu) give_device_home(*fresh, wanted.home, with_.parts.workers);
  if (running_task* const maker = running_task::current(); maker != nullptr && maker->is_body)
    fresh->made_by.store(maker->serial(), std::memory_order_relaxed);
  return enlist(std::move(fresh));
}

data_pointer handle_registry::enlist(std::unique_ptr<data> fresh) {
  with_.parts.handles.adopt(*fresh);
  with_.parts.memory.note_creation(*fresh);
  const std::lock_guard held(lock_);
  fresh->next_live = std::exchange(first_, fresh.get());
  if (fresh->next_live != nullptr) fresh->next_live->previous_live = fresh.get();
  return data_pointer(fresh.release());
}

partition_parts handle_registry::partition(data& parent, std::span<const cut> cuts, bool aliases,
                                           std::source_location where) {
  partition_parts made;
  made.state.reset(new partition_state(parent, cuts, where));
  partition_state& view = *made.state;
  for (std::size_t index = 0; index != view.size(); ++index) {
    made.children.push_back(enlist(view.make_child(parent, index, aliases, where)));
    view.children.push_back(made.children.back().get());
  }
  if (aliases) with_.plans.attach(view, parent, where);
  return made;
}

partition_parts handle_registry::partition_for_body(data& whole, std::span<const cut> cuts,
                                                    std::source_location where) {
  partition_parts made;
  made.state.reset(new partition_state(whole, cuts, where));
  partition_state& view = *made.state;
  view.body = running_task::current()->serial();
  view.parent = &whole;
  for (std::size_t index = 0; index != view.size(); ++index) {
    std::unique_ptr<data> piece = view.make_child(whole, index, true, where);
    piece->updated_by_waits = false;
    piece->planned = true;
    plan_of(*piece).member_of = &view;
    made.children.push_back(enlist(std::move(piece)));
    view.children.push_back(made.children.back().get());
  }
  return made;
}

std::vector<data*> handle_registry::live() {
  const std::lock_guard held(lock_);
  std::vector<data*> targets;
  for (data* target = first_; target != nullptr; target = target->next_live) targets.push_back(target);
  return targets;
}

void handle_registry::wait_for(data& target, bool writes_back, std::source_location where) {
  with_.waits.require_may_wait_for(std::array{use{&target}}, where);
  const watched_wait watched(with_.stalls, "handle::wait()", where);
  if (!has_detached()) with_.plans.settle(target, where, writes_back && target.root->borrowed);
  for (const task_ref member : current_group(target)) with_.waits.for_task(member);
  failure_ptr why = writes_back && !has_detached() ? with_.updates.one(target, where) : nullptr;
  if (!why) why = coherence::failure_of(target);
  if (why) throw why->report();
}

void handle_registry::wind_up(data& target) {
  if (target.extra) target.extra->before_release(target);
  if (data* only = &target; target.plan) with_.plans.dissolve({&only, 1});
}

task handle_registry::unlist_and_release(data& target, handle_factory::ending how) {
  const graph_parts& parts = with_.parts;
  if (with_.checks != nullptr) with_.checks->note_end(target);
  parts.values.outdated().remove_for_good(target);
  if (target.home != memory_id::host) with_.updates.send_home(target);
  parts.memory.note_end(target);
  {
    const std::lock_guard held(lock_);
    (target.previous_live != nullptr ? target.previous_live->next_live : first_) = target.next_live;
    if (target.next_live != nullptr) target.next_live->previous_live = target.previous_live;
  }
  return parts.flow.launch(parts.handles.link_release(target, how));
}

void handle_registry::release(data& target) noexcept try {
  if (has_detached()) {
    delete &target;  // This may be the engine's last owner.
    return;
  }
  if (with_.parts.threads.is_inherited()) return;
  wind_up(target);
  // The handle may be gone as soon as its release is submitted.
  const bool must_wait = target.leaves_value();
  const bool may_wait = must_wait && with_.waits.may_wait_for(target);
  if (must_wait && !may_wait && !is_at_rest(target)) {
    if (is_exiting_from_body()) return;
    fatal(located(
        target.where,
        fmt::format("a body, a callback or a capture destroyed \"{}\", which borrows memory and is still "
                    "in use; that needs a wait, which is not allowed there",
                    target.name)));
  }
  const task_ref last = ref_of(unlist_and_release(target, handle_factory::ending::unobserved));
  if (!may_wait) return;
  const watched_wait watched(with_.stalls, "the destructor of a handle");
  if (std::uncaught_exceptions() != 0 && with_.waits.may_wait()) {
    for (progress_source* source : with_.polled.sources())
      source->wait_while_unwinding([&] { return is_done(last); });
  }
  with_.waits.for_task(last);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

task handle_registry::release_later(data& target) try {
  wind_up(target);
  return unlist_and_release(target, handle_factory::ending::reported);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void handle_registry::release_unobserved(data& target) {
  wind_up(target);
  unlist_and_release(target, handle_factory::ending::unobserved);
}

void handle_registry::detach_all() {
  const graph_parts& parts = with_.parts;
  with_.plans.dissolve(live());
  with_.waits.for_all();
  for (data* target : live()) {
    parts.values.outdated().remove_for_good(*target);
    if (target->home != memory_id::host) with_.updates.send_home(*target);
    target->is_detached = true;
    parts.flow.launch(parts.handles.link_release(*target, handle_factory::ending::detached));
  }
  with_.waits.for_all();
  has_detached_.store(true);
}

}  // namespace sidus::detail
