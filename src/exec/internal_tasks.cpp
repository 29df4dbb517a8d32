// The tasks that the engine itself submits: copies, hints, joins and failures.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

struct copy_job {
  static void on_host(void* closure, void* /*queue*/, const binding* const* /*bindings*/) {
    const auto [to, from] = *static_cast<copy_job*>(closure);
    if (to == from) return;
    if (from->object != nullptr) {
      std::vector<std::byte> packed(from->bytes());
      pack_object(*from, packed);
      return to->object->unpack(packed, to->host.address);
    }
    const layout& shape = from->shape;
    for (std::size_t run = 0; run != shape.run_count(); ++run) {
      to->shape.unpack({from->host_bytes() + shape.run_offset(run), shape.run_bytes()},
                       run * shape.run_bytes(), to->host_bytes());
    }
  }

  static void on_device(void* closure, void* queue, const binding* const* bindings) {
    const auto [to, from] = *static_cast<copy_job*>(closure);
    if (to != from && from->bytes() != 0)
      static_cast<stream*>(queue)->copy(bindings[0]->address, bindings[1]->address, from->bytes());
  }

  data* to;
  data* from;
};

constexpr operation_type describe_copy(bool on_devices) {
  operation_type type = describe_closure<copy_job>();
  type.bodies[0] = &copy_job::on_host;
  if (on_devices) type.bodies[1] = type.bodies[2] = &copy_job::on_device;
  return type;
}
constexpr operation_type array_copy = describe_copy(true);
constexpr operation_type object_copy = describe_copy(false);

struct nothing {};

constexpr operation_type describe_empty(bool hint) {
  operation_type type = describe_closure<nothing>();
  type.bodies[0] = [](void* /*closure*/, void* /*queue*/, const binding* const* /*bindings*/) {};
  type.hint = hint;
  return type;
}
constexpr operation_type prefetch_type = describe_empty(true);
constexpr operation_type empty_type = describe_empty(false);

struct wont_use_operation {
  static constexpr bool is_hint = true;
  static bool start(engine& runtime, node& self, const failure_ptr& /*failed_input*/) {
    runtime.values().demote(data_of(self.accesses().front()));
    return true;
  }
};

struct join_operation {
  bool start(engine& runtime, node& self, const failure_ptr& /*failed_input*/) const {
    for (const task_ref part : parts) {
      const failure_ptr why = runtime.failures().failure_of(part);
      if (!why) continue;
      self.failed = true;
      runtime.failures().blame_unless_reported(ref_to(self), why);
    }
    return true;
  }
  void ended(const std::exception_ptr& thrown) const {
    if (done) done(thrown);
  }

  std::vector<task_ref> parts;
  std::function<void(const std::exception_ptr&)> done;
};

struct failure_operation {
  bool start(engine& runtime, node& self, const failure_ptr& /*failed_input*/) const {
    runtime.fail(self, runtime.failures().add(message));
    return true;
  }

  void ended(const std::exception_ptr& thrown) const {
    if (closure) type->callback(closure.get(), thrown);
  }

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

std::string describe_extents(const layout& shape) {
  std::string text;
  for (std::size_t d = 0; d != shape.rank(); ++d)
    text += fmt::format("{}{}", d != 0 ? " by " : "", shape.extents()[d]);
  return text;
}

}  // namespace

void engine::check_copy(std::span<const use> to, std::span<const use> from, std::source_location where) {
  if (to.size() != from.size())
    misuse(where, fmt::format("cannot copy {} handles into {}", from.size(), to.size()));
  for (std::size_t index = 0; index != to.size(); ++index) {
    const data& target = *to[index].target;
    const data& source = *from[index].target;
    if (std::equal(target.shape.extents(), target.shape.extents() + target.shape.rank(),
                   source.shape.extents()))
      continue;
    misuse(where, fmt::format("cannot copy \"{}\", of {} elements, into \"{}\", of {}", source.name,
                              describe_extents(source.shape), target.name, describe_extents(target.shape)));
  }
}

task engine::copy_through(const std::function<task(const submission&)>& sink, data& to, data& from,
                          std::source_location where) {
  copy_job job{&to, &from};
  const std::array uses{use{&to, mode::write}, use{&from, mode::read}};
  return sink(
      {label("sidus::copy", where), from.object != nullptr ? &object_copy : &array_copy, &job, uses, 0});
}

void engine::prefetch(data& target, processor kind, int index, std::source_location where) {
  memory_id place = memory_id::host;
  if (kind != processor::cpu) {
    if (workers(kind) == 0) return;
    if (index < 0 || index >= workers(kind)) {
      misuse(where, fmt::format("cannot prefetch \"{}\" to {} device {}: there are {}", target.name,
                                name_of(kind), index, workers(kind)));
    }
    place = static_cast<memory_id>(1 + index + (kind == processor::opencl ? workers(processor::cuda) : 0));
  }
  nothing closure;
  const use what{&target, mode::read};
  if (const auto linked = planner_.link_hint(
          {label("prefetch", where), &prefetch_type, &closure, {&what, 1}, 0}, bit(kind) & processors_)) {
    linked->self.place = place;
    launch(*linked);
  }
}

void engine::contribute_nothing(use total, std::source_location where) {
  nothing closure;
  submit({label("identity", where), &empty_type, &closure, {&total, 1}, 0});
}

void engine::wont_use(data& target, std::source_location where) {
  wont_use_operation operation;
  const use what{&target, mode::read};
  const auto linked = planner_.link_hint(
      {label("wont_use", where), &type_of_operation<wont_use_operation>, &operation, {&what, 1}, 0}, 0);
  target.future.close();
  if (linked) launch(*linked);
}

task engine::join(std::span<const task> parts, std::source_location where,
                  std::function<void(const std::exception_ptr&)> done) {
  if (parts.size() == 1 && !done) return parts.front();
  join_operation operation{{}, std::move(done)};
  std::ranges::transform(parts, std::back_inserter(operation.parts), ref_of);
  return launch(link_operation(std::move(operation), label("join", where), {}, parts));
}

task engine::submit_failure(const submission& wanted, std::string message) {
  std::vector<use> written;
  for (const use& each : wanted.uses) {
    if (each.how != mode::read && each.how != mode::scratch) written.push_back({each.target, mode::write});
  }
  return launch(link_operation(failure_operation{std::move(message), wanted.type, take_closure(wanted)},
                               wanted.name, written, {wanted.after, wanted.after_count}));
}

}  // namespace sidus::detail
