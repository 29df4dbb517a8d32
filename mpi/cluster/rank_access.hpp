#pragma once

#include <source_location>
#include <span>

#include "cluster/cluster_parts.hpp"

namespace sidus::detail {

/// Host accesses on one rank, the *holder*. To the others, such an access is a task that runs there and keeps
/// no copy. It takes `submission_lock`.
class rank_access {
 public:
  explicit rank_access(const cluster_parts& parts) : parts_(parts) {}

  /// Returns null on every rank but the holder.
  [[nodiscard]] access_guard acquire(std::span<const use> wanted, const rank_choice& place,
                                     std::source_location where);

  /// A rank, or `every_rank` if all the data is replicated. Throws `error` unless the access can be there.
  [[nodiscard]] int holder_of(std::span<const use> wanted, const rank_choice& place, const label& user) const;
  /// Waits for the transfers of an access, without the lock. At the lower thread levels, nothing else would
  /// move them.
  void await(std::span<const task_ref> transfers, std::source_location where);

 private:
  /// Comes when the access is in the holder's graph. Sends what it writes to the owners, and ends the copies.
  void finish(std::span<const use> wanted, int holder, const label& user);

  const cluster_parts parts_;
};

}  // namespace sidus::detail
