#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <variant>
#include <vector>

namespace sidus::detail {

/// The ranks that have a copy of one value, with a `Note` about each copy.
template <class Note = std::monostate>
class copy_directory {
 public:
  struct holder {
    int rank;
    [[no_unique_address]] Note note{};
  };

  /// Lists the rank unless it is listed. Returns its note, and whether that is new: the value must then
  /// travel.
  std::pair<Note&, bool> add(int rank) {
    auto place = std::ranges::lower_bound(holders_, rank, {}, &holder::rank);
    const bool is_new = place == holders_.end() || place->rank != rank;
    if (is_new) place = holders_.insert(place, {rank});
    return {place->note, is_new};
  }
  /// Null if the rank has no copy.
  [[nodiscard]] Note* find(int rank) {
    const auto place = std::ranges::lower_bound(holders_, rank, {}, &holder::rank);
    return place != holders_.end() && place->rank == rank ? &place->note : nullptr;
  }
  template <class Predicate>
  void keep_if(Predicate keeps) {
    std::erase_if(holders_, [&](const holder& each) { return !keeps(each.rank); });
  }
  void clear() { holders_.clear(); }
  /// In rising order of rank.
  [[nodiscard]] std::span<const holder> holders() const { return holders_; }

 private:
  std::vector<holder> holders_;
};

}  // namespace sidus::detail
