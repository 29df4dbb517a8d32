#pragma once

// The tree of a distributed handle's partitions. All of it is under `submission_lock`.
//
// The root's owner is the family's *keeper*. Only there do the children lie in the root's buffer; on any
// other rank each is a handle of its own. So when the root moves, the old and the new keeper make their
// children anew, and the handle that the program holds is from then on only a *name* for the current one.

#include <cstdint>
#include <memory>
#include <vector>

#include <sidus/partition.hpp>

namespace sidus::detail {

struct family_member;

/// One partition. Its children share it.
struct family_view {
  std::vector<cut> cuts;
  /// Null once the parent or the view has ended.
  family_member* parent = nullptr;
  std::vector<family_member*> children{};
  /// That of the current children.
  partition_state* state = nullptr;
  /// The current children, unless they are the program's.
  partition_parts remade{};
};

/// A handle that is partitioned, or is a child. The program's handle owns it.
struct family_member {
  /// Calls `visit` for this member and for all below it, parents first.
  template <class Visit>
  void for_each(const Visit& visit) {
    visit(*this);
    for (family_view* each : views) {
      for (family_member* child : each->children) child->for_each(visit);
    }
  }
  [[nodiscard]] family_member* parent() const { return view ? view->parent : nullptr; }
  [[nodiscard]] family_member& root() { return parent() != nullptr ? parent()->root() : *this; }
  /// The program's handle is ending, and with it its siblings.
  void end();

  data* name;
  data* current;
  /// Null for a root.
  std::shared_ptr<family_view> view{};
  /// Oldest first.
  std::vector<family_view*> views{};

  // family_mover.hpp explains these.
  /// For a root.
  bool may_have_strays = false;
  bool is_away = false;
  std::uint64_t synced_at = 0;
};

}  // namespace sidus::detail
