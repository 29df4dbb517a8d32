#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include <sidus/recording.hpp>

#include "exec/submission_capture.hpp"
#include "replay/replay_layer.hpp"

namespace sidus::detail {

class recording_registry;
class replayer;

/// What a `recording` points to. While it is being made, only the recording thread uses it, and it takes that
/// thread's calls in place of the engine. What adds a step throws `error` if that cannot be recorded.
class SIDUS_INTERNAL recording_state final : public submission_capture {
 public:
  /// `owner` is the engine that has the registry. `through` is null for a runtime's own recording.
  recording_state(std::shared_ptr<const void> owner, recording_registry& registry,
                  std::unique_ptr<replay_layer> through, graphs use_of_graphs);
  ~recording_state();
  recording_state(const recording_state&) = delete;
  recording_state& operator=(const recording_state&) = delete;

  /// Null unless the thread is recording.
  [[nodiscard]] static recording_state* of(const thread_state& me) {
    return static_cast<recording_state*>(capture_of(me));
  }
  /// Keeps what the function submits on this thread.
  void record(const std::function<void()>& submit_round, std::source_location where);

  task take(const submission& wanted) override;
  /// For a task that the layer has checked. `recorded_step` says what is local.
  task add_task(const submission& wanted, bool is_local, replay_layer* through);
  task add_action(recorded_step::role what, const label& name, std::span<const use> touched,
                  std::function<void()> action, bool is_local = true, replay_layer* through = nullptr);
  /// Has something that the round has made end with the recording.
  void end_later(std::function<void()> ending) { endings_.push_back(std::move(ending)); }
  /// Counts a handle among those that it names.
  void keep(const data& target);
  [[nodiscard]] bool names(const data& target) const { return named_.contains(&target); }

  [[nodiscard]] replay_layer* layer() const { return layer_.get(); }
  [[nodiscard]] const recording_registry& registry() const { return registry_; }
  /// Any thread may, one at a time.
  void replay(std::size_t rounds, std::source_location where);
  [[nodiscard]] std::size_t tasks_in_graphs();

  // For the registry.
  /// Later replays are refused for this reason.
  void invalidate(const std::string& reason);
  /// Drops all that belongs to the devices.
  void stop();

 private:
  task add(std::shared_ptr<recorded_step> step);
  void require_valid(std::source_location where);
  [[nodiscard]] std::uint64_t batch_class_of(const recorded_step& step);

  const std::shared_ptr<const void> owner_;
  recording_registry& registry_;
  const std::unique_ptr<replay_layer> layer_;
  const graphs graphs_;
  step_list steps_;
  /// By the number in the `task` that each has returned.
  std::unordered_map<std::uint64_t, recorded_step*> numbered_;
  std::unordered_set<const data*> named_;
  std::map<std::pair<const task_type*, std::string>, std::uint64_t> batch_classes_;
  std::vector<std::function<void()>> endings_;

  std::mutex validity_lock_;
  std::optional<std::string> why_invalid_;
  std::mutex replay_lock_;
  std::unique_ptr<replayer> replayer_;
};

}  // namespace sidus::detail
