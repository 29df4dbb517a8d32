#include "exec/outside_events.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"
#include "exec/submission_capture.hpp"
#include "trace/format.hpp"

namespace sidus::detail {
namespace {

/// Each look may interrupt a worker, so the time between looks grows to a fraction of the youngest event's
/// age.
constexpr microseconds shortest_event_poll{20}, longest_event_poll{1000};
constexpr int event_age_per_poll = 8;

struct stays_open {
  static constexpr node_kind kind_of_node = node_kind::event;
  static bool start(node& /*self*/, const failure_ptr& /*failed_input*/) { return false; }
};

const char* noun_for(outside_events::source from) {
  using enum outside_events::source;
  return from == program ? "event" : from == cuda ? "CUDA event" : "MPI request";
}

bool has_followers(node& held) {
  bool found = false;
  current_edges(held).for_each([&](edge /*out*/) { found = true; });
  return found;
}

}  // namespace

outside_events::outside_events(const collaborators& with)
    : with_(with), poller_(with.scheduling.checks(), [this] { return poll(); }) {}

task outside_events::open(const label& name, source from) {
  require_not_recording(with_.room.threads.mine(), label("an event", name.where));
  open_event entry{std::string(name.text), from};
  const std::string traced = std::string(trace_format::event_prefix).append(name.text);
  const linked_node linked = with_.builder.link_operation(stays_open{}, label(traced, name.where), {});
  linked.self.uncounted = from == source::program;
  const task opened = with_.flow.launch(linked);
  try {
    const std::lock_guard held(lock_);
    open_.emplace(ref_of(opened), std::move(entry));
  } catch (const std::bad_alloc&) {
    with_.flow.complete(linked.self);
    throw;
  }
  return opened;
}

task outside_events::open_polled(const label& name, source from, std::function<bool()> has_happened) {
  const task opened = open(name, from);
  try {
    const std::lock_guard held(lock_);
    polled_.push_back({ref_of(opened), std::move(has_happened), clock::now()});
  } catch (const std::bad_alloc&) {
    out_of_memory();
  }
  if (!poller_.wake()) fail(ref_of(opened), "the system refuses a thread to poll it");
  return opened;
}

std::optional<nanoseconds> outside_events::poll() {
  std::unique_lock held(lock_);
  std::vector<polled_event> asked = std::exchange(polled_, {});
  held.unlock();
  std::erase_if(asked, [this](const polled_event& each) {
    try {
      if (!each.has_happened()) return false;
      set(each.event);
    } catch (...) {
      fail(each.event, text_of(std::current_exception()), std::current_exception());
    }
    return true;
  });
  held.lock();
  polled_.insert(polled_.begin(), std::make_move_iterator(asked.begin()),
                 std::make_move_iterator(asked.end()));
  if (polled_.empty()) return std::nullopt;
  return std::clamp<nanoseconds>((clock::now() - polled_.back().opened_at) / event_age_per_poll,
                                 shortest_event_poll, longest_event_poll);
}

std::optional<outside_events::open_event> outside_events::take(task_ref event) {
  const std::lock_guard held(lock_);
  const auto entry = open_.extract(event);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

void outside_events::set(task_ref event) noexcept {
  if (take(event)) with_.flow.complete(*event.block);
}

void outside_events::fail(task_ref event, std::string_view reason, const std::exception_ptr& cause) noexcept
    try {
  const std::optional<open_event> taken = take(event);
  if (!taken) return;
  const std::string text = fmt::format("{} \"{}\" failed: {}", noun_for(taken->from), taken->name, reason);
  end_as_failed(event, std::make_shared<failure>(located(event.block->where, text), cause));
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void outside_events::abandon(task_ref event) noexcept try {
  const std::optional<open_event> taken = take(event);
  if (!taken) return;
  const auto why = std::make_shared<failure>(
      located(event.block->where, fmt::format("event \"{}\" was destroyed before it was set", taken->name)),
      nullptr);
  why->reported = true;  // It becomes news if it strikes a task.
  if (with_.checks) warn(why->message);
  end_as_failed(event, why);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void outside_events::end_as_failed(task_ref event, const failure_ptr& why) {
  node& ending = *event.block;
  ending.failed = true;
  with_.failures.blame_unless_reported(event, why);
  {
    const std::lock_guard held(lock_);
    failed_.insert(event);
    any_failed_.store(true, std::memory_order_relaxed);
  }
  current_edges(ending).for_each(
      [&](edge out) { with_.flow.cancellations().refuse(ref_to(out.successor()), why); });
  with_.flow.complete(ending);
}

void outside_events::refuse_if_failed(node& fresh, std::span<const task_ref> after) noexcept try {
  std::unique_lock held(lock_);
  const auto found = std::ranges::find_if(after, [this](task_ref each) { return failed_.contains(each); });
  held.unlock();
  if (found != after.end())
    with_.flow.cancellations().refuse(ref_to(fresh), with_.failures.failure_of(*found));
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void outside_events::pause(std::source_location where) {
  with_.room.threads.require_own_process(where);
  const std::lock_guard held(lock_);
  pauses_.push_back(where);
  if (pauses_.size() != 1) return;
  with_.room.pauses.fetch_add(1);
  // Nothing follows this node, so starting it runs nothing else under the lock.
  const linked_node linked =
      with_.builder.link_operation(stays_open{}, label(trace_format::pause_name, where), {});
  linked.self.uncounted = true;
  pause_node_ = &linked.self;
  with_.flow.launch(linked);
}

bool outside_events::resume() {
  {
    const std::lock_guard held(lock_);
    if (pauses_.empty()) return false;
    pauses_.pop_back();
    if (!pauses_.empty()) return true;
    with_.flow.complete(*pause_node_);
    with_.room.pauses.fetch_sub(1);
  }
  with_.room.resumed.ring();
  with_.scheduling.policies().ask_all();
  return true;
}

bool outside_events::holds_up_work() {
  const std::lock_guard held(lock_);
  return !pauses_.empty() || std::ranges::any_of(open_, [](const auto& each) {
    return each.second.from != source::program || has_followers(*each.first.block);
  });
}

void outside_events::report_stall(stall_report& report) {
  const std::lock_guard held(lock_);
  for (const std::source_location where : pauses_)
    report.note(fmt::format("pause(){} has had no resume()", describe_site(where)));
  for (const auto& [event, about] : open_) {
    report.cause(event, fmt::format("{} \"{}\"{} {}", noun_for(about.from), about.name,
                                    describe_site(event.block->where),
                                    about.from == source::program ? "has not been set" : "is not complete"));
  }
}

void outside_events::stop() {
  std::unique_lock held(lock_);
  const std::map<task_ref, open_event> left = std::exchange(open_, {});
  held.unlock();
  for (const auto& [event, about] : left) with_.flow.complete(*event.block);
}

}  // namespace sidus::detail
