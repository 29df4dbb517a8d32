#include "exec/subtask_adoption.hpp"

#include <thread>

namespace sidus::detail {
namespace {

constexpr int adoption_attempts = 5;
constexpr microseconds time_between_adoptions{1000};

/// A task that forbids it would be among the blockers of a descendant that names the handle.
bool try_to_adopt(subtask_registry& scopes, subtask_scope& scope, data& target, bool is_read) {
  if (target.planned || (is_read && target.status.load() == 0)) return false;
  const std::unordered_map<node*, std::uint64_t> descendants = scopes.count_descendants(scope);
  if (descendants.empty()) return false;
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): any order gives the same answer.
  for (const auto& [waiting, edges] : descendants) {
    const bool names_it =
        std::ranges::any_of(waiting->accesses(), [&](node_access each) { return &each.target() == &target; });
    if (names_it && waiting->blockers.load() / one_unfinished != edges && waiting != &scope.parent)
      return false;
  }
  const auto is_descendant = [&](task_ref each) {
    return !is_done(each) && descendants.contains(each.block);
  };
  if (!is_descendant(target.writer) && !is_released(target.writer)) return false;
  const auto is_harmless = [&](task_ref each) { return is_descendant(each) || is_released(each); };
  if (scope.commutes && !is_descendant(target.writer) && !std::ranges::all_of(target.readers, is_harmless))
    return false;
  subtask_scope::own_data& order = scope.own[&target];
  order.is_writable = order.is_adopted = true;
  if (is_descendant(target.writer)) return true;
  // Only readers wait for the parent, so later ones have to be told.
  std::ranges::remove_copy_if(target.readers, std::back_inserter(order.readers), is_descendant);
  target.writer = scope.parent_ref;
  return true;
}

}  // namespace

bool adopt_handle(subtask_registry& scopes, subtask_scope& scope, data& target, std::span<const use> uses) {
  const auto known = scope.own.find(&target);
  const bool is_known = known != scope.own.end();
  if (scope.has_dependent_task || (is_known && (known->second.is_left || known->second.is_writable)))
    return false;
  const bool is_read = std::ranges::any_of(uses, [&](const use& each) {
    return each.target == &target && each.how != mode::write && each.how != mode::scratch;
  });
  bool is_adopted = false;
  // A descendant that another thread is submitting has more blockers for a moment.
  for (int attempt = 0; attempt != adoption_attempts && !is_adopted; ++attempt) {
    if (attempt != 0) std::this_thread::sleep_for(time_between_adoptions);
    while_locked(target, [&] { is_adopted = try_to_adopt(scopes, scope, target, is_read); });
  }
  return is_adopted;
}

}  // namespace sidus::detail
