#pragma once

// What the planner remembers of one handle, under its lock.

#include <memory>
#include <vector>

#include <sidus/reduction.hpp>

#include "plan/partition_state.hpp"

namespace sidus::detail {

/// Views in no order. Each keeps its index in the member `Index`, so that removing it needs no search.
template <std::size_t partition_state::*Index>
class view_set {
 public:
  void insert(partition_state& view) {
    view.*Index = views_.size();
    views_.push_back(&view);
  }
  void erase(partition_state& view) {
    views_.back()->*Index = view.*Index;
    views_[view.*Index] = views_.back();
    views_.pop_back();
  }

  [[nodiscard]] bool empty() const { return views_.empty(); }
  [[nodiscard]] std::size_t size() const { return views_.size(); }
  [[nodiscard]] partition_state& operator[](std::size_t index) const { return *views_[index]; }
  [[nodiscard]] partition_state& back() const { return *views_.back(); }
  [[nodiscard]] auto begin() const { return views_.begin(); }
  [[nodiscard]] auto end() const { return views_.end(); }

 private:
  std::vector<partition_state*> views_;
};

/// Consecutive contributions to one handle, as far as the planner knows them.
class open_reduction {
 public:
  virtual ~open_reduction() = default;

  [[nodiscard]] virtual const reduction_rule& rule() const = 0;
  /// What the next contribution names in place of the handle.
  [[nodiscard]] virtual node_access next_contribution() = 0;
};

struct handle_plan {
  partition_state* member_of = nullptr;
  /// It was a child, and its view is retired.
  bool orphaned = false;
  bool commuting = false;
  std::unique_ptr<open_reduction> reducing;
  view_set<&partition_state::index_in_views> views;
  /// Those that are not closed: one that is open for writing, or any number that are open for reading.
  view_set<&partition_state::index_in_open_views> open_views;
  /// If the handle lacks a value only in part, the disjoint parts that do. The rest is on the host, or has
  /// failed.
  std::vector<box> holes;
};

/// Makes one if the handle has none.
[[nodiscard]] inline handle_plan& plan_of(data& target) {
  if (!target.plan) target.plan = std::make_shared<handle_plan>();
  return *target.plan;
}

}  // namespace sidus::detail
