#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cluster/inferred_transfers.hpp"

namespace sidus::detail {

/// While it lives, copies of these handles are not evicted. Its owner holds `submission_lock`.
class copies_in_use {
 public:
  explicit copies_in_use(std::span<const use> uses);
  ~copies_in_use();
  copies_in_use(const copies_in_use&) = delete;
  copies_in_use& operator=(const copies_in_use&) = delete;

 private:
  bool is_outermost_;
};

/// The checks that the copies which a task reads are current. They start once the task is behind them.
class copy_checks {
 public:
  explicit copy_checks(engine& runtime) : runtime_(runtime) {}
  ~copy_checks() {
    if (!linked_.empty()) launch({});
  }
  copy_checks(const copy_checks&) = delete;
  copy_checks& operator=(const copy_checks&) = delete;

  void add(linked_node check);
  [[nodiscard]] const std::vector<task>& edges() const { return edges_; }
  void launch(const task& reader);

 private:
  engine& runtime_;
  std::vector<linked_node> linked_;
  std::vector<task> edges_;
};

/// When a copy becomes the owner's value, all later uses must wait for its check.
enum class copy_use : std::uint8_t { read, takeover };

/// Carries out what `ownership` decides: it brings values to their readers, takes written ones back to their
/// owners, and frees copies that are stale or in the way. reuse_ledger.hpp has the protocol for reading a
/// copy again. The caller holds `submission_lock`.
class copy_manager {
 public:
  copy_manager(message_port& port, ownership_domain& home, inferred_transfers& transfers)
      : runtime_(port.runtime()), port_(port), home_(home), transfers_(transfers) {}

  /// Does this rank's part in a read by `reader`, which may be `every_rank`.
  void bring(data& target, int reader, const label& user, int priority = 0, copy_checks* checks = nullptr);
  /// Does this rank's part in a read by a rank that has had the value already.
  void reuse_copy(data& target, exchange with, const label& user, int priority, copy_use purpose,
                  copy_checks* checks);
  /// Comes after a write by `writer` has been submitted.
  void note_write(data& target, int writer, const label& user, int priority = 0);
  /// On the owner, fails a handle that is read before it has a value.
  void require_value(data& target, const label& user);
  /// Comes with a write to a handle that has `evidence`.
  void look_for_swap(data& written);
  /// The ranks are about to wait for everything, which no swap spans.
  void note_wait() { ++waits_; }

  /// Frees this rank's copy, if it has one.
  void shed(data& target);
  /// Tries to free so many bytes, and returns whether it has found any.
  bool evict_copies(ownership_domain& home, std::size_t bytes, bool only_idle);

 private:
  void make_room_for_copy(data& target);

  engine& runtime_;
  message_port& port_;
  ownership_domain& home_;
  inferred_transfers& transfers_;
  std::uint64_t waits_ = 0;
};

}  // namespace sidus::detail
