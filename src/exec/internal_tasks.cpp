#include "exec/internal_tasks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"
#include "driver/device_kinds.hpp"
#include "exec/reduction_steps.hpp"

namespace sidus::detail {
namespace {

struct nothing {};

constexpr operation_type describe_empty(node_kind kind) {
  operation_type type = describe_closure<nothing>();
  type.bodies[0] = [](void* /*closure*/, void* /*queue*/, const binding* const* /*bindings*/) {};
  type.kind = kind;
  return type;
}
constexpr operation_type prefetch_type = describe_empty(node_kind::hint);
constexpr operation_type empty_type = describe_empty(node_kind::task);

struct wont_use_operation {
  static constexpr node_kind kind_of_node = node_kind::hint;
  bool start(node& self, const failure_ptr& /*failed_input*/) const {
    values->demote(data_of(self.accesses().front()));
    return true;
  }

  coherence* values;
};

struct join_operation {
  bool start(node& self, const failure_ptr& /*failed_input*/) const {
    for (const task_ref part : parts) {
      const failure_ptr why = failures->failure_of(part);
      if (!why) continue;
      self.failed = true;
      failures->blame_unless_reported(ref_to(self), why);
    }
    return true;
  }
  void ended(const std::exception_ptr& thrown) const {
    if (done) done(thrown);
  }

  failure_log* failures;
  std::vector<task_ref> parts;
  std::function<void(const std::exception_ptr&)> done;
};

struct failure_operation {
  bool start(node& self, const failure_ptr& /*failed_input*/) const {
    parts->flow.fail(self, parts->failures.add(message));
    return true;
  }

  void ended(const std::exception_ptr& thrown) const {
    if (closure) type->callback(closure.get(), thrown);
  }

  const graph_parts* parts;
  std::string message;
  const task_type* type;
  std::shared_ptr<void> closure;
};

std::shared_ptr<void> take_closure(const submission& wanted) {
  const task_type* type = wanted.type;
  if (type == nullptr || type->callback == nullptr) return nullptr;
  const std::align_val_t alignment{type->closure_alignment};
  std::shared_ptr<void> memory(::operator new(type->closure_bytes, alignment),
                               [alignment](void* block) { ::operator delete(block, alignment); });
  type->move(memory.get(), wanted.closure);
  return {memory.get(), [memory, type](void* closure) {
            if (type->destroy != nullptr) type->destroy(closure);
          }};
}

}  // namespace

void internal_tasks::prefetch(data& target, processor kind, int index, std::source_location where) {
  memory_id place = memory_id::host;
  if (kind != processor::cpu) {
    if (parts_.workers.count(kind) == 0) return;
    if (index < 0 || index >= parts_.workers.count(kind)) {
      misuse(where, fmt::format("cannot prefetch \"{}\" to {} device {}: there are {}", target.name,
                                name_of(kind), index, parts_.workers.count(kind)));
    }
    place = parts_.workers.memory_of(kind, index);
  }
  nothing closure;
  const use what{&target, mode::read};
  if (const auto linked =
          plans_.link_hint({label("prefetch", where), &prefetch_type, &closure, {&what, 1}, 0},
                           bit(kind) & parts_.workers.kinds())) {
    linked->self.place = place;
    parts_.flow.launch(*linked);
  }
}

void internal_tasks::contribute_nothing(use total, std::source_location where) {
  nothing closure;
  submitter_.submit({label("identity", where), &empty_type, &closure, {&total, 1}, 0});
}

void internal_tasks::wont_use(data& target, std::source_location where) {
  wont_use_operation operation{&parts_.values};
  const use what{&target, mode::read};
  const auto linked = plans_.link_hint(
      {label("wont_use", where), &type_of_operation<wont_use_operation>, &operation, {&what, 1}, 0}, 0);
  target.future.close();
  if (linked) parts_.flow.launch(*linked);
}

task internal_tasks::join(std::span<const task> parts, std::source_location where,
                          std::function<void(const std::exception_ptr&)> done) {
  if (parts.size() == 1 && !done) return parts.front();
  join_operation operation{&parts_.failures, {}, std::move(done)};
  std::ranges::transform(parts, std::back_inserter(operation.parts), ref_of);
  return submitter_.submit_operation(std::move(operation), label("join", where), {}, parts);
}

task internal_tasks::submit_failure(const submission& wanted, std::string message) {
  std::vector<use> written;
  for (const use& each : wanted.uses) {
    if (each.how != mode::read && each.how != mode::scratch) written.push_back({each.target, mode::write});
  }
  return submitter_.submit_operation(
      failure_operation{&parts_, std::move(message), wanted.type, take_closure(wanted)}, wanted.name, written,
      {wanted.after, wanted.after_count});
}

task internal_tasks::fold(data& into, data& from, const reduction_rule& rule, std::source_location where) {
  if (plans_.is_patchy(into)) {
    return submit_failure(
        into, label("fold", where),
        located(where, fmt::format("\"{}\" is reduced, but only part of it has a value", into.name)));
  }
  const auto submit = [&](const submission& wanted, std::uint8_t processors) {
    return submitter_.link(wanted, processors);
  };
  fold_job job{&parts_, rule.shared_from_this(), &into, plans_.has_value(into), &from};
  return parts_.flow.launch(job.link_through(submit, job.plain_type(), job.uses(from, mode::read), where));
}

}  // namespace sidus::detail
