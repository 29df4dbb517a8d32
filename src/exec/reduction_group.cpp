#include "exec/reduction_group.hpp"

#include <algorithm>
#include <array>

#include "base/diagnostics.hpp"
#include "exec/graph_parts.hpp"

namespace sidus::detail {
namespace {

constexpr auto bound_mode =
    static_cast<mode>(static_cast<unsigned>(mode::reduce) | static_cast<unsigned>(mode::read_write));
constexpr auto starting_mode =
    static_cast<mode>(static_cast<unsigned>(mode::reduce) | static_cast<unsigned>(mode::write));
/// Folds free memory and are on the critical path.
constexpr int fold_priority = 1 << 20;

/// Has the next contribution to each of these copies start it again.
struct copies_reset {
  bool start(node& /*self*/, const failure_ptr& /*failed_input*/) const {
    for (data* copy : copies) values->forget(*copy);
    return true;
  }

  coherence* values;
  std::vector<data*> copies{};
};

bool holds_subtotal(const data* copy) { return copy != nullptr && copy->status.load() != 0; }

}  // namespace

/// Its node updates `into`, and reads the other handle.
struct reduction_group::fold_job {
  static void run(void* closure, void* queue, const binding* const* bindings) {
    const fold_job& job = *static_cast<fold_job*>(closure);
    if (job.source == nullptr) return;
    auto* const line = static_cast<stream*>(queue);
    // The program's start need not be neutral, so it is left out if it can be.
    if (!job.into_has_value && job.rule->assign(line, *job.into, *job.source, bindings)) return;
    if (!job.into_has_value) job.rule->start(line, *job.into, *bindings[0]);
    job.rule->fold(line, *job.into, *job.source, bindings);
  }

  /// When the turn of the node that closes a group comes, the folds of the copies are submitted, and the node
  /// waits for those.
  struct closing_gate final : node_gate {
    bool admit(node& self) const override {
      const graph_parts& parts = operation_of<fold_job>(self).closes->parts_;
      self.gated = false;
      const std::uint64_t hold = unfold(self);
      if (hold != 0 && unblock(self, hold) != readiness::ready) return false;
      parts.threads.mine().count_ready(self);
      return true;
    }
  };

  /// Returns the hold by which it has blocked the node again, or 0.
  static std::uint64_t unfold(node& self) {
    fold_job& job = operation_of<fold_job>(self);
    reduction_group& group = *job.closes;
    data& total = group.fold_all();
    if (&total == &group.token_ && !group.failure_) {
      self.accesses()[1] = node_access(job.into, mode{});
      return 0;
    }
    self.accesses()[1] = node_access(&total, mode::read);
    job.source = &total;
    self.processors = job.processors(group.parts_.workers);
    job.choose_streams(self);
    return &total == &group.token_
               ? 0
               : block_behind(self, current_group(total), group.parts_.threads.mine().cache);
  }

  static bool does_without(node& self, const failure& input) {
    fold_job& job = operation_of<fold_job>(self);
    if (input.absent_from != job.into || !std::exchange(job.into_has_value, false)) return false;
    self.accesses().front() = node_access(job.into, mode::write);
    return true;
  }

  static constexpr operation_type describe(bool closing) {
    operation_type made = describe_closure<fold_job>();
    made.kind = node_kind::fold;
    made.bodies[0] = &run;
    set_device_bodies(made, &run);
    made.does_without = &does_without;
    made.gated = closing;
    made.gate = &gate;
    return made;
  }
  static const closing_gate gate;
  static const operation_type type;
  static const operation_type closing_type;

  [[nodiscard]] std::uint8_t processors(const worker_inventory& workers) const {
    return workers.kinds() & rule->folds_on & (into_has_value ? rule->folds_on : rule->starts_on);
  }

  void choose_streams(node& self) const {
    if (self.has_device_body()) rule->choose_streams(self);
  }

  /// Moves from this.
  [[nodiscard]] linked_node link(const graph_parts& parts, std::span<const use> named,
                                 std::span<const task_ref> after = {}) {
    const linked_node linked = parts.builder.link(
        {label("fold", into->where), &type, this, named, fold_priority}, processors(parts.workers), after);
    operation_of<fold_job>(linked.self).choose_streams(linked.self);
    return linked;
  }

  [[nodiscard]] std::array<use, 2> uses(data& from, mode how) const {
    return {use{into, into_has_value ? mode::read_write : mode::write}, use{&from, how}};
  }

  std::shared_ptr<const reduction_rule> rule;
  data* into;
  bool into_has_value;
  std::unique_ptr<reduction_group> closes{};
  data* source = nullptr;
};

constinit const reduction_group::fold_job::closing_gate reduction_group::fold_job::gate{};
constinit const operation_type reduction_group::fold_job::type = describe(false);
constinit const operation_type reduction_group::fold_job::closing_type = describe(true);

reduction_group::reduction_group(const graph_parts& parts, data& target, const reduction_rule& rule)
    : parts_(parts), rule_(rule.shared_from_this()), token_(make_token(target)) {
  if (is_fixed()) return;
  copies_.resize(parts.workers.size() + 1);
  allowed_ = parts.memory.allow_copies(target);
  while (allowed_.copies != parts.workers.size() && turns_.size() != allowed_.copies)
    turns_.push_back(&make_token(target));
  if (rule.follows_earlier_users) follow_earlier_users(target);
}

void reduction_group::follow_earlier_users(data& target) {
  const std::vector<task_ref> earlier = current_group(target);
  if (std::ranges::all_of(earlier, is_released)) return;
  std::vector<use> uses{{&token_, mode::write}};
  for (data* turn : turns_) uses.push_back({turn, mode::write});
  opening_.emplace(
      parts_.builder.link_operation(fence_operation{}, label("regroup", target.where), uses, earlier));
}

reduction_group::~reduction_group() {
  if (total_ != nullptr && total_ != &token_) parts_.flow.launch(parts_.handles.link_release(*total_));
  for (data* turn : turns_) parts_.handles.destroy(*turn);
  parts_.handles.destroy(token_);
}

data& reduction_group::make_token(const data& target) {
  if (!target.interface->is_opaque()) return make_copy(target);
  // The planner's lock is held, so the layout's functions must not be called.
  data& token = *parts_.handles
                     .create({label(target.name, target.where),
                              target.shape.element_bytes(),
                              {target.shape.extents(), target.shape.rank()}})
                     .release();
  token.has_value = true;
  target.interface->describe_stand_in(target, token);
  token.contributes_to = this;
  return token;
}

data& reduction_group::make_copy(const data& like) {
  data& copy = *parts_.handles.create_like(like).release();
  copy.has_value = true;
  copy.contributes_to = this;
  return copy;
}

node_access reduction_group::next_contribution() {
  if (!turns_.empty()) return {turns_[contributions_++ % turns_.size()], starting_mode};
  if (!is_fixed()) return {&token_, mode::reduce};
  heights_.push_back(0);
  return {copies_.emplace_back(&make_copy(token_)), bound_mode};
}

void reduction_group::fold_complete_pairs(std::vector<linked_node>& linked) try {
  if (opening_) linked.push_back(*opening_);
  opening_.reset();
  for (std::size_t size = heights_.size(); size >= 2 && heights_[size - 1] == heights_[size - 2]; --size) {
    link_fold(*copies_[size - 2], *copies_[size - 1], linked);
    copies_.pop_back();
    heights_.pop_back();
    ++heights_.back();
  }
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void reduction_group::link_fold(data& into, data& from, std::vector<linked_node>& linked) {
  fold_job job{rule_, &into, true, {}, &from};
  linked.push_back(job.link(parts_, job.uses(from, mode::read)));
  linked.push_back(parts_.handles.link_release(from));
}

void reduction_group::close(std::unique_ptr<reduction_group> group, data& target,
                            std::vector<linked_node>& linked) {
  reduction_group& closing = *group;
  const graph_parts& parts = closing.parts_;
  for (data* turn : closing.turns_) {
    const std::array uses{use{turn, mode::write}, use{&closing.token_, mode::read}};
    linked.push_back(parts.builder.link_operation(fence_operation{}, label("regroup", target.where), uses));
  }
  fold_job job{closing.rule_, &target, target.has_value, std::move(group)};
  const std::array uses = job.uses(closing.token_, mode::write);
  linked.push_back(parts.builder.link(
      {label("fold", target.where), &fold_job::closing_type, &job, uses, fold_priority}, 0));
  admission& memory = parts.memory;
  memory.return_copies(closing.allowed_);
  memory.frees(linked.back().self, closing.token_);
  for (data* each : closing.is_fixed() ? closing.copies_ : closing.turns_)
    memory.frees(linked.back().self, *each);
}

data& reduction_group::fold_all() {
  std::vector<linked_node> linked;
  std::ranges::copy(std::exchange(spare_copies_, {}), std::back_inserter(copies_));
  std::erase_if(copies_, [&](data* copy) {
    // The contribution that was to start it may have gone elsewhere.
    const bool unused = copy != nullptr && rule_->starts_in_tasks && copy->status.load() == 0;
    if (unused) linked.push_back(parts_.handles.link_release(*copy));
    return unused || copy == nullptr;
  });
  if (failure_) {
    for (data* copy : copies_) linked.push_back(parts_.handles.link_release(*copy));
    coherence::mark_failed(token_, failure_);
  }
  for (std::size_t step = 1; !failure_ && step < copies_.size(); step *= 2) {
    for (std::size_t at = 0; at + step < copies_.size(); at += 2 * step)
      link_fold(*copies_[at], *copies_[at + step], linked);
  }
  total_ = failure_ || copies_.empty() ? &token_ : copies_.front();
  for (const linked_node each : linked) parts_.flow.launch(each);
  return *total_;
}

reduction_group* reduction_group::closed_by(node& blocked) {
  if (blocked.type != &fold_job::closing_type) return nullptr;
  const fold_job& job = operation_of<fold_job>(blocked);
  return job.source == nullptr ? job.closes.get() : nullptr;
}

bool reduction_group::has_subtotal() const { return std::ranges::any_of(copies_, holds_subtotal); }

task reduction_group::fold_early(node& closing) {
  fold_job& last = operation_of<fold_job>(closing);
  const graph_parts& parts = last.closes->parts_;
  copies_reset folded{&parts.values};
  task_ref previous;
  for (data* copy : last.closes->copies_) {
    if (!holds_subtotal(copy)) continue;
    fold_job job{last.rule, last.into, !folded.copies.empty() || last.into->status.load() != 0, {}, copy};
    std::array uses = job.uses(*copy, mode::read);
    for (use& each : uses) each.how = loosened(each.how);
    previous = ref_of(parts.flow.launch(job.link(parts, uses, {&previous, 1})));
    folded.copies.push_back(copy);
  }
  last.into_has_value = true;
  closing.accesses().front() = node_access(last.into, mode::read_write);
  return parts.flow.launch(
      parts.builder.link_operation(std::move(folded), label("fold", last.into->where), {}, {&previous, 1}));
}

data& reduction_group::copy_for(data& named, std::size_t slot) {
  if (!turns_.empty()) {
    slot = static_cast<std::size_t>(std::ranges::find(turns_, &named) - turns_.begin());
    if (slot == turns_.size()) return named;  // It is bound already.
  }
  data*& mine = copies_[slot];
  return *(mine != nullptr ? mine : mine = &make_copy(token_));
}

void reduction_group::bind(node& task, std::size_t slot, processor kind, holder who) {
  for (node_access& access : task.accesses()) {
    reduction_group* group = access.reduces() || access.repeats() ? data_of(access).contributes_to : nullptr;
    if (group == nullptr) continue;
    if (!group->is_fixed()) {
      access = node_access(&group->copy_for(data_of(access), slot), access.repeats() ? mode{} : bound_mode);
    }
    data& copy = data_of(access);
    if (copy.status.load(std::memory_order_acquire) != 0) continue;
    if (group->rule_->starts_in_tasks && (group->rule_->starts_on & bit(kind)) != 0) {
      if (!access.repeats()) access = node_access(&copy, starting_mode);
      continue;
    }
    const node_access first(&copy, mode::write);
    group->parts_.values.use_on_host({&first, 1}, who,
                                     [&] { group->rule_->start(nullptr, copy, copy.host); });
  }
}

void reduction_group::vacate(node& task, std::size_t slot) {
  for (const node_access access : task.accesses()) {
    reduction_group* const group = access.reduces() ? data_of(access).contributes_to : nullptr;
    if (group == nullptr || group->is_fixed() || !group->turns_.empty()) continue;
    const std::lock_guard held(group->lock_);
    std::vector<data*>& spares = group->spare_copies_;
    group->copies_[slot] = spares.empty() ? nullptr : spares.back();
    if (!spares.empty()) spares.pop_back();
  }
}

void reduction_group::reoccupy(node& task, std::size_t slot) {
  for (const node_access access : task.accesses()) {
    reduction_group* const group = access.reduces() ? data_of(access).contributes_to : nullptr;
    if (group == nullptr || group->is_fixed() || !group->turns_.empty()) continue;
    const std::lock_guard held(group->lock_);
    if (data* other = std::exchange(group->copies_[slot], &data_of(access)))
      group->spare_copies_.push_back(other);
  }
}

void reduction_group::fail(data& copy, const failure_ptr& why) {
  if (is_fixed()) return coherence::mark_failed(copy, why);
  // The copy is left as it is, or the worker's later contributions would be skipped for reading it.
  const std::lock_guard held(lock_);
  if (!failure_) failure_ = why;
}

task reduction_group::fold_through(const std::function<task(const submission&, std::uint8_t)>& submit,
                                   const worker_inventory& workers, data& into, bool into_has_value,
                                   data& from, const reduction_rule& rule, std::source_location where) {
  fold_job job{rule.shared_from_this(), &into, into_has_value, {}, &from};
  const std::array uses = job.uses(from, mode::read);
  return submit({label("fold", where), &fold_job::type, &job, uses, fold_priority}, job.processors(workers));
}

element_run run_of(const data& target, std::size_t index) {
  const layout& shape = target.shape;
  if (index == shape.run_count()) return {};
  return {target.host_bytes() + shape.run_offset(index), shape.run_bytes() / shape.element_bytes()};
}

}  // namespace sidus::detail
