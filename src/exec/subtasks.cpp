#include "exec/subtasks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>
#include <thread>
#include <unordered_set>
#include <vector>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {

namespace {

/// Besides the serials of partitions: no view at all, and the whole handle as the target of a reduction.
constexpr std::uint64_t no_view = 0, whole_view = ~std::uint64_t{0};

/// Which elements an alias stands for. The part itself may end before the alias does.
struct aliased_part final : attachment {
  explicit aliased_part(const data& part) : root(part.root), offset(part.offset) {}
  void before_release(data& /*target*/) noexcept override {}

  const data* root;
  std::size_t offset;
};

bool stands_for(const data& alias, const data& part) {
  const auto& known = static_cast<const aliased_part&>(*alias.extra);
  return known.root == part.root && known.offset == part.offset &&
         std::equal(part.shape.extents(), part.shape.extents() + part.shape.rank(), alias.shape.extents());
}

}  // namespace

struct subtask_scope : std::enable_shared_from_this<subtask_scope> {
  struct alias {
    data* handle;
    bool is_written;
  };
  /// One of the parent's handles.
  struct own_data {
    bool is_writable = false;
    /// Whether the parent has it from a parent of its own.
    bool is_inherited = false;
    bool is_adopted = false;
    /// Whether a subtask has taken a place in the handle's own order, as later ones then must.
    bool is_left = false;
    task_ref writer;
    std::vector<task_ref> readers;
    /// By the part that each stands for, or by the handle itself for a reduction.
    std::map<const data*, alias> aliases;
    /// The view that they all belong to.
    std::uint64_t view = no_view;
  };

  explicit subtask_scope(node& running) : parent(running), parent_ref(ref_to(running)) {}

  node& parent;
  const task_ref parent_ref;

  // These belong to the body's thread, and then to the parent's holder.
  std::unordered_map<data*, own_data> own;
  /// Those of them that are aliases, which the body knows by the parts that they stand for.
  std::vector<data*> own_aliases;
  /// Whether the parent or an ancestor commutes.
  bool commutes = false;
  /// Tasks that did not wait for the parent's end when the body met them. Their subtasks may since.
  std::set<task_ref> independent;
  /// Whether the body has submitted a task that may not be one of them.
  bool has_dependent_task = false;
  /// Tasks that do not wait for the parent's end, for as long as `outside_links_` equals `checked_at`.
  std::set<task_ref> checked;
  std::uint64_t checked_at = 0;
  std::vector<linked_node> unlaunched;
  std::shared_ptr<admission_queue> queue;

  // Under the lock of `subtasks`.
  /// The unfinished subtasks, and one more until they have all been launched.
  std::size_t pending = 1;
  failure_ptr failure;
};

namespace {

using own_data = subtask_scope::own_data;

constexpr int adoption_attempts = 5;
constexpr microseconds time_between_adoptions{1000};

unsigned read_and_write_bits(mode how) {
  return static_cast<unsigned>(how == mode::reduce ? mode::read_write : how) &
         static_cast<unsigned>(mode::read_write);
}

/// Its node reads the parent's handle, and writes the alias.
struct open_alias_operation {
  bool start(engine& runtime, node& self, const failure_ptr& failed_input) const {
    const std::span<node_access> whole = self.accesses().first(1);
    data& alias = data_of(self.accesses().back());
    failure_ptr why = failed_input;
    try {
      if (!why) runtime.values().begin_on_host(whole, holder::lasting);
    } catch (...) {
      why = runtime.failures().add_for(self, std::current_exception());
    }
    if (why) {
      coherence::mark_failed(alias, why);
      return true;
    }
    alias.host.address = data_of(whole.front()).host_bytes() + offset;
    alias.object_bytes.store(data_of(whole.front()).object_bytes.load());
    runtime.values().claim_host(alias);
    return true;
  }

  std::size_t offset;
};

/// Its node reads or updates the parent's handle, and updates the alias, which brings that to the host.
struct close_alias_operation {
  static bool start(engine& runtime, node& self, const failure_ptr& failed_input) {
    const std::span<node_access> whole = self.accesses().first(1);
    data& alias = data_of(self.accesses().back());
    failure_ptr why = failed_input;
    try {
      if (!why) runtime.values().use_on_host(whole, holder::brief, [] {});
    } catch (...) {
      why = runtime.failures().add_for(self, std::current_exception());
    }
    if (why && whole.front().writes()) coherence::mark_failed(data_of(whole.front()), why);
    const node_access held(&whole.front().target(), mode::read);
    if (alias.host.address != nullptr) runtime.values().let_go({&held, 1}, holder::lasting);
    // The node outlives the alias.
    self.accesses().back() = node_access(&whole.front().target(), mode{});
    runtime.destroy_private(alias);
    return true;
  }
};

}  // namespace

/// Links one node into a scope.
class subtasks::linker final : public link_rule {
 public:
  linker(subtasks& all, subtask_scope& scope) : all_(all), runtime_(all.runtime_), scope_(scope) {}

  std::optional<task> submit(const submission& wanted, std::uint8_t processors) {
    for (const use& each : wanted.uses) {
      if (each.how != mode::scratch) runtime_.check_handle(each.target, wanted.name);
    }
    classify(wanted.uses);
    check_overlaps(wanted);
    std::vector<task_ref> after = runtime_.edges_of(wanted);
    if (nested_.empty() && upgraded_.empty()) {
      is_independent_ = !any_unknown(after) && std::ranges::none_of(outside_, [&](const use* each) {
        return any_unknown(predecessors_of(*each));
      });
      return std::nullopt;
    }
    std::erase(after, scope_.parent_ref);
    std::unique_lock linking(all_.outside_lock_, std::defer_lock);
    if (!outside_.empty() || !after.empty()) linking.lock();
    if (all_.depends_on_parent(scope_, after)) {
      leave_order(wanted, "is to run after a task that may wait for that body");
      return std::nullopt;
    }
    while (const use* obstacle = find_obstacle()) {
      if (!adopt(*obstacle->target, wanted.uses)) {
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
    name_ = &wanted.name;
    const task_ref self = link(changed, processors, std::move(after));
    if (linking.owns_lock()) {
      // The parent's own subtasks make nothing wait for it.
      ++all_.outside_links_;
      ++scope_.checked_at;
    }
    for (const auto& [target, how] : direct_) note(*target, how, self);
    for (const auto& [target, how] : upgraded_) scope_.own.at(target).is_left = true;
    return runtime_.task_of(self);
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
      note(whole, how, link_operation(close_alias_operation{}, whole, how, {open.handle, mode::read_write}));
    }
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
      const partition_state* view = at->root != at && at->plan ? at->plan->member_of : nullptr;
      at = view != nullptr ? view->parent : nullptr;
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
                  (own->view != no_view && own->whole->foreign)))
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
      return runtime_.plans().pending_accesses(*outside.target, outside.how);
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
      if (all_.depends_on_parent(scope_, earlier)) return each;
    }
    return nullptr;
  }

  /// The parent and all that waits for it, each with the number of its edges from the others. Nothing if
  /// other scopes take part.
  [[nodiscard]] std::unordered_map<node*, std::uint64_t> count_descendants() const {
    const std::lock_guard held(all_.lock_);
    std::unordered_map<node*, std::uint64_t> found{{&scope_.parent, 0}};
    for (std::vector<node*> left{&scope_.parent}; !left.empty();) {
      node& waiting = *left.back();
      left.pop_back();
      if (all_.by_subtask_.contains(&waiting)) return {};
      current_edges(waiting).for_each([&](edge out) {
        const auto [at, is_new] =
            found.try_emplace(&out.successor(), out.runs_ahead() ? 1 : 0);  // Its token.
        ++at->second;
        if (is_new) left.push_back(at->first);
      });
    }
    return found;
  }

  /// Makes the handle the parent's own, unless some task outside the parent's descendants may yet write it,
  /// or read it unseen. Such a task would be among the blockers of a descendant that names the handle.
  [[nodiscard]] bool adopt(data& target, std::span<const use> uses) {
    const auto known = scope_.own.find(&target);
    const bool is_known = known != scope_.own.end();
    if (scope_.has_dependent_task || (is_known && (known->second.is_left || known->second.is_writable)))
      return false;
    const bool is_read = std::ranges::any_of(uses, [&](const use& each) {
      return each.target == &target && each.how != mode::write && each.how != mode::scratch;
    });
    bool is_adopted = false;
    // A descendant that another thread is submitting has more blockers for a moment.
    for (int attempt = 0; attempt != adoption_attempts && !is_adopted; ++attempt) {
      if (attempt != 0) std::this_thread::sleep_for(time_between_adoptions);
      while_locked(target, [&] { is_adopted = try_to_adopt(target, is_read); });
    }
    return is_adopted;
  }

  [[nodiscard]] bool try_to_adopt(data& target, bool is_read) {
    if (target.planned || (is_read && target.status.load() == 0)) return false;
    const std::unordered_map<node*, std::uint64_t> descendants = count_descendants();
    if (descendants.empty()) return false;
    // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): any order gives the same answer.
    for (const auto& [waiting, edges] : descendants) {
      const bool names_it = std::ranges::any_of(waiting->accesses(),
                                                [&](node_access each) { return &each.target() == &target; });
      if (names_it && waiting->blockers.load() / one_unfinished != edges && waiting != &scope_.parent)
        return false;
    }
    const auto is_descendant = [&](task_ref each) {
      return !is_done(each) && descendants.contains(each.block);
    };
    if (!is_descendant(target.writer) && !is_released(target.writer)) return false;
    const auto is_harmless = [&](task_ref each) { return is_descendant(each) || is_released(each); };
    if (scope_.commutes && !is_descendant(target.writer) && !std::ranges::all_of(target.readers, is_harmless))
      return false;
    own_data& order = scope_.own[&target];
    order.is_writable = order.is_adopted = true;
    if (is_descendant(target.writer)) return true;
    // Only readers wait for the parent, so later ones have to be told.
    std::ranges::remove_copy_if(target.readers, std::back_inserter(order.readers), is_descendant);
    target.writer = scope_.parent_ref;
    return true;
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
      data& alias = *runtime_
                         .create_private({.name = label(part.name, part.where),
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
      (void)link_operation(open_alias_operation{place.offset}, whole, mode::read, {&alias, mode::write});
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
    const linked_node linked = runtime_.link_by_rule(wanted, processors, *this);
    const task_ref self = ref_to(linked.self);
    linked.self.nests = true;
    linked.self.slow_path = true;
    scope_.parent.nests = true;
    scope_.unlaunched.push_back(linked);
    scope_.independent.insert(self);
    const std::lock_guard held(all_.lock_);
    all_.by_parent_.try_emplace(&scope_.parent, scope_.shared_from_this());
    all_.by_subtask_.emplace(&linked.self, scope_.shared_from_this());
    ++scope_.pending;
    return self;
  }

  /// Another thread may have submitted since `find_obstacle`.
  bool allows(resource& target, std::span<const task_ref> earlier) override {
    late_obstacle_ = &static_cast<data&>(target);
    return name_ == nullptr || !all_.depends_on_parent(scope_, earlier);
  }
  [[noreturn]] void refuse() const override { refuse(*name_, uses_too(*late_obstacle_)); }

  subtasks& all_;
  engine& runtime_;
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

subtask_scope* subtasks::scope_of(running_task& body) {
  node& parent = body.task;
  if (!body.is_body || parent.type->internal || parent.access_count == 0 ||
      data_of(parent.accesses().front()).owner.get() != &runtime_)
    return nullptr;
  if (body.subtasks) return body.subtasks.get();
  body.subtasks = std::make_shared<subtask_scope>(parent);
  for (const node_access access : parent.accesses()) {
    if (access.repeats() || access.reduces() || access.is_scratch()) continue;
    own_data& order = body.subtasks->own[&data_of(access)];
    order.is_writable = order.is_writable || access.writes();
    order.is_inherited = access.is_loose();
    if (access.commutes()) body.subtasks->commutes = true;
    if (dynamic_cast<const aliased_part*>(data_of(access).extra.get()) != nullptr)
      body.subtasks->own_aliases.push_back(&data_of(access));
  }
  if (parent.nests) {
    const std::lock_guard held(lock_);
    const auto outer = by_subtask_.find(&parent);
    if (outer != by_subtask_.end() && outer->second->commutes) body.subtasks->commutes = true;
  }
  return body.subtasks.get();
}

std::shared_ptr<admission_queue> subtasks::queue_of_running_body() {
  subtask_scope* const scope =
      running_task::current() != nullptr ? scope_of(*running_task::current()) : nullptr;
  if (scope == nullptr) return nullptr;
  if (!scope->queue) scope->queue = std::make_shared<admission_queue>();
  return scope->queue;
}

bool subtasks::is_own_data(data& target) {
  subtask_scope* const scope =
      running_task::current() != nullptr ? scope_of(*running_task::current()) : nullptr;
  return scope != nullptr && linker(*this, *scope).is_own_data(target);
}

std::optional<task> subtasks::submit(running_task& body, const submission& wanted, std::uint8_t processors) {
  subtask_scope* const scope = wanted.uses.empty() ? nullptr : scope_of(body);
  if (scope == nullptr) return std::nullopt;
  linker links(*this, *scope);
  if (const std::optional<task> nested = links.submit(wanted, processors)) return nested;
  const linked_node ordinary = runtime_.link(wanted, processors);
  if (links.is_independent()) {
    // A body that submits a long loop forgets the tasks that have ended.
    if (const std::size_t count = scope->independent.size(); count >= 1024 && std::has_single_bit(count))
      std::erase_if(scope->independent, is_done);
    scope->independent.insert(ref_to(ordinary.self));
  } else {
    scope->has_dependent_task = true;
  }
  return runtime_.launch(ordinary);
}

bool subtasks::depends_on_parent(subtask_scope& scope, std::span<const task_ref> earlier) {
  if (const std::uint64_t links = outside_links_.load(); std::exchange(scope.checked_at, links) != links)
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

bool subtasks::is_parent(node& task) {
  const std::lock_guard held(lock_);
  return by_parent_.contains(&task);
}

void subtasks::note_failure(node& task, const failure_ptr& why) {
  const std::lock_guard held(lock_);
  if (const auto found = by_parent_.find(&task); found != by_parent_.end()) found->second->failure = why;
}

void subtasks::hand_to_grandparent(subtask_scope& scope) {
  node& parent = scope.parent;
  const auto outer = by_subtask_.find(&parent);
  if (outer == by_subtask_.end() || scope.failure || parent.type->callback != nullptr) return;
  // On any other handle, tasks that are submitted later follow the parent alone.
  const bool inherits_all = std::ranges::all_of(scope.own, [](const auto& each) {
    const own_data& order = each.second;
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

bool subtasks::may_finish(node& task) {
  std::unique_lock held(lock_);
  const auto found = by_parent_.find(&task);
  if (found == by_parent_.end()) return true;
  const scope_ptr scope = found->second;
  if (scope->pending != 0) {
    held.unlock();
    linker links(*this, *scope);
    for (const auto& [whole, order] : scope->own) links.close_aliases(*whole);
    held.lock();
    hand_to_grandparent(*scope);
    held.unlock();
    for (const linked_node each : std::exchange(scope->unlaunched, {})) runtime_.launch(each);
    scope->independent.clear();
    scope->checked.clear();
    held.lock();
    if (--scope->pending != 0) return false;
  }
  by_parent_.erase(&task);
  held.unlock();
  // The parent failed after it had made its calls, so no subtask gives its data a value again.
  for (const auto& [whole, order] : scope->own) {
    if (scope->failure && order.is_writable && !order.is_adopted)
      coherence::mark_failed(*whole, scope->failure);
  }
  return true;
}

node* subtasks::finish(node& task) {
  const std::lock_guard held(lock_);
  const auto member = by_subtask_.extract(&task);
  return member && --member.mapped()->pending == 0 ? &member.mapped()->parent : nullptr;
}

}  // namespace sidus::detail
