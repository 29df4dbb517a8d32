#pragma once

#include <atomic>
#include <cstdint>
#include <source_location>
#include <span>
#include <thread>
#include <vector>

#include "cluster/membership.hpp"
#include "cluster/message_port.hpp"

namespace sidus::detail {

/// Names and posts the messages that both ends derive from the program, and keeps a sum by which the ranks
/// can tell whether they have derived the same. The caller holds `submission_lock`.
class inferred_transfers {
 public:
  inferred_transfers(message_port& port, ownership_domain& home)
      : runtime_(port.runtime()), port_(port), home_(home) {}

  /// A message about a handle, with a peer of its home. `details` say what it carries. The caller launches
  /// it.
  [[nodiscard]] linked_node link(data& about, exchange with, transfer details, std::source_location where);
  void post(data& about, exchange with, transfer details, std::source_location where);
  /// An empty message that is no handle's.
  task post_edge(exchange with, std::span<const task> after, std::source_location where);
  /// An empty handle that only the engine knows.
  [[nodiscard]] data& make_token(const label& name);

  // The steps of `link`, for a caller that links the node itself.

  /// Gives a message about a handle its channel and its number.
  void address(transfer& details, data& about, exchange with);
  /// A hash that is the same at both ends of a message.
  [[nodiscard]] std::uint64_t fingerprint(const transfer& message) const;
  /// Lists the node for `acquire`, which at the lower thread levels waits for the handle's transfers.
  void remember(membership& shared, linked_node linked) const;
  void note_submitter();

  /// The fingerprints of the sends, less those of the receives. Over all ranks they add up to 0.
  [[nodiscard]] std::atomic<std::uint64_t>& imbalance() { return imbalance_; }
  /// Whether another thread of the application has changed the imbalance since `forget_submitters`.
  [[nodiscard]] bool has_other_submitters() const {
    return submitters_.size() > 1 ||
           (submitters_.size() == 1 && submitters_[0] != std::this_thread::get_id());
  }
  void forget_submitters() { submitters_.clear(); }

 private:
  [[nodiscard]] linked_node link_counted(transfer details, std::source_location where,
                                         std::span<const task> after = {});

  engine& runtime_;
  message_port& port_;
  ownership_domain& home_;
  std::atomic<std::uint64_t> imbalance_{0};
  /// At most two.
  std::vector<std::thread::id> submitters_;
  message_counts edges_;
};

}  // namespace sidus::detail
