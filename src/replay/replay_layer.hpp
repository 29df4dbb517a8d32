#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <source_location>
#include <vector>

#include "replay/recorded_step.hpp"

namespace sidus::detail {

/// A message between two ranks that run the same recording in lanes. Only its lane calls it.
class lane_message {
 public:
  virtual ~lane_message() = default;

  /// Whether `carry` can do its work without waiting. It is asked until it says so.
  [[nodiscard]] virtual bool is_ready() = 0;
  /// Sends the host buffer, or fills it.
  virtual void carry(const binding& buffer) = 0;
  /// The message's handle has failed, or so has `carry`.
  virtual void fail(const failure& why) = 0;

  /// A send reads, and a receive writes.
  use access;
};

/// A task or a message.
struct lane_step {
  recorded_step* task = nullptr;
  lane_message* message = nullptr;

  [[nodiscard]] std::span<const use> uses() const {
    return task != nullptr ? std::span<const use>(task->uses) : std::span(&message->access, 1);
  }
};

/// The hook through which a recording reaches the cluster that it was made with. One thread at a time calls
/// it.
class replay_layer {
 public:
  virtual ~replay_layer() = default;

  /// `is_run` says that the task stands for several local ones, which no other rank submits.
  virtual task submit(const submission& wanted, bool is_run) = 0;
  /// Throws `error` if the recording no longer fits the cluster.
  virtual void require_valid(std::source_location where) const = 0;
  /// Whether there are other ranks. The rest is called only if so.
  [[nodiscard]] virtual bool has_peers() const = 0;

  /// The same on every rank.
  [[nodiscard]] virtual bool may_use_lanes() const = 0;

  struct lane_round {
    /// In an order that all ranks can follow together.
    std::vector<lane_step> steps;
    /// How many rounds may run before the ranks meet again.
    std::size_t most_rounds;
  };
  /// This rank's part of a round, or nothing if some value cannot travel that way. The messages last until
  /// the next call.
  [[nodiscard]] virtual std::optional<lane_round> list_lane_steps(const step_list& steps) = 0;
  /// Collective: the least of the ranks' numbers.
  [[nodiscard]] virtual std::size_t least_of_all(std::size_t mine, std::source_location where) = 0;
  /// Both are collective, and bracket a stretch of rounds in lanes.
  virtual void begin_lanes() = 0;
  virtual void end_lanes() = 0;
};

}  // namespace sidus::detail
