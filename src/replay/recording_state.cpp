#include "replay/recording_state.hpp"

#include <fmt/core.h>

#include <sidus/detail/batch_call.hpp>

#include "base/diagnostics.hpp"
#include "replay/recording_registry.hpp"
#include "replay/replayer.hpp"

namespace sidus::detail {
namespace {

/// Unique in the process.
std::uint64_t next_number() {
  static constinit std::atomic<std::uint64_t> last{0};
  return ++last;
}

}  // namespace

recording_state::recording_state(std::shared_ptr<const void> owner, recording_registry& registry,
                                 std::unique_ptr<replay_layer> through, graphs use_of_graphs)
    : owner_(std::move(owner)), registry_(registry), layer_(std::move(through)), graphs_(use_of_graphs) {
  registry_.add(*this);
}

recording_state::~recording_state() {
  registry_.remove(*this, named_);
  for (const std::function<void()>& ending : endings_) ending();
}

void recording_state::record(const std::function<void()>& submit_round, std::source_location where) {
  const replay_parts& parts = registry_.parts();
  thread_state& me = parts.graph.threads.mine();
  require_not_recording(me, label("record()", where));
  if (!parts.waits.may_wait() || this_thread.inside_runtime)
    misuse(where, "a body or a callback may not record");
  if (layer_) registry_.next_epoch();
  me.capture = this;
  const auto end = [&] {
    me.capture = nullptr;
    if (layer_) registry_.next_epoch();
  };
  try {
    submit_round();
  } catch (...) {
    end();
    throw;
  }
  end();
  numbered_.clear();
  batch_classes_.clear();
  require_valid(where);
  replayer_ = std::make_unique<replayer>(parts, steps_, layer_.get(), graphs_);
}

task recording_state::take(const submission& wanted) {
  const graph_parts& graph = registry_.parts().graph;
  for (const use& each : wanted.uses) {
    if (each.how != mode::scratch || each.target != nullptr) graph.handles.check(each.target, wanted.name);
  }
  return add_task(wanted, true, nullptr);
}

task recording_state::add_task(const submission& wanted, bool is_local, replay_layer* through) {
  const task_type& type = *wanted.type;
  const auto refuse = [&](std::string_view what) {
    refuse_in_recording({fmt::format("{} \"{}\"", what, wanted.name.text), wanted.name.where});
  };
  if (type.has_future) refuse("the future of");
  if (type.origin == node_origin::c_program) refuse("the C task");
  if (type.destroy != nullptr && !can_be_proxied(type)) refuse("the operation");

  std::vector<recorded_step*> after_steps;
  std::vector<task> after_tasks;
  for (const task& earlier : std::span(wanted.after, wanted.after_count)) {
    const auto found = door::runtime_of(earlier) == recorded_task_serial
                           ? numbered_.find(ref_of(earlier).generation)
                           : numbered_.end();
    if (found == numbered_.end()) require_not_recorded(earlier, wanted.name);
    if (found != numbered_.end() && found->second->what != recorded_step::role::task)
      refuse("an edge from a message to");
    found != numbered_.end() ? after_steps.push_back(found->second) : after_tasks.push_back(earlier);
  }
  auto step = std::make_shared<recorded_step>(wanted, through);
  for (recorded_step* earlier : after_steps) earlier->is_followed = true;
  step->after_steps.assign(after_steps.begin(), after_steps.end());
  step->after_tasks = std::move(after_tasks);
  step->is_local = is_local;
  step->batch_class = batch_class_of(*step);
  if (wanted.executor != nullptr && wanted.executor->owned != nullptr) keep(*wanted.executor->owned);
  return add(std::move(step));
}

std::uint64_t recording_state::batch_class_of(const recorded_step& step) {
  std::string captures;
  for (const batch_type* each : step.type().batches) {
    if (each == nullptr || each->capture_bytes == 0) continue;
    const std::size_t start = captures.size();
    captures.resize(start + each->capture_bytes);
    each->copy_captures(step.closure(), &captures[start]);
  }
  std::uint64_t& number = batch_classes_[{&step.type(), captures}];
  return number != 0 ? number : number = next_number();
}

task recording_state::add_action(recorded_step::role what, const label& name, std::span<const use> touched,
                                 std::function<void()> action, bool is_local, replay_layer* through) {
  auto step = std::make_shared<recorded_step>(what, name, touched, std::move(action), through);
  step->is_local = is_local;
  return add(std::move(step));
}

void recording_state::keep(const data& target) {
  if (named_.insert(&target).second) registry_.watch(target, *this);
}

task recording_state::add(std::shared_ptr<recorded_step> step) {
  for (const use& each : step->uses) {
    if (each.target == nullptr) continue;
    keep(*each.target);
    keep(*each.target->root);  // A child is of no use without it.
  }
  if (layer_) registry_.next_epoch();
  const std::uint64_t number = next_number();
  numbered_[number] = steps_.emplace_back(std::move(step)).get();
  return door::make<task>(recorded_task_serial, nullptr, number);
}

void recording_state::require_valid(std::source_location where) {
  const std::lock_guard held(validity_lock_);
  if (why_invalid_) misuse(where, "the recording cannot be replayed, as " + *why_invalid_);
}

void recording_state::invalidate(const std::string& reason) {
  const std::lock_guard held(validity_lock_);
  if (!why_invalid_) why_invalid_ = reason;
}

void recording_state::replay(std::size_t rounds, std::source_location where) {
  const replay_parts& parts = registry_.parts();
  require_not_recording(parts.graph.threads.mine(), label("replay()", where));
  if (!parts.waits.may_wait()) misuse(where, "a body or a callback may not replay");
  const std::lock_guard held(replay_lock_);
  require_valid(where);
  if (layer_) layer_->require_valid(where);
  if (layer_) registry_.next_epoch();
  replayer_->replay(rounds, where);
}

std::size_t recording_state::tasks_in_graphs() {
  const std::lock_guard held(replay_lock_);
  return replayer_ ? replayer_->tasks_in_graphs() : 0;
}

void recording_state::stop() {
  invalidate("its runtime has ended");
  const std::lock_guard held(replay_lock_);
  replayer_.reset();
}

}  // namespace sidus::detail
