#pragma once

// Who owns a value and who has a copy. Every rank applies these rules to the same submissions, and so the two
// ends of each transfer agree on it without talking. Plain state machines, free of MPI and threads.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "data/data.hpp"

namespace sidus::detail {

/// This rank's part in a transfer.
struct exchange {
  int peer;
  bool sending;
  bool operator==(const exchange&) const = default;
};

class ownership final : public attachment {
 public:
  ownership(std::uint64_t cluster_serial, std::int64_t handle_id, int owning_rank, int this_rank)
      : cluster(cluster_serial), id(handle_id), owner(owning_rank), me_(this_rank) {}

  /// `reader` is about to read the value.
  [[nodiscard]] std::optional<exchange> before_read(int reader) {
    if (reader == owner || (me_ != owner && me_ != reader) || std::ranges::count(copies_, reader) != 0) {
      return std::nullopt;
    }
    copies_.push_back(reader);
    return me_ == owner ? exchange{reader, true} : exchange{owner, false};
  }

  /// `writer` has replaced the value, which outdates every other copy.
  [[nodiscard]] std::optional<exchange> after_write(int writer) {
    copies_.clear();
    transfers.clear();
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

 private:
  const int me_;
  /// The other ranks that have the current value. The owner knows them all, and each knows itself.
  std::vector<int> copies_;
};

[[nodiscard]] inline ownership& ownership_of(const data& target) {
  return static_cast<ownership&>(*target.extra);
}

[[nodiscard]] inline bool reads(const use& access) { return access.how != mode::write; }
[[nodiscard]] inline bool writes(const use& access) { return access.how != mode::read; }

/// The owner of the data that the task writes. If there are several or none, the rank that owns the most
/// bytes, where data that is both read and written counts twice; then the lowest.
[[nodiscard]] int executing_rank(std::span<const use> uses);

}  // namespace sidus::detail
