#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <source_location>
#include <span>
#include <string>

#include "cluster/cluster_parts.hpp"
#include "cluster/family_mover.hpp"

namespace sidus::detail {

/// Gives handles their names and owners, and does what the program asks of them outside tasks: partitions,
/// prefetches, flushes, migrations, scatters and gathers. Its functions take `submission_lock`.
class data_distributor {
 public:
  data_distributor(const cluster_parts& parts, family_mover& families) : parts_(parts), families_(families) {}

  /// The first of `count` new ids for distributed handles.
  [[nodiscard]] std::int64_t reserve_ids(std::int64_t count);
  void give_owner(data& target, std::int64_t id, int owner, space_kind kind = space_kind::counted);
  void give_tag(data& target, std::int64_t tag, int owner, std::source_location where);
  /// Until this holds there is no copy to evict. It takes no lock.
  [[nodiscard]] bool has_distributed_data() const { return has_distributed_data_.load(); }

  [[nodiscard]] partition_parts partition(data* parent, std::span<const cut> cuts,
                                          std::source_location where);
  void discard(std::span<const use> targets, std::source_location where);
  /// To a rank, or to all.
  void prefetch(std::span<const use> targets, std::optional<int> to, std::source_location where);
  void wont_use(std::span<const use> targets, std::source_location where);
  void flush(std::span<const use> targets, std::source_location where);
  void flush_all(std::source_location where);
  void migrate(std::span<const use> targets, int owner, std::source_location where);
  /// Scatters into a handle that is written, or gathers from one that is read. `local` is the root's; if that
  /// has a `problem` instead, it still does its part, and a scatter fails.
  void exchange_with_root(use spread, data* local, int root, const label& user, const std::string& problem);
  /// Runs checks that only a root can make. If they throw, that is logged as a failure, whose text this
  /// returns.
  [[nodiscard]] std::string failure_of_root(const std::function<void()>& checks) const;

 private:
  const cluster_parts parts_;
  family_mover& families_;
  std::atomic<bool> has_distributed_data_{false};
  std::int64_t next_id_ = 0;
};

}  // namespace sidus::detail
