#include "plan/pending_accesses.hpp"

#include <algorithm>

#include "plan/handle_plan.hpp"

namespace sidus::detail {
namespace {

/// Whether `test` holds for an access to the handle, or to a child of an open view other than `spared`.
template <class Test>
bool any_access_down_from(data& target, bool writes, const partition_state* spared, const Test& test) {
  const std::vector<task_ref> earlier = current_group(target);
  // The writer comes last, and is all that a reader waits for. Commuters are listed as readers.
  const bool all = writes || (target.plan && target.plan->commuting);
  if (std::any_of(all ? earlier.begin() : earlier.end() - 1, earlier.end(), test)) return true;
  return target.plan && std::ranges::any_of(target.plan->open_views, [&](const partition_state* view) {
           return view != spared && std::ranges::any_of(view->children, [&](data* child) {
                    return any_access_down_from(*child, writes, nullptr, test);
                  });
         });
}

/// The same for the ancestors too, up to the first whose view is open already.
template <class Test>
bool any_access_in_family(data& target, bool writes, const Test& test) {
  if (any_access_down_from(target, writes, nullptr, test)) return true;
  const auto wanted = writes ? partition_state::standing::writing : partition_state::standing::reading;
  for (const partition_state* view = target.plan ? target.plan->member_of : nullptr;
       view != nullptr && view->state < wanted; view = view->parent->plan->member_of) {
    if (any_access_down_from(*view->parent, writes, view, test)) return true;
  }
  return false;
}

}  // namespace

std::vector<task_ref> pending_accesses(data& target, mode how) {
  std::vector<task_ref> found;
  // A contribution waits for nothing, and a commuter not for the others of its group.
  if (how == mode::reduce) return found;
  if (how == mode::commute && target.plan && target.plan->commuting) return {current_group(target).back()};
  any_access_in_family(target, how != mode::read, [&](task_ref each) {
    found.push_back(each);
    return false;
  });
  return found;
}

bool is_busy(data& target, bool writes) {
  return any_access_in_family(target, writes, [](task_ref each) { return !is_released(each); });
}

}  // namespace sidus::detail
