#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "replay/replay_parts.hpp"

namespace sidus::detail {

class recording_state;

/// The recordings of one runtime, and the handles that they name. Thread-safe.
class SIDUS_INTERNAL recording_registry {
 public:
  explicit recording_registry(const replay_parts& parts) : parts_(parts) {}

  [[nodiscard]] const replay_parts& parts() const { return parts_; }

  void add(recording_state& fresh);
  void watch(const data& target, recording_state& user);
  void remove(recording_state& ending, const std::unordered_set<const data*>& watched);

  /// The program is ending a handle, which `end` does. The recordings that name it can no longer be replayed.
  /// But one that this thread is making keeps it instead, unless it borrows memory.
  void end_handle(data& target, void (*end)(data&) noexcept) noexcept;
  /// The same for a partition.
  void end_view(partition_state& view, void (*end)(partition_state&) noexcept) noexcept;
  /// For a handle that ends in another way.
  void note_end(const data& target) noexcept;
  /// Distributed data may get other owners. What a rank has recorded with a cluster, and what it has left to
  /// the others, depends on the owners.
  void note_move();
  /// No task is left, and the devices are about to go.
  void stop();

  /// It changes whenever a cluster's recording starts, gains a step, ends or is replayed. A layer that
  /// remembers what has been written cannot trust that across a change.
  [[nodiscard]] std::uint64_t epoch() const { return epoch_.load(std::memory_order_relaxed); }
  void next_epoch() { epoch_.fetch_add(1, std::memory_order_relaxed); }

 private:
  /// Null unless this thread is making one.
  [[nodiscard]] recording_state* open_recording() const;

  const replay_parts parts_;
  std::atomic<std::uint64_t> epoch_{0};
  /// Whether there are any recordings, so that a handle's end needs no lock.
  std::atomic<bool> has_any_{false};
  std::mutex lock_;
  std::unordered_set<recording_state*> all_;
  std::unordered_multimap<const data*, recording_state*> users_;
};

}  // namespace sidus::detail
