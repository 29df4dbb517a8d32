#pragma once

// Who owns a value and who has a copy. Every rank applies these rules to the same submissions, and so the two
// ends of each transfer agree on it without talking. Plain state machines, free of MPI and threads.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <sidus/reduction.hpp>

#include "data/data.hpp"
#include "lineage.hpp"

namespace sidus::detail {

/// This rank's part in a transfer.
struct exchange {
  int peer;
  bool sending;
  bool operator==(const exchange&) const = default;
};

class ownership {
 public:
  ownership(std::uint64_t cluster_serial, std::int64_t handle_id, int owning_rank, int this_rank)
      : cluster(cluster_serial), id(handle_id), owner(owning_rank), me_(this_rank) {}

  /// `reader` is about to read the value.
  [[nodiscard]] std::optional<exchange> before_read(int reader) {
    if (family && std::exchange(copied_at_, family->changed_at()) != family->changed_at()) forget_copies();
    if (reader == owner || (me_ != owner && me_ != reader) || std::ranges::count(copies_, reader) != 0) {
      return std::nullopt;
    }
    copies_.push_back(reader);
    return me_ == owner ? exchange{reader, true} : exchange{owner, false};
  }

  /// `writer` has replaced the value, which outdates every other copy. Its family has heard already.
  [[nodiscard]] std::optional<exchange> after_write(int writer) {
    forget_copies();
    if (family) copied_at_ = family->changed_at();
    if (writer == owner || (me_ != owner && me_ != writer)) return std::nullopt;
    copies_.push_back(writer);
    return me_ == owner ? exchange{writer, false} : exchange{owner, true};
  }

  const std::uint64_t cluster;
  /// The same on every rank.
  const std::int64_t id;
  const int owner;
  /// This rank's transfers of the current value.
  std::vector<task_ref> transfers;
  /// On the owner: whether the handle is known to have a value.
  bool has_value = false;
  std::shared_ptr<lineage> family;
  /// The open reduction, and in rising order the other ranks that hold a part of it.
  std::shared_ptr<const reduction_rule> reducing;
  std::vector<int> contributors;

 private:
  void forget_copies() {
    copies_.clear();
    transfers.clear();
  }

  const int me_;
  /// The other ranks that have the current value. The owner knows them all, and each knows itself.
  std::vector<int> copies_;
  std::uint64_t copied_at_ = 0;
};

class cluster_state;

/// What a cluster keeps with a distributed handle.
struct membership final : attachment {
  membership(std::weak_ptr<cluster_state> member_of, ownership rules)
      : cluster(std::move(member_of)), shared(std::move(rules)) {}
  void before_release(data& target) noexcept override;

  std::weak_ptr<cluster_state> cluster;
  ownership shared;
};

[[nodiscard]] inline ownership& ownership_of(const data& target) {
  return static_cast<membership&>(*target.extra).shared;
}

// Neither holds for a reduction or for scratch.
[[nodiscard]] inline bool reads(const use& access) { return node_access(nullptr, access.how).reads(); }
[[nodiscard]] inline bool writes(const use& access) {
  return access.how != mode::scratch && node_access(nullptr, access.how).writes();
}

/// The owner of the data that the task writes. If there are several or none, the rank that owns the most
/// bytes, where data that is both read and written counts twice; then the lowest. Reductions count only in a
/// task that has nothing else.
[[nodiscard]] int executing_rank(std::span<const use> uses);

/// This rank's steps, in order, in the binomial tree that sums the contributors' parts at the owner.
[[nodiscard]] std::vector<exchange> reduction_steps(int owner, std::span<const int> contributors, int me);

}  // namespace sidus::detail
