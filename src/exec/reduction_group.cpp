#include "exec/reduction_group.hpp"

#include <algorithm>
#include <array>

#include "base/diagnostics.hpp"
#include "exec/reduction_steps.hpp"

namespace sidus::detail {
namespace {

constexpr auto bound_mode =
    static_cast<mode>(static_cast<unsigned>(mode::reduce) | static_cast<unsigned>(mode::read_write));
constexpr auto starting_mode =
    static_cast<mode>(static_cast<unsigned>(mode::reduce) | static_cast<unsigned>(mode::write));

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

/// Finds the source of the fold that closes a group in any order, whose predecessors are the contributions.
struct reduction_group::closing_gate final : placing_gate<fold_job> {
  /// When the node's turn comes, the folds of the copies are submitted, and the node waits for those.
  bool admit(node& self) const override {
    fold_job& job = fold_job::of(self);
    reduction_group& group = *job.closes;
    if (group.total_ == nullptr) {
      data& total = group.fold_all();
      const bool is_folded = &total == &group.token_ && !group.failure_;
      self.accesses()[1] = is_folded ? node_access(job.into, mode{}) : node_access(&total, mode::read);
      job.source = is_folded ? nullptr : &total;
      self.processors = job.processors();
      if (&total != &group.token_ && !waits_no_longer(self, total)) return false;
    }
    if (job.source != nullptr) return placing_gate::admit(self);
    group.parts_.threads.mine().count_ready(self);
    self.processors = 0;
    return true;
  }

  /// It need not wait for the contributions to finish if they all went to one copy.
  bool admit_ahead(node& self, memory_id device) const override {
    fold_job& job = fold_job::of(self);
    if (job.closes->total_ == nullptr) {
      job.source = job.closes->only_copy();
      if (job.source == nullptr) return false;
      self.accesses()[1] = node_access(job.source, mode::read);
    }
    return placing_gate::admit_ahead(self, device);
  }

  /// Blocks the node behind the folds into the total. Returns true if it is still the caller's.
  static bool waits_no_longer(node& self, data& total) {
    node_cache& cache = fold_job::of(self).parts->threads.mine().cache;
    const std::uint64_t hold = block_behind(self, current_group(total), cache);
    const readiness state = hold != 0 ? unblock(self, hold) : readiness::ready;
    return (state == readiness::issuable ? unblock(self, one_unfinished) : state) == readiness::ready;
  }

  static const closing_gate instance;
  static const operation_type type;
};

constinit const reduction_group::closing_gate reduction_group::closing_gate::instance{};
constinit const operation_type reduction_group::closing_gate::type = describe_fold(&instance);

reduction_group::reduction_group(const graph_parts& parts, data& target, const reduction_rule& rule,
                                 std::span<const task_ref> earlier)
    : parts_(parts), rule_(rule.shared_from_this()), token_(make_token(target)) {
  if (is_fixed()) return;
  copies_.resize(parts.workers.size() + 1);
  allowed_ = parts.memory.allow_copies(target);
  while (allowed_.copies != parts.workers.size() && turns_.size() != allowed_.copies)
    turns_.push_back(&make_token(target));
  if (std::ranges::all_of(earlier, is_released)) return;
  std::vector<use> uses{{&token_, mode::write}};
  for (data* turn : turns_) uses.push_back({turn, mode::write});
  opening_.emplace(
      parts_.builder.link_operation(fence_operation{}, label("regroup", target.where), uses, earlier));
}

reduction_group::~reduction_group() {
  // A fold that ran ahead has left the copies as they were.
  for (data* copy : total_ != nullptr ? std::span(&total_, 1) : std::span<data*>(copies_)) {
    if (copy != nullptr && copy != &token_) parts_.flow.launch(parts_.handles.link_release(*copy));
  }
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
  if (!rule_->starts_in_tasks) copy.started_by = rule_.get();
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
    absorb(*copies_[size - 2], *copies_[size - 1], linked);
    copies_.pop_back();
    heights_.pop_back();
    ++heights_.back();
  }
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void reduction_group::absorb(data& into, data& from, std::vector<linked_node>& linked) {
  linked.push_back(link_fold(parts_, into, true, from, *rule_));
  linked.push_back(parts_.handles.link_release(from));
}

void reduction_group::link_tree(std::vector<linked_node>& linked) {
  for (std::size_t step = 1; step < copies_.size(); step *= 2) {
    for (std::size_t at = 0; at + step < copies_.size(); at += 2 * step)
      absorb(*copies_[at], *copies_[at + step], linked);
  }
  total_ = copies_.empty() ? &token_ : copies_.front();
}

void reduction_group::close(std::unique_ptr<reduction_group> group, data& target, next_user wanted,
                            std::vector<linked_node>& linked) {
  reduction_group& closing = *group;
  const graph_parts& parts = closing.parts_;
  fold_job job{&parts, closing.rule_, &target, target.has_value, nullptr, wanted, std::move(group)};
  if (closing.is_fixed()) {
    closing.link_tree(linked);
    job.source = closing.total_;
    linked.push_back(job.link(job.uses(*job.source, mode::read)));
    return parts.memory.frees(linked.back().self, *closing.total_);
  }
  for (data* turn : closing.turns_) {
    const std::array uses{use{turn, mode::write}, use{&closing.token_, mode::read}};
    linked.push_back(parts.builder.link_operation(fence_operation{}, label("regroup", target.where), uses));
  }
  const auto link = [&](const submission& fold, std::uint8_t kinds) {
    return parts.builder.link(fold, kinds);
  };
  linked.push_back(
      job.link_through(link, closing_gate::type, job.uses(closing.token_, mode::write), target.where));
  admission& memory = parts.memory;
  memory.return_copies(closing.allowed_);
  memory.frees(linked.back().self, closing.token_);
  for (data* turn : closing.turns_) memory.frees(linked.back().self, *turn);
}

data* reduction_group::only_copy() {
  const std::lock_guard held(lock_);
  const auto exists = [](const data* copy) { return copy != nullptr; };
  if (failure_ || !spare_copies_.empty() || std::ranges::count_if(copies_, exists) != 1) return nullptr;
  data* const copy = *std::ranges::find_if(copies_, exists);
  return holds_subtotal(copy) ? copy : nullptr;
}

data& reduction_group::fold_all() {
  std::vector<linked_node> linked;
  std::ranges::copy(std::exchange(spare_copies_, {}), std::back_inserter(copies_));
  std::erase_if(copies_, [&](data* copy) {
    // The contribution that was to start it may have gone elsewhere.
    const bool unused = copy != nullptr && copy->status.load() == 0;
    if (unused) linked.push_back(parts_.handles.link_release(*copy));
    return unused || copy == nullptr;
  });
  if (failure_) {
    for (data* copy : copies_) linked.push_back(parts_.handles.link_release(*copy));
    copies_.clear();
    coherence::mark_failed(token_, failure_);
  }
  link_tree(linked);
  for (const linked_node each : linked) parts_.flow.launch(each);
  return *total_;
}

reduction_group* reduction_group::closed_by(node& blocked) {
  if (blocked.type != &closing_gate::type) return nullptr;
  reduction_group* const group = fold_job::of(blocked).closes.get();
  return group->total_ == nullptr ? group : nullptr;
}

bool reduction_group::has_subtotal() const { return std::ranges::any_of(copies_, holds_subtotal); }

task reduction_group::fold_early(node& closing) {
  fold_job& last = operation_of<fold_job>(closing);
  const graph_parts& parts = last.closes->parts_;
  copies_reset folded{&parts.values};
  task_ref previous;
  for (data* copy : last.closes->copies_) {
    if (!holds_subtotal(copy)) continue;
    fold_job job{&parts, last.rule, last.into, !folded.copies.empty() || last.into->status.load() != 0, copy};
    std::array uses = job.uses(*copy, mode::read);
    for (use& each : uses) each.how = loosened(each.how);
    previous = ref_of(parts.flow.launch(job.link(uses, {&previous, 1})));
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
    const bool starts_here = (starting_kinds(*group->rule_, copy) & bit(kind)) != 0;
    if (starts_here && copy.started_by != nullptr && kind != processor::cpu) continue;
    if (starts_here && group->rule_->starts_in_tasks) {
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

}  // namespace sidus::detail
