#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "cluster/copy_manager.hpp"

namespace sidus::detail {

/// Reductions across ranks. Each rank sums its own contributions in its copy of the handle. To *settle* a
/// reduction is to send those sums up a tree to the owner. The caller holds `submission_lock`.
class distributed_reductions {
 public:
  distributed_reductions(message_port& port, inferred_transfers& transfers, copy_manager& copies)
      : runtime_(port.runtime()), port_(port), transfers_(transfers), copies_(copies) {}

  /// Opens a reduction in which every rank has a part, whichever tasks it sees.
  void open(use total, const label& user);
  /// The contributor may be `every_rank`.
  void contribute(const use& access, int contributor, const label& user);
  /// Settles the open reductions that overlap a handle, but for its own if that has the rule `continued`.
  void settle(data& target, const reduction_rule* continued = nullptr);
  /// Settles the reductions that end with the handle.
  void settle_within(data& target);
  /// With `only_of_everyone`, it leaves open those in which some rank has no part.
  void settle_all(bool only_of_everyone);
  /// Settles the reductions of the handles that have so many ids, from `first` on.
  void settle_numbered(std::int64_t first, std::int64_t count);

 private:
  void settle_one(data& target);
  [[nodiscard]] std::vector<data*> open_reductions_near(lineage& family) const;

  engine& runtime_;
  message_port& port_;
  inferred_transfers& transfers_;
  copy_manager& copies_;
  /// The handles with an open reduction, in the order of their names.
  std::map<std::pair<space_kind, std::int64_t>, data*> reducing_;
};

}  // namespace sidus::detail
