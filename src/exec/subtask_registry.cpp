#include "exec/subtask_registry.hpp"

#include <unordered_set>

#include "exec/memory_ledger.hpp"

namespace sidus::detail {

subtask_scope* subtask_registry::scope_of_running_body(bool for_child) {
  if (running_task::current() == nullptr) return nullptr;
  running_task& body = *running_task::current();
  node& parent = body.task;
  if (!body.is_body || parent.type->is_internal()) return nullptr;
  const bool is_call = body.call != nullptr;
  const std::span<node_access> accesses = is_call ? std::span<node_access>() : parent.accesses();
  if (accesses.empty() ? (!for_child && !body.subtasks) || !threads_.is_inside()
                       : data_of(accesses.front()).owner.get() != owner_)
    return nullptr;
  if (body.subtasks) return body.subtasks.get();
  body.subtasks = std::make_shared<subtask_scope>(parent, is_call);
  body.first_subtask = threads_.mine().recursion.end();
  for (const node_access access : accesses) {
    if (access.repeats() || access.reduces() || access.is_scratch()) continue;
    subtask_scope::own_data& order = body.subtasks->own[&data_of(access)];
    order.is_writable = order.is_writable || access.writes();
    order.is_inherited = access.is_loose();
    if (access.commutes()) body.subtasks->commutes = true;
    if (dynamic_cast<const aliased_part*>(data_of(access).extra.get()) != nullptr)
      body.subtasks->own_aliases.push_back(&data_of(access));
  }
  if (parent.nests && !is_call) {
    const std::lock_guard held(lock_);
    if (const auto outer = by_subtask_.find(&parent); outer != by_subtask_.end()) {
      if (outer->second->commutes) body.subtasks->commutes = true;
      body.subtasks->is_awaited = outer->second->may_wait || outer->second->is_awaited;
    }
  }
  return body.subtasks.get();
}

std::shared_ptr<admission_queue> subtask_registry::queue_of_running_body() {
  subtask_scope* const scope = scope_of_running_body();
  if (scope == nullptr) return nullptr;
  if (!scope->queue) scope->queue = std::make_shared<admission_queue>();
  return scope->queue;
}

void subtask_registry::add(subtask_scope& scope, node& linked) {
  linked.nests = true;
  linked.slow_path = true;
  if (scope.is_calls) {
    if (scope.children.size() == scope.children.capacity()) {
      std::erase_if(scope.children, is_done);
      scope.children.reserve(2 * scope.children.size());
    }
    scope.children.push_back(ref_to(linked));
  } else {
    scope.parent.nests = true;
  }
  scope.note_independent(ref_to(linked));
  const std::lock_guard held(lock_);
  if (!scope.is_calls) by_parent_.try_emplace(&scope.parent, scope.weak_from_this().lock());
  by_subtask_.emplace(&linked, scope.weak_from_this().lock());
  ++scope.pending;
}

void subtask_registry::note_may_wait(subtask_scope& scope) {
  if (scope.may_wait) return;
  const std::lock_guard held(lock_);
  scope.may_wait = true;
}

bool subtask_registry::are_inside(const subtask_scope& scope, std::span<const task_ref> tasks) {
  if (tasks.empty()) return true;
  const std::lock_guard held(lock_);
  return std::ranges::all_of(tasks, [&](task_ref each) {
    // A node is done before it leaves the table, so one that ends meanwhile is seen one way or the other.
    const auto member = by_subtask_.find(each.block);
    return (member != by_subtask_.end() && member->second.get() == &scope) || is_done(each);
  });
}

bool subtask_registry::depends_on_parent(subtask_scope& scope, std::span<const task_ref> earlier) {
  if (const std::uint64_t links = outside_links.load(); std::exchange(scope.checked_at, links) != links)
    scope.checked.clear();
  std::vector<task_ref> unknown;
  for (const task_ref each : earlier) {
    if (!is_released(each) && !scope.checked.contains(each)) unknown.push_back(each);
  }
  if (unknown.empty()) return false;
  const std::lock_guard held(lock_);
  std::erase_if(unknown, [&](task_ref each) {
    const auto member = by_subtask_.find(each.block);
    return member != by_subtask_.end() && member->second.get() == &scope;
  });
  if (scope.commutes) return !unknown.empty();
  const auto is_running = [&](task_ref each) {
    return each != scope.parent_ref && each.block->blockers.load() == 0 && !by_parent_.contains(each.block);
  };
  if (!std::ranges::all_of(unknown, is_running)) {
    // None of the nodes that this visits can finish, since the parent's body is running.
    const std::set<task_ref> sought(unknown.begin(), unknown.end());
    std::unordered_set<node*> seen{&scope.parent};
    for (std::vector<node*> left{&scope.parent}; !left.empty();) {
      node& waiting = *left.back();
      left.pop_back();
      if (sought.contains(ref_to(waiting))) return true;
      const auto reach = [&](node& later) {
        if (seen.insert(&later).second) left.push_back(&later);
      };
      current_edges(waiting).for_each([&](edge out) { reach(out.successor()); });
      if (const auto outer = by_subtask_.find(&waiting); outer != by_subtask_.end())
        reach(outer->second->parent);
    }
  }
  scope.independent.insert(unknown.begin(), unknown.end());
  scope.checked.insert(unknown.begin(), unknown.end());
  return false;
}

std::unordered_map<node*, std::uint64_t> subtask_registry::count_descendants(const subtask_scope& scope) {
  const std::lock_guard held(lock_);
  std::unordered_map<node*, std::uint64_t> found{{&scope.parent, 0}};
  for (std::vector<node*> left{&scope.parent}; !left.empty();) {
    node& waiting = *left.back();
    left.pop_back();
    if (by_subtask_.contains(&waiting)) return {};
    current_edges(waiting).for_each([&](edge out) {
      const auto [at, is_new] = found.try_emplace(&out.successor(), out.runs_ahead() ? 1 : 0);  // Its token.
      ++at->second;
      if (is_new) left.push_back(at->first);
    });
  }
  return found;
}

subtask_registry::scope_ptr subtask_registry::scope_of_parent(node& task) {
  const std::lock_guard held(lock_);
  const auto found = by_parent_.find(&task);
  return found != by_parent_.end() ? found->second : nullptr;
}

void subtask_registry::note_failure(node& task, const failure_ptr& why) {
  std::vector<failure_ptr> dropped;
  const std::lock_guard held(lock_);
  if (const auto found = by_parent_.find(&task); found != by_parent_.end()) found->second->failure = why;
  const auto outer = by_subtask_.find(&task);
  if (outer == by_subtask_.end() || why->is_cancellation()) return;
  std::vector<failure_ptr>& failures = outer->second->subtask_failures;
  if (!failures.empty() && failures.back() == why) return;
  if (failures.size() == failures.capacity()) {
    // Their causes are the program's objects, so they end after the lock is dropped.
    const auto heard =
        std::ranges::partition(failures, [](const failure_ptr& each) { return !each->reported; });
    std::ranges::move(heard, std::back_inserter(dropped));
    failures.erase(heard.begin(), heard.end());
    failures.reserve(2 * failures.size());
  }
  failures.push_back(why);
}

failure_ptr subtask_registry::unheard_failure(subtask_scope& scope) {
  const std::lock_guard held(lock_);
  const auto found =
      std::ranges::find_if(scope.subtask_failures, [](const failure_ptr& each) { return !each->reported; });
  return found != scope.subtask_failures.end() ? *found : nullptr;
}

void subtask_registry::hand_to_grandparent(subtask_scope& scope) {
  const std::lock_guard held(lock_);
  scope.has_launched = true;
  node& parent = scope.parent;
  const auto outer = by_subtask_.find(&parent);
  // A body that is still running may yet wait for the parent, or have another child follow it.
  if (outer == by_subtask_.end() || !outer->second->has_launched || scope.failure ||
      parent.type->callback != nullptr)
    return;
  // On any other handle, tasks that are submitted later follow the parent alone.
  const bool inherits_all = std::ranges::all_of(scope.own, [](const auto& each) {
    const subtask_scope::own_data& order = each.second;
    return order.is_inherited || (order.writer.block == nullptr && order.readers.empty());
  });
  bool is_followed = false;
  current_edges(parent).for_each([&](edge /*out*/) { is_followed = true; });
  if (!inherits_all || is_followed) return;
  const scope_ptr& heir = outer->second;
  for (const linked_node each : scope.unlaunched) by_subtask_.at(&each.self) = heir;
  heir->pending += scope.unlaunched.size();
  scope.pending -= scope.unlaunched.size();
}

bool subtask_registry::note_launched(subtask_scope& scope) {
  const std::lock_guard held(lock_);
  return --scope.pending == 0;
}

void subtask_registry::forget_parent(node& task) {
  const std::lock_guard held(lock_);
  by_parent_.erase(&task);
}

node* subtask_registry::finish(node& task) {
  const std::lock_guard held(lock_);
  const auto member = by_subtask_.extract(&task);
  return member && --member.mapped()->pending == 0 ? &member.mapped()->parent : nullptr;
}

}  // namespace sidus::detail
