#pragma once

// How a cluster's calls go into a recording, and come back out of it.

#include <functional>
#include <memory>
#include <span>

#include "cluster/cluster_state.hpp"
#include "cluster/lane_messages.hpp"
#include "replay/recording_state.hpp"

namespace sidus::detail {

class cluster_layer final : public replay_layer {
 public:
  explicit cluster_layer(std::shared_ptr<cluster_state> cluster) : cluster_(std::move(cluster)) {}

  [[nodiscard]] bool belongs_to(const message_port& port) const { return &cluster_->messages() == &port; }

  task submit(const submission& wanted, bool is_run) override;
  void require_valid(std::source_location where) const override;
  [[nodiscard]] bool has_peers() const override { return cluster_->messages().size() > 1; }
  [[nodiscard]] bool may_use_lanes() const override { return !cluster_->checks().is_on(); }
  [[nodiscard]] std::optional<lane_round> list_lane_steps(const step_list& steps) override;
  [[nodiscard]] std::size_t least_of_all(std::size_t mine, std::source_location where) override;
  void begin_lanes() override;
  void end_lanes() override;

 private:
  const std::shared_ptr<cluster_state> cluster_;
  std::shared_ptr<lane_messages> messages_;
  /// The distributed handles that the lanes use.
  std::vector<data*> in_lanes_;
};

/// The recording that this thread is making, or null. Throws `error` if that is not this cluster's.
[[nodiscard]] SIDUS_INTERNAL recording_state* open_recording(const message_port& port, const label& call);
/// Throws `error` if this thread is making any.
inline void require_not_recording(const message_port& port, const label& call) {
  require_not_recording(port.runtime().threads().mine(), call);
}

/// If this thread is making a recording, that keeps a call on distributed handles, and this returns true.
/// `action` makes that call again for one of them.
[[nodiscard]] bool is_recorded(const message_port& port, recorded_step::role role, const label& call,
                               std::span<const use> targets,
                               const std::function<void(std::span<const use>)>& action);
/// Comes before data changes its owner, which no recording may contain or outlast.
SIDUS_INTERNAL void before_move(const message_port& port, const label& call);

}  // namespace sidus::detail
