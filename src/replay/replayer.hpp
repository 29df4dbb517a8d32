#pragma once

// Replays one recording, in the quickest of three ways that give the same result.
//
//   as submitted   Each step goes through the engine, or the cluster, as the program's own call would.
//   in runs        The same, but consecutive tasks of one device are a single node (device_run.hpp).
//   in lanes       Short CPU tasks, and their small messages, follow a fixed schedule (lane_runner.hpp).
//
// The first rounds go as submitted, and the replayer waits for each to see where its tasks run and how long
// they take. The other two ways make tasks wait for values that they do not need. So they, and those waits,
// are used only while all that is pending will end without the program's help.

#include <functional>
#include <memory>
#include <source_location>
#include <vector>

#include <sidus/recording.hpp>

#include "replay/device_run.hpp"
#include "replay/lane_runner.hpp"

namespace sidus::detail {

/// One thread at a time uses it.
class replayer {
 public:
  /// `layer` may be null.
  replayer(const replay_parts& parts, const step_list& steps, replay_layer* layer, graphs use_of_graphs);

  void replay(std::size_t rounds, std::source_location where);
  [[nodiscard]] std::size_t tasks_in_graphs() const;

 private:
  /// A run, or else a step that stays as it is.
  struct item {
    std::shared_ptr<device_run> run;
    recorded_step* step;
  };

  [[nodiscard]] bool may_merge() const;
  [[nodiscard]] bool has_peers() const { return layer_ != nullptr && layer_->has_peers(); }
  void submit_round(bool merges, std::source_location where);
  void submit(recorded_step& step, bool observed);
  void submit(device_run& run, std::source_location where);
  void wait_for(const task& submitted, std::source_location where);
  void observe_round(std::source_location where);

  [[nodiscard]] bool can_join_run(const recorded_step& step) const;
  void group_into_runs();
  /// Null if the round is unfit for lanes. With peers, it sets `most_lane_rounds_`.
  [[nodiscard]] std::shared_ptr<const lane_schedule> schedule_lanes();
  /// Follows a round that went as submitted. Returns how many of the rounds it has run.
  [[nodiscard]] std::size_t try_lanes(std::size_t rounds, bool merges, std::source_location where);

  const replay_parts& parts_;
  const step_list& steps_;
  replay_layer* const layer_;
  const graphs graphs_;
  const bool has_messages_;
  const std::function<task(const submission&)> to_runtime_;
  const std::function<task(const submission&)> to_layer_;
  const std::function<task(const submission&)> to_this_rank_;

  /// How many rounds it has observed, where their tasks ran in the last, and whether that has settled.
  unsigned observed_ = 0;
  std::vector<worker> places_;
  bool is_settled_ = false;
  /// Empty while no run is worth having.
  std::vector<item> items_;
  /// How many more nodes of runs it may wait for, so that they are captured before the program goes on.
  std::size_t warm_up_waits_ = 0;
  std::shared_ptr<const lane_schedule> lanes_;
  std::size_t most_lane_rounds_ = 0;
  /// With peers, all ranks clear it together.
  bool may_use_lanes_ = true;
};

}  // namespace sidus::detail
