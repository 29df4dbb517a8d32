#pragma once

// What is kept with a distributed handle. Its ranks are those of its home, the cluster that distributed it.
// Another cluster that uses it translates them by process, so the two share one record of who has a copy. All
// of it is under `submission_lock`.

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include <sidus/mpi/distributed.hpp>
#include <sidus/reduction.hpp>

#include "cluster/family.hpp"
#include "data/data.hpp"
#include "distribution/copy_cache.hpp"
#include "distribution/ownership.hpp"
#include "distribution/reduction_tree.hpp"
#include "transport/messages.hpp"

namespace sidus::detail {

/// Guards the state of distribution in every cluster of the process, and keeps its transfers in order.
[[nodiscard]] SIDUS_INTERNAL std::recursive_mutex& submission_lock();

/// The ranks of a cluster. Every rank has the same.
struct roster {
  struct member {
    std::uint64_t process;
    /// The kinds of processor that it has, so that all ranks refuse a task together.
    std::uint8_t processors;
    /// Whether the user has set its host's budget.
    bool has_strict_budget = false;
  };

  roster(std::uint64_t cluster_identity, std::vector<member> all)
      : identity(cluster_identity),
        members(std::move(all)),
        has_strict_budget(std::ranges::any_of(members, &member::has_strict_budget)) {
    for (int rank = 0; const member& each : members) ranks.emplace(each.process, rank++);
  }

  [[nodiscard]] std::uint64_t space(space_kind kind) const {
    return identity * 4 + static_cast<std::uint64_t>(kind);
  }
  /// The rank here of another cluster's, or -1.
  [[nodiscard]] int translate(const roster& other, int rank) const {
    if (&other == this) return rank;
    const auto found = ranks.find(other.members[static_cast<std::size_t>(rank)].process);
    return found != ranks.end() ? found->second : -1;
  }

  const std::uint64_t identity;
  const std::vector<member> members;
  const bool has_strict_budget;
  std::unordered_map<std::uint64_t, int> ranks;
};

/// A smaller copy takes little more memory than its handle, and is worth a node of the graph to free only
/// under a budget that the user has set.
inline constexpr std::size_t least_shed_bytes = 1024;

class family_mover;

/// What the handles of one home share. It outlives the cluster.
struct ownership_domain : std::enable_shared_from_this<ownership_domain> {
  // These take any distributed handle, whichever its home is.
  [[nodiscard]] bool is_home_of(const data& target) const;
  /// The owner's rank here: `every_rank` for a replicated handle, and -1 if the owner is not a member.
  [[nodiscard]] int owner_of(const data& target) const;
  /// The number that one of these ranks has in the handle's home, or -1.
  [[nodiscard]] int rank_at_home_of(const data& target, int rank) const;

  /// Null until the cluster is open.
  std::shared_ptr<const roster> ranks;
  /// While the cluster is open, it is told of each handle that is about to end.
  std::function<void(data&)> before_release{};
  /// Set once the cluster is open. It ends with the cluster.
  family_mover* families = nullptr;
  /// How often all copies have been flushed.
  std::uint64_t flushes = 0;
  /// The handles that take memory here for others' values, apart from those in families, and then those by
  /// their root.
  std::set<data*> occupied{};
  std::set<std::pair<const lineage*, data*>> occupied_views{};
  /// The tiles, and their children, that may have a copy that this rank holds or has given.
  std::set<data*> copied_tiles{};
  copy_cache copies{};
  /// The live handles that are named by a tag.
  std::unordered_map<std::int64_t, data*> tags{};
};

struct membership final : attachment {
  membership(std::shared_ptr<ownership_domain> where, space_kind named, std::int64_t number,
             ownership initial)
      : home(std::move(where)), kind(named), id(number), rules(std::move(initial)), flushes_(home->flushes) {}
  void before_release(data& target) noexcept override;

  [[nodiscard]] bool is_replicated() const { return rules.owner == mpi::every_rank; }
  /// Takes in any flush of everything.
  ownership& current() {
    if (std::exchange(flushes_, home->flushes) != home->flushes) rules.forget_copies();
    return rules;
  }

  [[nodiscard]] bool is_occupied() const { return occupies_; }
  /// Notes that the handle takes memory here for another's value, or does no longer. Returns whether it did
  /// before.
  bool set_occupied(data& target, bool now) {
    if (std::exchange(occupies_, now) == now) return now;
    if (!now) {
      home->copies.remove(cached);
    } else if (!target.borrowed) {
      home->copies.add(
          target, cached,
          target.object != nullptr ? std::max(target.bytes(), least_shed_bytes) : target.bytes());
    }
    const auto update = [now](auto& list, auto entry) {
      if (now) {
        list.insert(entry);
      } else {
        list.erase(entry);
      }
    };
    if (rules.family) {
      update(home->occupied_views, std::pair(&rules.family->root(), &target));
      rules.family->count(lineage::mark::copy, now ? 1 : -1);
    } else {
      update(home->occupied, &target);
    }
    return !now;
  }

  const std::shared_ptr<ownership_domain> home;
  /// With the kind, it names the handle on every rank.
  const space_kind kind;
  const std::int64_t id;
  ownership rules;
  message_counts counts;
  copy_cache::entry cached;
  /// While each read of the copy has a check: all that has used it. Otherwise the graph must be asked.
  copy_users users;
  /// Set if a read of the copy has had a check.
  std::shared_ptr<swap_evidence> evidence;
  /// Set while a handle that is named by a tag lives, for the transport to watch.
  std::shared_ptr<const void> tag_holder;
  /// This rank's transfers since the value was last written.
  std::vector<task_ref> transfers;
  /// On the owner: whether the handle is known to have a value.
  bool has_value = false;
  /// For a tile: its matrix's note that some tile has left its place.
  std::shared_ptr<bool> strayed;
  /// For a tile or a child of one: its row and column, and whether it is in `copied_tiles`.
  std::optional<std::array<std::size_t, 2>> tile;
  bool is_listed = false;
  /// For a handle that is partitioned, or is a child. Only the program's handle has the second.
  family_member* kin = nullptr;
  std::unique_ptr<family_member> own_kin;
  /// Made for whoever must know whether the handle has ended.
  std::shared_ptr<const void> lifetime;
  /// The open reduction.
  std::shared_ptr<const reduction_rule> reducing;
  contributors parts;

 private:
  std::uint64_t flushes_;
  bool occupies_ = false;
};

[[nodiscard]] inline membership& membership_of(const data& target) {
  return static_cast<membership&>(*target.extra);
}

/// It expires when the program ends the handle.
[[nodiscard]] inline std::weak_ptr<const void> lifetime_of(const data& target) {
  std::shared_ptr<const void>& token = membership_of(target).lifetime;
  if (!token) token = std::make_shared<char>();
  return token;
}

inline bool ownership_domain::is_home_of(const data& target) const {
  return membership_of(target).home.get() == this;
}

[[nodiscard]] inline bool is_worth_shedding(const data& target, bool has_strict_budget) {
  return target.object != nullptr ||
         target.shape.packed_bytes() >= (has_strict_budget ? 1 : least_shed_bytes);
}

/// Every rank gives the same answer, since an owner keeps a value for the readers that may have evicted it.
[[nodiscard]] inline bool is_worth_shedding(const data& target) {
  return is_worth_shedding(target, membership_of(target).home->ranks->has_strict_budget);
}

// Neither holds for a reduction or for scratch.
[[nodiscard]] inline bool reads(const use& access) { return node_access(nullptr, access.how).reads(); }
[[nodiscard]] inline bool writes(const use& access) {
  return access.how != mode::scratch && node_access(nullptr, access.how).writes();
}

}  // namespace sidus::detail
