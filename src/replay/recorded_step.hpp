#pragma once

#include <atomic>
#include <cstdint>
#include <forward_list>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <sidus/reduction.hpp>
#include <sidus/task.hpp>
#include <sidus/workers.hpp>

#include "graph/failure.hpp"

namespace sidus::detail {

class replay_layer;

/// One call that a recording has kept: a task, or an action such as a discard or a message.
///
/// A closure that is small and has no destructor is copied for each call of its body. Any other is *shared*
/// by all rounds, whose nodes point to it, and which therefore call it one after another.
class SIDUS_INTERNAL recorded_step : public std::enable_shared_from_this<recorded_step> {
 public:
  enum class role : std::uint8_t {
    task,
    /// Drops the value of its one handle.
    discard,
    /// A send or a receive of the program's own, whose other end may be anywhere in the peer's program.
    message,
    /// Changes no result, so that lanes may leave it out.
    hint,
    other,
  };

  /// Moves the closure. `through` is null for the runtime's own calls.
  recorded_step(const submission& wanted, replay_layer* through);
  recorded_step(role kind, const label& name, std::span<const use> touched, std::function<void()> act,
                replay_layer* through);
  ~recorded_step();
  recorded_step(const recorded_step&) = delete;
  recorded_step& operator=(const recorded_step&) = delete;

  [[nodiscard]] label name() const { return {name_, where_}; }
  [[nodiscard]] const task_type& type() const { return *type_; }
  [[nodiscard]] void* closure() const { return closure_; }
  [[nodiscard]] bool shares_closure() const { return shares_closure_; }
  /// Whether something other than its own node may call its bodies, and nothing but its data orders it.
  [[nodiscard]] bool can_be_merged() const;

  /// The task, with its edges to this round's earlier ones left out. Moving from it changes nothing only if
  /// the closure is not shared.
  [[nodiscard]] submission as_submitted() const;
  /// Submits one round's task through `submit`. If it is `observed`, its body notes where it has run, and for
  /// how long.
  void submit_through(const std::function<task(const submission&)>& submit, bool observed);
  /// Calls a body as the engine would. Any thread may, once its turn has come.
  void call(processor kind, void* queue, const binding* const* bindings) const;
  /// The same, but it returns whether the body has submitted anything.
  [[nodiscard]] bool call_and_watch(processor kind, void* queue, const binding* const* bindings) const;
  /// The callback, which the next round's task does not wait for.
  void call_back(const std::exception_ptr& failure) const;

  const role what;
  replay_layer* const layer;
  std::vector<use> uses;
  const std::function<void()> action;
  /// Its edges: to steps of its round, and to tasks from before the recording.
  std::vector<const recorded_step*> after_steps;
  std::vector<task> after_tasks;
  bool is_followed = false;
  /// Whether it is this rank's alone, and names no value that travels for it.
  bool is_local = true;
  /// Equal among the steps that may share a batch.
  std::uint64_t batch_class = 0;
  /// The latest round's task.
  task last;

  // What the observed rounds have found. Relaxed: the replayer reads them after a wait for the task.
  static constexpr worker nowhere{processor::cpu, -1};
  /// For the CPUs, worker 0.
  std::atomic<worker> ran_on{nowhere};
  std::atomic<float> least_ns{std::numeric_limits<float>::infinity()};
  /// Its body has submitted tasks, whose place in the order depends on its own node.
  std::atomic<bool> submits{false};
  /// Cleared once what its device body enqueues has proved unfit for a graph.
  std::atomic<bool> is_capturable{true};

 private:
  /// Whether each round's task waits for the one before, by a handle that both write.
  [[nodiscard]] bool follows_itself() const;

  const std::string name_;
  const std::source_location where_;
  const task_type* const type_ = nullptr;
  void* closure_ = nullptr;
  bool shares_closure_ = false;
  int priority_ = 0;
  worker_choice workers_;
  std::optional<rank_choice> executor_;
  /// What the uses' details point to.
  std::vector<std::shared_ptr<const reduction_rule>> rules_;
  std::forward_list<scratch_shape> shapes_;
  mutable std::recursive_mutex callback_lock_;
};

using step_list = std::vector<std::shared_ptr<recorded_step>>;

/// Whether nodes of this type are plain enough for another type to stand in for them.
[[nodiscard]] inline bool can_be_proxied(const task_type& type) {
  return type.kind == node_kind::task && !type.gated && type.origin != node_origin::c_program;
}

}  // namespace sidus::detail
