#include "exec/subtasks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/diagnostics.hpp"
#include "exec/alias_operations.hpp"
#include "exec/calls.hpp"
#include "exec/program_waits.hpp"
#include "exec/subtask_adoption.hpp"
#include "exec/task_submitter.hpp"
#include "sched/worker_stack.hpp"

namespace sidus::detail {
namespace {

using own_data = subtask_scope::own_data;

bool stands_for(const data& alias, const data& part) {
  const auto& known = static_cast<const aliased_part&>(*alias.extra);
  return known.root == part.root && known.offset == part.offset &&
         std::equal(part.shape.extents(), part.shape.extents() + part.shape.rank(), alias.shape.extents());
}

unsigned read_and_write_bits(mode how) {
  return static_cast<unsigned>(how == mode::reduce ? mode::read_write : how) &
         static_cast<unsigned>(mode::read_write);
}

/// The handle that this one is a part of, or null. A piece of another body's view may have outlived it.
data* parent_of_piece(const data& part) {
  const partition_state* view = part.root != &part && part.plan ? part.plan->member_of : nullptr;
  if (view == nullptr || (view->body != 0 && view->body != running_task::current()->serial())) return nullptr;
  return view->parent;
}

data& outermost_whole(data& part) {
  data* at = &part;
  while (data* whole = parent_of_piece(*at)) at = whole;
  return *at;
}

/// A task that may wait for any other takes the handles that it names from their maker's children.
void note_shared_handle(const use& named) {
  if (named.how == mode::scratch) return;
  std::atomic<std::uint64_t>& maker = outermost_whole(*named.target).made_by;
  if (maker.load(std::memory_order_relaxed) != 0) maker.store(0, std::memory_order_relaxed);
}

/// The same for an ordinary task. A copy between the body's own handles waits for no other.
void note_ordinary_task(const submission& wanted) {
  const auto is_own = [](const use& each) {
    return subtasks::has_made(*running_task::current(), *each.target);
  };
  if (wanted.type->is_internal() && wanted.after_count == 0 &&
      std::ranges::all_of(wanted.uses,
                          [&](const use& each) { return each.how == mode::scratch || is_own(each); }))
    return;
  std::ranges::for_each(wanted.uses, note_shared_handle);
}

/// Calls and loops run in no order, so a task that one submits could not be placed among the subtasks.
void refuse_origins_data(const outcome& call, const submission& wanted) {
  for (const use& each : wanted.uses) {
    for (data* at = each.how != mode::scratch ? each.target : nullptr; at != nullptr;
         at = parent_of_piece(*at)) {
      const auto is_it = [&](node_access access) {
        const data& own = data_of(access);
        return &own == at ||
               (dynamic_cast<const aliased_part*>(own.extra.get()) != nullptr && stands_for(own, *at));
      };
      if (std::ranges::none_of(call.origin->accesses(), is_it)) continue;
      misuse(
          wanted.name.where,
          fmt::format("\"{}\" uses \"{}\", which is data of the body of \"{}\", but is submitted from that "
                      "body's call or loop \"{}\", which has no order; submit it from the body itself",
                      wanted.name.text, each.target->name, call.origin->name(), call.name));
    }
  }
}

}  // namespace

/// Links one node into a scope.
class subtasks::linker final : public link_rule {
 public:
  linker(subtasks& all, subtask_scope& scope)
      : all_(all), scopes_(all.scopes_), parts_(all.parts_), scope_(scope) {}

  std::optional<task> submit(const submission& wanted, std::uint8_t processors) {
    classify(wanted.uses);
    check_overlaps(wanted);
    std::vector<task_ref> after = all_.submitter_.edges_of(wanted);
    const bool is_outward = find_outward_use() != nullptr || !scopes_.are_inside(scope_, after);
    const bool is_subtask = !nested_.empty() || !upgraded_.empty();
    // No task may take a place behind the end of a handle.
    const auto is_parents = [&](const use* each) { return find_in_parents_data(*each, 0).has_value(); };
    if (running_task::current()->names_views && std::ranges::any_of(outside_, is_parents))
      refuse_outward(wanted.name);
    if (wanted.type->has_future || (is_subtask && scope_.is_awaited)) {
      if (is_outward) refuse_outward(wanted.name);
      if (!is_subtask) return all_.launch_as_child(all_.submitter_.link(wanted, processors));
    }
    if (is_outward && is_subtask) {
      scope_.outward_subtask = wanted.name.text;
      for (const use* each : outside_) note_shared_handle(*each);
    }
    if (!is_subtask) {
      is_independent_ = !any_unknown(after) && std::ranges::none_of(outside_, [&](const use* each) {
        return any_unknown(predecessors_of(*each));
      });
      return std::nullopt;
    }
    std::erase(after, scope_.parent_ref);
    std::unique_lock linking(scopes_.outside_lock, std::defer_lock);
    // What a child follows cannot wait for its parent.
    const bool may_form_cycle = !wanted.type->has_future && (!outside_.empty() || !after.empty());
    if (may_form_cycle) linking.lock();
    if (may_form_cycle && scopes_.depends_on_parent(scope_, after)) {
      leave_order(wanted, "is to run after a task that may wait for that body");
      return std::nullopt;
    }
    while (const use* obstacle = may_form_cycle ? find_obstacle() : nullptr) {
      if (!adopt_handle(scopes_, scope_, *obstacle->target, wanted.uses)) {
        leave_order(wanted, uses_too(*obstacle->target));
        return std::nullopt;
      }
      classify(wanted.uses);
    }

    std::vector<use> uses(wanted.uses.begin(), wanted.uses.end());
    close_other_views();
    for (const auto& [target, how] : upgraded_) close_aliases(*target);
    for (const nested_use& each : nested_) {
      own_data& order = scope_.own.at(each.whole);
      use& named = uses[each.index];
      if (each.view == no_view) {
        named = {each.whole, loosened(direct_.at(each.whole))};
        continue;
      }
      named.target = &alias_for(each, *named.target, named.how != mode::read);
      // The alias of a failed value has no memory to write to.
      if (named.how == mode::write) named.how = mode::read_write;
      if (named.how != mode::read) after.insert(after.end(), order.readers.begin(), order.readers.end());
    }
    for (const auto& [target, how] : direct_) follow(*target, how, after);
    for (const auto& [target, how] : upgraded_) follow(*target, how, after);
    // The order of a handle that the scope has left does not show the subtasks from before.
    for (const use* each : outside_) {
      const std::optional<nested_use> own = find_in_parents_data(*each, 0);
      if (!own || !scope_.own.at(own->whole).is_left) continue;
      close_aliases(*own->whole);
      follow(*own->whole, each->how, after);
    }

    submission changed = wanted;
    changed.uses = uses;
    changed.after_count = 0;
    if (may_form_cycle) name_ = &wanted.name;
    const task_ref self = link(changed, processors, std::move(after));
    if (linking.owns_lock()) {
      // The parent's own subtasks make nothing wait for it.
      ++scopes_.outside_links;
      ++scope_.checked_at;
    }
    for (const auto& [target, how] : direct_) note(*target, how, self);
    for (const auto& [target, how] : upgraded_) scope_.own.at(target).is_left = true;
    return parts_.flow.task_of(self);
  }

  [[nodiscard]] bool is_own_data(data& target) const {
    return find_whole({&target, mode::read}, 0).has_value();
  }

  /// After `submit` has returned nothing: whether the task will not wait for the parent's end.
  [[nodiscard]] bool is_independent() const { return is_independent_; }

  void close_aliases(data& whole) {
    own_data& order = scope_.own.at(&whole);
    for (const auto& [part, open] : std::exchange(order.aliases, {})) {
      const mode how = open.is_written ? mode::read_write : mode::read;
      note(whole, how,
           link_operation(close_alias_operation{&parts_}, whole, how, {open.handle, mode::read_write}));
    }
  }

  /// Links what gives the body its data back. It leaves any failure of that data in `why`.
  [[nodiscard]] task_ref link_return(failure_ptr& why, std::source_location where) {
    std::vector<use> uses;
    std::vector<task_ref> after;
    for (auto& [whole, order] : scope_.own) {
      close_aliases(*whole);
      if (order.writer.block == nullptr && order.readers.empty()) continue;
      uses.push_back({whole, loosened(order.is_writable ? mode::read_write : mode::read)});
      follow(*whole, mode::read_write, after);
      note(*whole, mode::read_write, {});
    }
    return_data_operation operation{&parts_, &why};
    return link({label("regroup", where), &type_of_operation<return_data_operation>, &operation, uses, 0}, 0,
                std::move(after));
  }

 private:
  struct nested_use {
    std::size_t index;
    data* whole;
    /// `no_view` if the use names the handle itself, and needs no alias.
    std::uint64_t view;
    /// Where the part lies in the handle.
    std::size_t offset;
  };

  /// Finds the parent's handle that a use names, or names a part of.
  [[nodiscard]] std::optional<nested_use> find_in_parents_data(const use& named, std::size_t index) const {
    for (data* at = named.how != mode::scratch ? named.target : nullptr; at != nullptr;) {
      const auto alias =
          std::ranges::find_if(scope_.own_aliases, [&](data* each) { return stands_for(*each, *at); });
      if (data* whole = alias != scope_.own_aliases.end() ? *alias : at; scope_.own.contains(whole)) {
        if (at != named.target)
          return nested_use{index, whole, named.target->plan->member_of->serial,
                            named.target->offset - at->offset};
        return nested_use{index, whole, named.how == mode::reduce ? whole_view : no_view, 0};
      }
      at = parent_of_piece(*at);
    }
    return std::nullopt;
  }

  /// The same, if the scope still orders that handle.
  [[nodiscard]] std::optional<nested_use> find_whole(const use& named, std::size_t index) const {
    const std::optional<nested_use> own = find_in_parents_data(named, index);
    if (own && scope_.own.at(own->whole).is_left) return std::nullopt;
    return own;
  }

  void classify(std::span<const use> uses) {
    nested_.clear();
    direct_.clear();
    upgraded_.clear();
    outside_.clear();
    std::vector<std::optional<nested_use>> found(uses.size());
    for (std::size_t index = 0; index != uses.size(); ++index) {
      const std::optional<nested_use>& own = found[index] = find_whole(uses[index], index);
      if (own && ((uses[index].how != mode::read && !scope_.own.at(own->whole).is_writable) ||
                  (own->view != no_view && own->whole->interface->manages_devices)))
        upgraded_[own->whole] = mode::read_write;
    }
    for (std::size_t index = 0; index != uses.size(); ++index) {
      const std::optional<nested_use>& own = found[index];
      if (!own || upgraded_.contains(own->whole)) {
        if (uses[index].how != mode::scratch) outside_.push_back(&uses[index]);
        continue;
      }
      nested_.push_back(*own);
      if (own->view != no_view) continue;
      mode& merged = direct_[own->whole];
      merged = static_cast<mode>(read_and_write_bits(merged) | read_and_write_bits(uses[index].how));
    }
  }

  /// The first use on which the task may have to wait for one outside the scope, or null.
  [[nodiscard]] const use* find_outward_use() const {
    for (const use* each : outside_) {
      if (find_in_parents_data(*each, 0) || !has_made(*running_task::current(), *each->target)) return each;
    }
    return nullptr;
  }

  [[noreturn]] void refuse_outward(const label& name) const {
    const outcome* const call = running_task::current()->call;
    const std::string_view parent = call != nullptr ? std::string_view(call->name) : scope_.parent.name();
    const use* const named = find_outward_use();
    if (named == nullptr) {
      misuse(name.where,
             fmt::format(
                 "\"{}\", a child of \"{}\", is to wait for an event, or for a task that is not its sibling; "
                 "give \"{}\" that input, or submit an ordinary task",
                 name.text, parent, parent));
    }
    const std::optional<nested_use> own = find_in_parents_data(*named, 0);
    const bool is_read_only = own && !scope_.own.at(own->whole).is_writable;
    misuse(
        name.where,
        fmt::format("\"{}\", a child of \"{}\", asks for more than its parent holds: it {} \"{}\", which the "
                    "parent {}. Give \"{}\" every access that its children need",
                    name.text, parent, named->how == mode::read ? "reads" : "writes", named->target->name,
                    is_read_only ? "only reads"
                    : own        ? "has passed on to an ordinary task"
                                 : "neither names, nor has made and given only to children",
                    parent));
  }

  /// The planner does not see that aliases overlap each other, or the handle itself.
  void check_overlaps(const submission& wanted) const {
    for (const nested_use& written : nested_) {
      if (wanted.uses[written.index].how == mode::read || direct_.size() == nested_.size()) continue;
      for (const nested_use& other : nested_) {
        if (other.whole != written.whole || other.view == written.view) continue;
        const data& first = *wanted.uses[written.index].target;
        const data& second = *wanted.uses[other.index].target;
        if (&first != &second && are_in_one_view(first, second)) continue;
        misuse(wanted.name.where, fmt::format("\"{}\" writes \"{}\" and also uses \"{}\", which overlaps it",
                                              wanted.name.text, first.name, second.name));
      }
    }
  }

  /// Whether two handles are, or are parts of, different children of one partition.
  [[nodiscard]] static bool are_in_one_view(const data& first, const data& second) {
    const auto view_of = [](const data* part) {
      return part->root != part ? part->plan->member_of : nullptr;
    };
    for (const data* one = &first; one != nullptr && view_of(one) != nullptr; one = view_of(one)->parent) {
      for (const data* other = &second; other != nullptr && view_of(other) != nullptr;
           other = view_of(other)->parent) {
        if (view_of(one) == view_of(other)) return one != other;
      }
    }
    return false;
  }

  /// All that an access at the end of the order may have to wait for.
  [[nodiscard]] std::vector<task_ref> predecessors_of(const use& outside) const {
    const bool writes = outside.how != mode::read;
    if (outside.how == mode::reduce || is_planned(*outside.target))
      return all_.plans_.pending_accesses(*outside.target, outside.how);
    std::vector<task_ref> earlier = current_group(*outside.target);
    if (!writes) earlier.erase(earlier.begin(), earlier.end() - 1);
    return earlier;
  }

  [[nodiscard]] bool any_unknown(std::span<const task_ref> earlier) const {
    return std::ranges::any_of(
        earlier, [&](task_ref each) { return !is_released(each) && !scope_.independent.contains(each); });
  }

  /// The first use for which the task would wait for one that itself waits for the parent, or null.
  [[nodiscard]] const use* find_obstacle() {
    for (const use* each : outside_) {
      if (scope_.commutes && each->how == mode::commute) return each;
      std::vector<task_ref> earlier = predecessors_of(*each);
      // The task starts after the parent's work anyway, but what the planner puts before it would not know.
      if (each->how <= mode::read_write && !is_planned(*each->target)) std::erase(earlier, scope_.parent_ref);
      if (scopes_.depends_on_parent(scope_, earlier)) return each;
    }
    return nullptr;
  }

  [[nodiscard]] static std::string uses_too(const data& target) {
    return fmt::format("also uses \"{}\", on which it comes after a task that may wait for that body",
                       target.name);
  }

  [[noreturn]] void refuse(const label& name, const std::string& obstacle) const {
    misuse(
        name.where,
        fmt::format("task \"{}\" uses data of the body of \"{}\", which submits it, and so must come before "
                    "that body's successors; but it {}. Give \"{}\" every access that its subtasks need",
                    name.text, scope_.parent.name(), obstacle, scope_.parent.name()));
  }

  /// The task is to be an ordinary one. That is as good, if nothing has followed the parent on its data yet.
  void leave_order(const submission& wanted, const std::string& obstacle) {
    if (running_task::current()->names_views) refuse(wanted.name, obstacle);
    for (const nested_use& each : nested_) {
      const std::vector<task_ref> group = current_group(*each.whole);
      const bool is_next =
          group.back() == scope_.parent_ref
              ? wanted.uses[each.index].how == mode::read || group.size() == 1
              : !scope_.own.at(each.whole).is_writable && std::ranges::count(group, scope_.parent_ref) != 0;
      if (!is_next || std::ranges::count(scope_.own_aliases, each.whole) != 0) refuse(wanted.name, obstacle);
    }
    for (const nested_use& each : nested_) scope_.own.at(each.whole).is_left = true;
    for (const auto& [target, how] : upgraded_) scope_.own.at(target).is_left = true;
  }

  /// Only the aliases of one view stay open together, since any others may overlap.
  void close_other_views() {
    std::map<data*, std::uint64_t> views;
    for (const nested_use& each : nested_) {
      const auto [at, is_first] = views.emplace(each.whole, each.view);
      if (!is_first && at->second != each.view) at->second = no_view;
    }
    for (const auto& [whole, view] : views) {
      if (std::exchange(scope_.own.at(whole).view, view) != view || view == no_view) close_aliases(*whole);
    }
  }

  [[nodiscard]] data& alias_for(const nested_use& place, const data& part, bool writes) {
    data& whole = *place.whole;
    own_data& order = scope_.own.at(&whole);
    auto found = order.aliases.find(&part);
    if (found == order.aliases.end()) {
      data& alias = *parts_.handles
                         .create({.name = label(part.name, part.where),
                                  .element_bytes = part.shape.element_bytes(),
                                  .extents = {part.shape.extents(), part.shape.rank()},
                                  .strides = {part.shape.strides(), part.shape.rank()},
                                  .object = part.object})
                         .release();
      alias.borrowed = true;
      alias.paging = nullptr;
      alias.extra = std::make_unique<aliased_part>(part);
      alias.slow_path = part.object != nullptr;
      found = order.aliases.emplace(&part, subtask_scope::alias{&alias, false}).first;
      (void)link_operation(open_alias_operation{&parts_, place.offset}, whole, mode::read,
                           {&alias, mode::write});
    }
    found->second.is_written = found->second.is_written || writes;
    return *found->second.handle;
  }

  void follow(data& whole, mode how, std::vector<task_ref>& after) const {
    const own_data& order = scope_.own.at(&whole);
    after.push_back(order.writer);
    if (how != mode::read) after.insert(after.end(), order.readers.begin(), order.readers.end());
  }

  void note(data& whole, mode how, task_ref user) {
    own_data& order = scope_.own.at(&whole);
    if (how == mode::read) return order.readers.push_back(user);
    order.writer = user;
    order.readers.clear();
  }

  template <class Operation>
  task_ref link_operation(Operation operation, data& whole, mode how, use alias) {
    const std::array uses{use{&whole, loosened(how)}, alias};
    std::vector<task_ref> after;
    follow(whole, how, after);
    return link({label("regroup", whole.where), &type_of_operation<Operation>, &operation, uses, 0}, 0,
                std::move(after));
  }

  task_ref link(const submission& wanted, std::uint8_t processors, std::vector<task_ref> after) {
    skipped = scope_.parent_ref;
    also_after = std::move(after);
    const linked_node linked = all_.submitter_.link_by_rule(wanted, processors, *this);
    scopes_.add(scope_, linked.self);
    scope_.unlaunched.push_back(linked);
    return ref_to(linked.self);
  }

  /// Another thread may have submitted since `find_obstacle`.
  bool allows(resource& target, std::span<const task_ref> earlier) override {
    late_obstacle_ = &static_cast<data&>(target);
    return name_ == nullptr || !scopes_.depends_on_parent(scope_, earlier);
  }
  [[noreturn]] void refuse() const override { refuse(*name_, uses_too(*late_obstacle_)); }

  subtasks& all_;
  subtask_registry& scopes_;
  const graph_parts& parts_;
  subtask_scope& scope_;
  /// The task's uses of the parent's data, and the merged modes of those that need no alias.
  std::vector<nested_use> nested_;
  std::map<data*, mode> direct_;
  /// The parent's handles of which the task asks more than the parent has.
  std::map<data*, mode> upgraded_;
  /// The uses that take a place at the end of the order.
  std::vector<const use*> outside_;
  bool is_independent_ = false;
  /// Set once the task itself is being linked.
  const label* name_ = nullptr;
  const data* late_obstacle_ = nullptr;
};

bool subtasks::is_own_data(data& target) {
  subtask_scope* const scope = scopes_.scope_of_running_body();
  return scope != nullptr && linker(*this, *scope).is_own_data(target);
}

std::optional<task> subtasks::submit(const submission& wanted, std::uint8_t processors) try {
  for (const use& each : wanted.uses) {
    // The program may have ended a handle that the body holds.
    const bool is_held = running_task::current()->names_views && running_task::current()->holds(each.target);
    if (each.how != mode::scratch && !is_held) parts_.handles.check(each.target, wanted.name);
  }
  const bool is_child = wanted.type->has_future;
  const outcome* const call = running_task::current()->call;
  if (call != nullptr && call->origin != nullptr && !is_child) refuse_origins_data(*call, wanted);
  subtask_scope* const scope =
      wanted.uses.empty() && !is_child ? nullptr : scopes_.scope_of_running_body(is_child);
  if (scope == nullptr) {
    note_ordinary_task(wanted);
    return std::nullopt;
  }
  linker links(*this, *scope);
  if (is_child) {
    worker_stack::require_room(wanted.name.text, wanted.name.where);
    scopes_.note_may_wait(*scope);
    return links.submit(wanted, processors);
  }
  if (const std::optional<task> nested = links.submit(wanted, processors)) return nested;
  note_ordinary_task(wanted);
  const linked_node ordinary = submitter_.link(wanted, processors);
  if (links.is_independent()) {
    scope->note_independent(ref_to(ordinary.self));
  } else {
    scope->has_dependent_task = true;
  }
  return parts_.flow.launch(ordinary);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool subtasks::has_made(running_task& body, data& target) {
  const std::uint64_t maker = outermost_whole(target).made_by.load(std::memory_order_relaxed);
  return maker != 0 && maker == body.serial();
}

task subtasks::launch_as_child(linked_node linked) try {
  scopes_.add(*scopes_.scope_of_running_body(true), linked.self);
  return parts_.flow.launch(linked);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void subtasks::run_pending(running_task& body, std::source_location where) try {
  subtask_scope* const scope = body.subtasks.get();
  if (scope == nullptr) return;
  if (scope->outward_subtask) {
    misuse(where,
           fmt::format("the body of \"{}\" may not wait, since its subtask \"{}\" may need a task that is "
                       "no child of it; give it every access that its subtasks need",
                       scope->parent.name(), *scope->outward_subtask));
  }
  if (scope->unlaunched.empty()) return;
  worker_stack::require_room(scope->parent.name(), where);
  scopes_.note_may_wait(*scope);
  // The body's calls may use its views, which the subtasks are about to take over.
  if (body.forked.outstanding != 0) body.forked.owner->wait_for_all(body);
  for (const auto& [whole, order] : scope->own) {
    if (order.is_writable) parts_.values.measure(*whole);
  }
  failure_ptr why;
  const task_ref last = linker(*this, *scope).link_return(why, where);
  for (const linked_node each : std::exchange(scope->unlaunched, {})) parts_.flow.launch(each);
  waits_.for_task(last);
  if (why) failure_log::throw_for_future(why, false);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool subtasks::prepare_wait(running_task& body, task_ref awaited, std::source_location where) {
  if (!body.subtasks) return false;
  run_pending(body, where);
  return scopes_.are_inside(*body.subtasks, {&awaited, 1});
}

bool subtasks::prepare_end(running_task& body, data& target) noexcept try {
  const std::vector<task_ref> users = current_group(target);
  const bool was_used = users.size() > 1 || users.back().block != nullptr;
  if (!was_used || !has_made(body, target) || (body.subtasks && body.subtasks->outward_subtask)) return false;
  run_pending(body, target.where);
  return true;
} catch (const task_error&) {
  // The body cannot be told, so it fails when it returns.
  body.subtasks->unheard = std::current_exception();
  return true;
} catch (const error&) {
  return false;
} catch (const std::bad_alloc&) {
  out_of_memory();
}

failure_ptr subtasks::wait_for_all_children(running_task& call) {
  for (const task_ref each : call.subtasks->children) waits_.for_task(each);
  return scopes_.unheard_failure(*call.subtasks);
}

bool subtasks::may_finish(node& task) {
  const subtask_registry::scope_ptr scope = scopes_.scope_of_parent(task);
  if (!scope) return true;
  if (!scope->has_launched) {
    linker links(*this, *scope);
    for (const auto& [whole, order] : scope->own) links.close_aliases(*whole);
    scopes_.hand_to_grandparent(*scope);
    for (const linked_node each : std::exchange(scope->unlaunched, {})) {
      // The parent's successors now wait for its children, which are as urgent as it was.
      if (each.self.type->has_future && each.self.priority == 0) each.self.priority = task.priority;
      parts_.flow.launch(each);
    }
    scope->independent.clear();
    scope->checked.clear();
    if (!scopes_.note_launched(*scope)) return false;
  }
  scopes_.forget_parent(task);
  if (const failure_ptr why = task.failed ? nullptr : scopes_.unheard_failure(*scope)) {
    scopes_.note_failure(task, why);
    // A future speaks for its task's descendants too. Data is another matter: each has failed what it wrote.
    if (task.type->has_future) {
      task.failed = true;
      parts_.failures.blame_unless_reported(ref_to(task), why);
    }
  }
  if (scope->timed_since) parts_.flow.learn_time(task, *scope->timed_since);
  // The parent failed after it had made its calls, so no subtask gives its data a value again.
  for (const auto& [whole, order] : scope->own) {
    if (scope->failure && order.is_writable && !order.is_adopted)
      coherence::mark_failed(*whole, scope->failure);
  }
  return true;
}

}  // namespace sidus::detail
