#pragma once

// The copies of other ranks' values that this rank could evict, least recently used first. It follows the
// order of submission, not that of execution. A plain state machine, under `submission_lock`.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <utility>
#include <vector>

namespace sidus::detail {

class data;

class copy_cache {
 public:
  struct entry;
  using order = std::list<std::pair<data*, entry*>>;

  /// What is kept with each handle.
  struct entry {
    std::optional<order::iterator> position;
    std::size_t bytes = 0;
    /// Its size, if this rank owns it.
    std::size_t owned_bytes = 0;
    /// The last submission that named it, and the host accesses that are about to.
    std::uint64_t named_by = 0;
    int pins = 0;
  };

  void add(data& copy, entry& place, std::size_t bytes) {
    place.position = order_.insert(order_.end(), {&copy, &place});
    bytes_ += place.bytes = bytes;
  }
  void remove(entry& place) {
    if (!place.position) return;
    order_.erase(*std::exchange(place.position, std::nullopt));
    bytes_ -= place.bytes;
  }
  void clear() {
    while (!order_.empty()) remove(*order_.front().second);
  }
  void evict_last(const entry& place) { move_before(order_.end(), place); }
  void evict_first(const entry& place) { move_before(order_.begin(), place); }
  /// The least recently used copies that add up to `bytes`, or all if they do not, among those that are not
  /// pinned and for which `may_evict` holds.
  template <class Predicate>
  [[nodiscard]] std::vector<data*> choose_victims(std::size_t bytes, Predicate may_evict) const {
    std::vector<data*> chosen;
    std::size_t found = 0;
    for (auto at = order_.begin(); found < bytes && at != order_.end(); ++at) {
      if (at->second->pins != 0 || !may_evict(*at->first)) continue;
      chosen.push_back(at->first);
      found += at->second->bytes;
    }
    return chosen;
  }

  void set_owned(entry& place, std::size_t bytes) {
    owned_bytes_ += bytes - std::exchange(place.owned_bytes, bytes);  // It may wrap.
  }
  /// Even where the budget has room, copies take no more than the program has shown a use for: a share that
  /// goes with the rank's own data, and as much again as it has had to fetch twice.
  [[nodiscard]] std::size_t surplus(std::size_t more_bytes) const {
    const std::size_t allowed = std::max(least_allowed, 2 * owned_bytes_) + refetched_bytes_;
    return std::max(bytes_ + more_bytes, allowed) - allowed;
  }
  void note_refetch(std::size_t bytes) { refetched_bytes_ += bytes; }

 private:
  static constexpr std::size_t least_allowed = std::size_t{64} << 20;

  void move_before(order::iterator next, const entry& place) {
    if (place.position) order_.splice(next, order_, *place.position);
  }

  order order_;
  std::size_t bytes_ = 0;
  std::size_t owned_bytes_ = 0;
  std::size_t refetched_bytes_ = 0;
};

}  // namespace sidus::detail
