#pragma once

#include <span>
#include <vector>

#include "data/data.hpp"

namespace sidus::detail {

/// The distinct handles of one task, each with the strongest mode that the task names it in.
class merged_uses {
 public:
  struct entry {
    data* target;
    mode how;
    /// Null unless the task reduces the handle.
    const reduction_rule* rule;
    /// What the node names in its place.
    node_access stand_in;
  };

  /// Leaves out scratch and loose uses. Throws `error` if a handle is reduced and also used in another way.
  void assign(std::span<const use> uses, const label& user);
  /// Throws `error` if the task writes a handle and uses another view of it. The caller has the planner's
  /// lock.
  void check_overlaps(const label& user) const;

  [[nodiscard]] entry& entry_for(const use& named);
  [[nodiscard]] auto begin() { return entries_.begin(); }
  [[nodiscard]] auto end() { return entries_.end(); }

 private:
  /// By address.
  std::vector<entry> entries_;
};

}  // namespace sidus::detail
