#pragma once

// Gives partitioned data other owners. family.hpp has the words.
//
// A root moves together with all its children. Its value travels as the pieces of its oldest view, so that a
// piece that has failed, or has no value, takes no other with it.
//
// A child that moves alone is a *stray*. Its value then has two places: its owner's handle, and its part of
// the keeper's buffer. It is *away* if its owner's was the last to be used. Before a use of the stray, the
// value goes to the owner, and before a use of anything else that overlaps it, to the keeper. Either way it
// travels only if something has been written since the two places were last the same. Both ranks see all
// those uses, so they agree without talking.

#include <atomic>
#include <set>
#include <span>
#include <vector>

#include "cluster/cluster_parts.hpp"

namespace sidus::detail {

class SIDUS_INTERNAL family_mover {
 public:
  explicit family_mover(const cluster_parts& parts) : parts_(parts) {}

  /// Comes before anything is done with the program's uses. Returns them with the current handles in place of
  /// names, which takes `room`. Unless the call only `hints`, the values of strays go where it needs them.
  [[nodiscard]] std::span<const use> resolve(std::span<const use> uses, const label& user,
                                             std::vector<use>& room, bool hints = false) {
    return any_has_moved.load(std::memory_order_relaxed) ? resolve_each(uses, user, room, hints) : uses;
  }

  /// In rising order, the numbers of the tiles that have been partitioned, in the array or matrix of `count`
  /// tiles that begins with this one. Any rank may own or reduce a child of theirs, so a call that uses all
  /// the tiles must not leave these to their owners.
  [[nodiscard]] std::vector<std::size_t> partitioned_tiles(const data& first, std::size_t count) const;
  /// The same by that tile's id.
  [[nodiscard]] std::vector<std::size_t> partitioned_tiles(std::int64_t begin, std::size_t count) const;

  // The caller holds `submission_lock` for the rest.

  /// Records a new partition, whose children have their owners.
  void add_view(data& parent, std::span<const cut> cuts, const partition_parts& made);
  /// For a handle that is partitioned, or is a child.
  void migrate(data& target, int owner, std::source_location where);
  /// Brings the strays that end with this handle back to the keeper.
  void before_release(data& target);
  /// Does this rank's part in sending a value to its new place, where it is absent if it is so here.
  void ship(data& target, int from, int to, std::source_location where);

 private:
  [[nodiscard]] std::span<const use> resolve_each(std::span<const use> uses, const label& user,
                                                  std::vector<use>& room, bool hints);
  /// Brings the value to the member's owner.
  void prepare(family_member& member, const reduction_rule* continued, std::source_location where);
  void set_away(family_member& stray, bool is_away, std::source_location where);
  void move_root(family_member& root, int owner, std::source_location where);
  /// Makes the children of all its views anew, in its buffer or not.
  void remake_views(family_member& parent, bool aliases, std::source_location where);
  /// Only notes the new owner, and frees the copies.
  void set_owner(family_member& member, int owner);

  /// In any cluster of the process, since one may use another's handles.
  static inline std::atomic<bool> any_has_moved{false};

  const cluster_parts parts_;
  /// The ids of the live tiles that have been partitioned.
  std::set<std::int64_t> partitioned_tiles_;
};

}  // namespace sidus::detail
