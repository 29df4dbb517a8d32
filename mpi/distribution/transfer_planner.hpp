#pragma once

// Decides which transfers the reads and writes of one value need, and keeps the directory of its copies.
// Every rank applies these rules to the same submissions, so the two ends of a transfer agree on it without
// talking. A plain state machine, free of MPI and threads, which both interfaces use.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "distribution/exchange.hpp"

namespace sidus::detail {

/// The directory has a `Note` about each copy. The owner lists all the copies, and a reader only its own.
template <class Note = std::monostate>
class transfer_planner {
 public:
  struct holder {
    int rank;
    [[no_unique_address]] Note note{};
  };
  /// One rank's part in a read.
  struct read_plan {
    exchange with;
    /// If it does not, the reader's copy serves.
    bool travels;
    /// Null if the reader keeps no copy. It lasts until the directory changes.
    Note* copy;
  };

  /// `reader` is about to read the value. Unless it `keeps_copy`, the value travels for every read. Empty if
  /// rank `me` has no part.
  [[nodiscard]] std::optional<read_plan> plan_read(int owner, int reader, int me, bool keeps_copy = true) {
    const std::optional<exchange> part = part_in_read(owner, reader, me);
    if (!part) return std::nullopt;
    if (!keeps_copy) return read_plan{*part, true, nullptr};
    const auto [copy, is_new] = add_copy(reader);
    return read_plan{*part, is_new, &copy};
  }

  /// `writer` has replaced the value, which outdates every other copy. Returns the part that rank `me` has in
  /// taking it back to the owner.
  [[nodiscard]] std::optional<exchange> plan_write(int owner, int writer, int me) {
    forget_copies();
    const std::optional<exchange> part = part_in_write(owner, writer, me);
    if (part) add_copy(writer);
    return part;
  }

  /// Lists the rank unless it is listed. Returns its note, and whether that is new.
  std::pair<Note&, bool> add_copy(int rank) {
    auto place = std::ranges::lower_bound(holders_, rank, {}, &holder::rank);
    const bool is_new = place == holders_.end() || place->rank != rank;
    if (is_new) place = holders_.insert(place, {rank});
    return {place->note, is_new};
  }
  /// Null if the rank has no copy.
  [[nodiscard]] Note* find_copy(int rank) {
    const auto place = std::ranges::lower_bound(holders_, rank, {}, &holder::rank);
    return place != holders_.end() && place->rank == rank ? &place->note : nullptr;
  }
  /// In rising order of rank.
  [[nodiscard]] std::span<const holder> holders() const { return holders_; }
  template <class Predicate>
  void keep_copies_if(Predicate keeps) {
    if (std::erase_if(holders_, [&](const holder& each) { return !keeps(each.rank); }) != 0) next_version();
  }
  void forget_copies() {
    holders_.clear();
    next_version();
  }

  /// Sends that are planned with the same version carry one value to different ranks, so they may share a
  /// broadcast tree. It is never 0.
  [[nodiscard]] std::uint64_t version() const { return version_; }
  /// The value may have changed in a way that leaves the copies in use.
  void next_version() { ++version_; }

 private:
  std::vector<holder> holders_;
  std::uint64_t version_ = 1;
};

}  // namespace sidus::detail
