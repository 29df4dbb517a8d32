#pragma once

#include <utility>
#include <vector>

#include "transport/messages.hpp"

namespace sidus::detail {

/// The transfers that have ended in a poll. Their nodes complete after it, outside `mpi_lock`, since that
/// runs callbacks.
class completions {
 public:
  completions(engine& runtime, transfer_inbox& inbox) : runtime_(runtime), inbox_(inbox) {}

  void add(transfer& over, failure_ptr why = nullptr);
  /// A message of the send has left, or it had none to send. The last one ends it.
  void release(transfer& send);

  [[nodiscard]] std::span<const std::pair<transfer*, failure_ptr>> listed() const { return ended_; }
  void complete_all();

 private:
  /// Takes the place of completing a check that has found a stale copy.
  void renew_copy(transfer& check);

  engine& runtime_;
  transfer_inbox& inbox_;
  std::vector<std::pair<transfer*, failure_ptr>> ended_;
};

[[nodiscard]] task task_of(engine& runtime, task_ref node);

}  // namespace sidus::detail
