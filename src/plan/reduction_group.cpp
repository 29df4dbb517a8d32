#include "plan/reduction_group.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

constexpr auto bound_mode =
    static_cast<mode>(static_cast<unsigned>(mode::reduce) | static_cast<unsigned>(mode::read_write));
constexpr auto starting_mode =
    static_cast<mode>(static_cast<unsigned>(mode::reduce) | static_cast<unsigned>(mode::write));
/// Folds free memory and are on the critical path.
constexpr int fold_priority = 1 << 20;

std::size_t run_length(const layout& shape) { return shape.run_bytes() / shape.element_bytes(); }

void start_from_identity(const reduction_rule& rule, data& target) {
  if (const auto* coded = dynamic_cast<const coded_rule*>(&rule))
    return coded->start_on(nullptr, target, target.host);
  const layout& shape = target.shape;
  for (std::size_t run = 0; run != shape.run_count(); ++run)
    rule.start(target.host_bytes() + shape.run_offset(run), run_length(shape));
}

/// Only orders: contributions behind the handle's earlier users, or before the node that closes their group.
struct group_fence {
  static constexpr bool only_orders = true;
  static bool start(engine& /*runtime*/, node& /*self*/, const failure_ptr& /*failed_input*/) { return true; }
};

/// Has the next contribution to each of these copies start it again.
struct copies_reset {
  bool start(engine& runtime, node& /*self*/, const failure_ptr& /*failed_input*/) const {
    for (data* copy : copies) runtime.values().forget(*copy);
    return true;
  }

  std::vector<data*> copies;
};

bool holds_subtotal(const data* copy) { return copy != nullptr && copy->status.load() != 0; }

}  // namespace

/// Its node updates `into`, and reads the other handle.
struct reduction_group::fold_job {
  static void run(void* closure, void* queue, const binding* const* bindings) {
    const fold_job& job = *static_cast<fold_job*>(closure);
    if (job.source == nullptr) return;
    if (const coded_rule* coded = job.coded()) {
      auto* const line = static_cast<stream*>(queue);
      // The program's start need not be neutral, so it is left out if it can be.
      if (!job.into_has_value && coded->copy_on(line, *job.into, *job.source, bindings)) return;
      if (!job.into_has_value) coded->start_on(line, *job.into, *bindings[0]);
      return coded->fold_on(line, *job.into, *job.source, bindings);
    }
    const layout& shape = job.into->shape;
    if (!job.into_has_value) start_from_identity(*job.rule, *job.into);
    const auto* from = static_cast<const std::byte*>(bindings[1]->address);
    for (std::size_t run = 0; run != shape.run_count(); ++run) {
      job.rule->fold(job.into->host_bytes() + shape.run_offset(run), from + run * shape.run_bytes(),
                     run_length(shape));
    }
  }

  static std::uint64_t unfold(engine& runtime, node& self) {
    reduction_group& group = *operation_of<fold_job>(self).closes;
    data& total = group.fold_all();
    const bool is_all_folded = &total == &group.token_ && !group.failure_;
    self.accesses()[1] = is_all_folded ? node_access(&self.accesses().front().target(), mode{})
                                       : node_access(&total, mode::read);
    self.type = &type;
    if (is_all_folded) return 0;
    fold_job& job = operation_of<fold_job>(self);
    job.source = &total;
    self.processors = job.processors(runtime);
    job.choose_streams(self);
    return &total == &group.token_ ? 0 : block_behind(self, current_group(total), runtime.mine().cache);
  }

  static bool does_without(node& self, const failure& input) {
    fold_job& job = operation_of<fold_job>(self);
    if (input.absent_from != job.into || !std::exchange(job.into_has_value, false)) return false;
    self.accesses().front() = node_access(job.into, mode::write);
    return true;
  }

  static constexpr operation_type describe(bool closing) {
    operation_type made = describe_closure<fold_job>();
    made.bodies[0] = made.bodies[1] = made.bodies[2] = &run;
    made.gated = closing;  // So it has room for the notes of a device task.
    made.quiet = true;
    made.does_without = &does_without;
    if (closing) made.unfold = &unfold;
    return made;
  }
  static const operation_type type;
  static const operation_type closing_type;

  [[nodiscard]] const coded_rule* coded() const { return dynamic_cast<const coded_rule*>(rule.get()); }

  [[nodiscard]] std::uint8_t processors(const engine& runtime) const {
    const coded_rule* bodies = coded();
    if (bodies == nullptr) return runtime.processors() & bit(processor::cpu);
    return runtime.processors() & bodies->folds_on & (into_has_value ? bodies->folds_on : bodies->starts_on);
  }

  void choose_streams(node& self) const {
    if (!self.has_device_body()) return;
    node::device_notes notes = coded()->streams;
    notes.sequence = self.notes().sequence;
    self.set_notes(notes);
  }

  [[nodiscard]] linked_node link(engine& runtime, data& from) {
    source = &from;
    const std::array named = uses(from, mode::read);
    const linked_node linked = runtime.link_unchecked(
        {label("fold", into->where), &type, this, named, fold_priority}, processors(runtime));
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

constinit const operation_type reduction_group::fold_job::type = describe(false);
constinit const operation_type reduction_group::fold_job::closing_type = describe(true);

reduction_group::reduction_group(engine& runtime, data& target, const reduction_rule& rule)
    : runtime_(runtime),
      rule_(rule.shared_from_this()),
      coded_(dynamic_cast<const coded_rule*>(&rule)),
      token_(make_token(target)) {
  if (is_fixed()) return;
  copies_.resize(static_cast<std::size_t>(runtime.workers(processor::cpu)) + runtime.device_count() + 1);
  allowed_ = runtime.admissions().allow_copies(target);
  while (allowed_.copies != runtime.copy_slots() && turns_.size() != allowed_.copies)
    turns_.push_back(&make_token(target));
  if (coded_ != nullptr) follow_earlier_users(target);
}

void reduction_group::follow_earlier_users(data& target) {
  const std::vector<task_ref> earlier = current_group(target);
  if (std::ranges::all_of(earlier, is_released)) return;
  std::vector<use> uses{{&token_, mode::write}};
  for (data* turn : turns_) uses.push_back({turn, mode::write});
  group_fence operation;
  const submission fence{label("regroup", target.where), &type_of_operation<group_fence>, &operation, uses,
                         0};
  node& opening = runtime_.link_unchecked(fence, 0).self;
  opening_.emplace(linked_node{opening, block_behind(opening, earlier, runtime_.mine().cache)});
}

reduction_group::~reduction_group() {
  if (total_ != nullptr && total_ != &token_) runtime_.launch(runtime_.link_release(*total_));
  for (data* turn : turns_) runtime_.destroy_private(*turn);
  runtime_.destroy_private(token_);
}

data& reduction_group::make_token(const data& target) {
  if (!target.foreign) return make_copy(target);
  // The planner's lock is held, so the layout's functions must not be called.
  data& token = *runtime_
                     .create_private({label(target.name, target.where),
                                      target.shape.element_bytes(),
                                      {target.shape.extents(), target.shape.rank()}})
                     .release();
  token.foreign = token.has_value = true;
  token.outside = target.outside->stand_in(token);
  token.contributes_to = this;
  return token;
}

data& reduction_group::make_copy(const data& like) {
  data& copy = *runtime_.create_like(like).release();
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
  linked.push_back(fold_job{rule_, &into, true}.link(runtime_, from));
  linked.push_back(runtime_.link_release(from));
}

void reduction_group::close(std::unique_ptr<reduction_group> group, data& target,
                            std::vector<linked_node>& linked) {
  reduction_group& closing = *group;
  engine& runtime = closing.runtime_;
  for (data* turn : closing.turns_) {
    group_fence operation;
    const std::array uses{use{turn, mode::write}, use{&closing.token_, mode::read}};
    linked.push_back(runtime.link_unchecked(
        {label("regroup", target.where), &type_of_operation<group_fence>, &operation, uses, 0}, 0));
  }
  fold_job job{closing.rule_, &target, target.has_value, std::move(group)};
  const std::array uses = job.uses(closing.token_, mode::write);
  linked.push_back(runtime.link_unchecked(
      {label("fold", target.where), &fold_job::closing_type, &job, uses, fold_priority}, 0));
  admission& memory = runtime.admissions();
  memory.return_copies(closing.allowed_);
  memory.frees(linked.back().self, closing.token_);
  for (data* each : closing.is_fixed() ? closing.copies_ : closing.turns_)
    memory.frees(linked.back().self, *each);
}

data& reduction_group::fold_all() {
  std::vector<linked_node> linked;
  std::erase_if(copies_, [&](data* copy) {
    // The contribution that was to start it may have gone elsewhere.
    const bool unused = copy != nullptr && coded_ != nullptr && copy->status.load() == 0;
    if (unused) linked.push_back(runtime_.link_release(*copy));
    return unused || copy == nullptr;
  });
  if (failure_) {
    for (data* copy : copies_) linked.push_back(runtime_.link_release(*copy));
    coherence::mark_failed(token_, failure_);
  }
  for (std::size_t step = 1; !failure_ && step < copies_.size(); step *= 2) {
    for (std::size_t at = 0; at + step < copies_.size(); at += 2 * step)
      link_fold(*copies_[at], *copies_[at + step], linked);
  }
  total_ = failure_ || copies_.empty() ? &token_ : copies_.front();
  for (const linked_node each : linked) runtime_.launch(each);
  return *total_;
}

reduction_group* reduction_group::closed_by(node& blocked) {
  return blocked.type == &fold_job::closing_type ? operation_of<fold_job>(blocked).closes.get() : nullptr;
}

bool reduction_group::has_subtotal() const { return std::ranges::any_of(copies_, holds_subtotal); }

task reduction_group::fold_early(node& closing) {
  fold_job& last = operation_of<fold_job>(closing);
  engine& runtime = last.closes->runtime_;
  const label name("fold", last.into->where);
  copies_reset folded;
  task previous;
  for (data* copy : last.closes->copies_) {
    if (!holds_subtotal(copy)) continue;
    fold_job job{last.rule, last.into, !folded.copies.empty() || last.into->status.load() != 0, {}, copy};
    std::array uses = job.uses(*copy, mode::read);
    for (use& each : uses) each.how = loosened(each.how);
    const linked_node linked = runtime.link(
        {name, &fold_job::type, &job, uses, fold_priority, {}, &previous, 1}, job.processors(runtime));
    operation_of<fold_job>(linked.self).choose_streams(linked.self);
    previous = runtime.launch(linked);
    folded.copies.push_back(copy);
  }
  last.into_has_value = true;
  closing.accesses().front() = node_access(last.into, mode::read_write);
  return runtime.launch(runtime.link_operation(std::move(folded), name, {}, {&previous, 1}));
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
    if (group->coded_ != nullptr && (group->coded_->starts_on & bit(kind)) != 0) {
      if (!access.repeats()) access = node_access(&copy, starting_mode);
      continue;
    }
    const node_access first(&copy, mode::write);
    group->runtime_.values().use_on_host({&first, 1}, who, [&] { start_from_identity(*group->rule_, copy); });
  }
}

void reduction_group::fail(data& copy, const failure_ptr& why) {
  if (is_fixed()) return coherence::mark_failed(copy, why);
  // The copy is left as it is, or the worker's later contributions would be skipped for reading it.
  const std::lock_guard held(lock_);
  if (!failure_) failure_ = why;
}

void check_reducible(const data& target, std::source_location where) {
  if (target.object != nullptr && target.object->create == nullptr) {
    misuse(where,
           fmt::format("\"{}\" cannot be reduced, as its type has no default constructor", target.name));
  }
}

task submit_fold(engine& runtime, data& into, data& from, const reduction_rule& rule,
                 std::source_location where) {
  if (runtime.plans().is_patchy(into)) {
    return runtime.submit_failure(
        into, label("fold", where),
        located(where, fmt::format("\"{}\" is reduced, but only part of it has a value", into.name)));
  }
  reduction_group::fold_job job{rule.shared_from_this(), &into, runtime.plans().has_value(into), {}, &from};
  const std::array uses = job.uses(from, mode::read);
  return runtime.launch(
      runtime.link({label("fold", where), &reduction_group::fold_job::type, &job, uses, fold_priority},
                   job.processors(runtime)));
}

}  // namespace sidus::detail
