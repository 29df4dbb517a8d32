#include "replay/device_run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "base/diagnostics.hpp"
#include "base/small_vector.hpp"

namespace sidus::detail {
namespace {

bool needs_value(const use& each) { return node_access(nullptr, each.how).reads(); }

}  // namespace

/// The closure of one round's node.
struct device_run::round {
  /// The engine would skip the whole node for one failed input. So the node stops reading such a handle, and
  /// leaves it to its body to skip the tasks concerned.
  void prepare(node& blocked) {
    self = &blocked;
    node::device_notes notes = blocked.notes();
    notes.streams.fill(1);
    blocked.set_notes(notes);
    const std::span<node_access> accesses = blocked.accesses();
    const auto written = std::ranges::find_if(accesses, &node_access::writes);
    for (std::size_t slot = 0; written != accesses.end() && slot != accesses.size(); ++slot) {
      node_access& access = accesses[slot];
      if (!access.reads() || (data_of(access).status.load() & data::failed) == 0) continue;
      failed.resize(accesses.size());
      failed[slot] = coherence::failure_of(data_of(access));
      access = access.writes() ? node_access(&access.target(), mode::write)
                               : node_access(&written->target(), mode{});
    }
  }

  struct gate final : node_gate {
    constexpr gate() : node_gate(true) {}
    bool admit(node& self) const override {
      round& now = operation_of<round>(self);
      now.prepare(self);
      now.run->parts_.graph.threads.mine().count_ready(self);
      return true;
    }
    bool admit_ahead(node& self, memory_id /*device*/) const override { return admit(self); }
    bool may_be_followed(node& /*self*/) const override { return true; }
  };

  static constexpr operation_type describe() {
    operation_type made = describe_closure<round>();
    set_device_bodies(made, [](void* closure, void* queue, const binding* const* bindings) {
      round& now = *static_cast<round*>(closure);
      now.run->issue(now, *static_cast<stream*>(queue), bindings);
    });
    made.gated = true;
    made.gate = &only_gate;
    return made;
  }
  static const gate only_gate;
  static const operation_type type;

  std::shared_ptr<device_run> run;
  node* self = nullptr;
  /// Empty, or for each access why its value has failed.
  std::vector<failure_ptr> failed{};
};

constinit const device_run::round::gate device_run::round::only_gate{};
constinit const operation_type device_run::round::type = describe();

device_run::device_run(const replay_parts& parts, step_list steps, worker place, bool may_capture)
    : parts_(parts),
      steps_(std::move(steps)),
      place_(place),
      state_(may_capture ? state::warming_up : state::uncaptured) {
  std::unordered_map<data*, std::size_t> slots;
  std::vector<bool> is_empty;
  for (const std::shared_ptr<recorded_step>& step : steps_) {
    member& mine = members_.emplace_back();
    const std::size_t known = uses_.size();
    for (const use& each : step->uses) {
      const auto [entry, is_new] = slots.try_emplace(each.target, uses_.size());
      if (is_new) {
        uses_.push_back({each.target, mode{}});
        is_empty.push_back(false);
      }
      const std::size_t slot = entry->second;
      auto how = static_cast<unsigned>(uses_[slot].how);
      if (slot >= known && each.how != mode::write) how |= static_cast<unsigned>(mode::read);
      if (each.how != mode::read) how |= static_cast<unsigned>(mode::write);
      uses_[slot].how = static_cast<mode>(how);
      if (is_new && each.how == mode::reduce) totals_.push_back(each.target);
      if (each.how == mode::reduce && is_empty[slot]) mine.starts.push_back(mine.slots.size());
      is_empty[slot] = step->what == recorded_step::role::discard;
      mine.slots.push_back(slot);
    }
    if (step->what != recorded_step::role::task) continue;
    const int priority = step->as_submitted().priority;
    priority_ = tasks_ == 0 ? priority : std::max(priority_, priority);
    if (tasks_++ == 0) name_ = step->name().text;
  }
  name_ += fmt::format(" and {} more", tasks_ - 1);
}

task device_run::submit_through(const std::function<task(const submission&)>& submit) {
  round now{shared_from_this()};
  const worker_choice there{.pinned = true, .kind = place_.kind, .index = place_.index};
  return submit({label(name_, steps_.front()->name().where), &round::type, &now, uses_, priority_, there});
}

void device_run::issue(round& now, stream& line, const binding* const* bindings) {
  bool has_moved = buffers_.empty();
  buffers_.resize(uses_.size());
  for (std::size_t slot = 0; slot != uses_.size(); ++slot)
    has_moved =
        std::exchange(buffers_[slot], bindings[slot]->address) != bindings[slot]->address || has_moved;
  if (has_moved && !uses_.empty()) {
    graph_.reset();
    calls_with_buffers_ = 0;
  }

  const bool is_usual = now.failed.empty() && !parts_.graph.flow.cancellations().is_on();
  const state so_far = state_.load();
  // Under memory pressure buffers keep moving, and each capture would be wasted.
  const unsigned calls_before_capture = so_far == state::warming_up ? 1 : 4;
  if (is_usual && !graph_ && calls_with_buffers_ >= calls_before_capture &&
      (so_far == state::warming_up || so_far == state::captured))
    try_to_capture(line, bindings);

  std::size_t failures = 0;
  if (is_usual && graph_) {
    graph_->launch();
  } else {
    failures = call_each(now, line, bindings);
    calls_with_buffers_ += failures == 0 ? 1 : 0;
  }
  task_tally& counts = parts_.graph.threads.mine().tasks;
  counts.submitted.add(tasks_);
  counts.finished.add(tasks_);
  counts.on_devices.add(tasks_);
  counts.failed.add(failures);
}

std::size_t device_run::call_each(round& now, stream& line, const binding* const* bindings) {
  const graph_parts& graph = parts_.graph;
  std::vector<failure_ptr>& failed = now.failed;
  failed.resize(uses_.size());
  std::size_t failures = 0;
  for (std::size_t index = 0; index != steps_.size(); ++index) {
    const recorded_step& step = *steps_[index];
    const std::vector<std::size_t>& slots = members_[index].slots;
    failure_ptr why;
    if (step.what == recorded_step::role::task) {
      for (std::size_t at = 0; at != slots.size(); ++at)
        keep_gravest(why, needs_value(step.uses[at]) ? failed[slots[at]] : nullptr);
      if (!why && !step.type().is_internal() && graph.flow.cancellations().is_on())
        why = graph.flow.cancellations().of_all();
      try {
        start_reductions(index, line, bindings);
        if (!why) call(index, line, bindings);
      } catch (const device_fault&) {
        throw;
      } catch (...) {
        why = graph.failures.add_for(step.name(), std::current_exception());
      }
    }
    for (std::size_t at = 0; at != slots.size(); ++at) {
      const mode how = step.uses[at].how;
      if (how == mode::reduce) {
        keep_gravest(failed[slots[at]], why);
      } else if (how != mode::read) {
        failed[slots[at]] = why;
      }
    }
    if (!why) continue;
    ++failures;
    graph.failures.blame(ref_to(*now.self), why);
  }
  for (std::size_t slot = 0; slot != uses_.size(); ++slot) {
    if (failed[slot] && uses_[slot].how != mode::read)
      coherence::mark_failed(*uses_[slot].target, failed[slot]);
  }
  return failures;
}

void device_run::start_reductions(std::size_t step, stream& line, const binding* const* bindings) const {
  for (const std::size_t at : members_[step].starts) {
    const use& total = steps_[step]->uses[at];
    static_cast<const reduction_rule*>(total.details)
        ->start(&line, *total.target, *bindings[members_[step].slots[at]]);
  }
}

void device_run::call(std::size_t step, stream& line, const binding* const* bindings) const {
  const recorded_step& called = *steps_[step];
  small_vector<const binding*, 16> own(called.uses.size());
  std::ranges::transform(members_[step].slots, own.data(), [&](std::size_t slot) { return bindings[slot]; });
  if (called.call_and_watch(place_.kind, called.type().is_internal() ? &line : line.body_queue(),
                            own.data())) {
    throw error("a recorded device body may submit tasks only if it does so from the first round on");
  }
}

std::unique_ptr<captured_work> device_run::capture(std::size_t first, std::size_t last, stream& line,
                                                   const binding* const* bindings) const {
  return line.capture([&]() noexcept {
    try {
      for (std::size_t step = first; step != last; ++step) {
        if (steps_[step]->what != recorded_step::role::task) continue;
        start_reductions(step, line, bindings);
        call(step, line, bindings);
      }
    } catch (...) {
      return false;  // If it is no fault of the capture, the ordinary call that follows reports it.
    }
    return true;
  });
}

void device_run::try_to_capture(stream& line, const binding* const* bindings) {
  graph_ = capture(0, steps_.size(), line, bindings);
  state found = graph_ ? state::captured : state::uncaptured;
  for (std::size_t step = 0; !graph_ && step != steps_.size(); ++step) {
    if (capture(step, step + 1, line, bindings)) continue;
    steps_[step]->is_capturable = false;
    found = state::spoiled;
  }
  state_ = found;
}

}  // namespace sidus::detail
