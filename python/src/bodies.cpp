#include "bodies.hpp"

#include <fmt/core.h>

#include <array>
#include <cstring>

#include <sidus/cuda.hpp>

namespace sidus::python {
namespace {

using compiled_cpu_function = bool (*)(void* const* data, const std::ptrdiff_t* shapes,
                                       const std::ptrdiff_t* strides, const void* arguments);
using compiled_cuda_function = bool (*)(void* const* data, const std::ptrdiff_t* shapes,
                                        const std::ptrdiff_t* strides, const void* arguments, void* stream);

/// The bits of an index into `task_types`.
constexpr unsigned has_cpu_body = 1, has_cuda_body = 2, has_python_cuda_body = 4,
                   has_only_python_cpu_body = 8, returns_future = 16;

constexpr auto task_types = [] {
  const auto run = [](void* closure, void* queue, const detail::binding* const* bindings) {
    (*static_cast<task_closure*>(closure))->run(queue, bindings);
  };
  std::array<detail::task_type, std::size_t{2} * returns_future> types{};
  for (unsigned bits = 0; detail::task_type & type : types) {
    if ((bits & has_cpu_body) != 0) type.bodies[static_cast<std::size_t>(processor::cpu)] = run;
    if ((bits & has_cuda_body) != 0) type.bodies[static_cast<std::size_t>(processor::cuda)] = run;
    type.may_capture = (bits & has_python_cuda_body) == 0;
    // A callback runs once the task's successors are there for other workers to take.
    if ((bits & has_only_python_cpu_body) != 0)
      type.callback = [](void* /*closure*/, const std::exception_ptr& /*failure*/) { step_aside(); };
    type.has_future = (bits++ & returns_future) != 0;
    type.move = &detail::erased<task_closure>::move;
    type.destroy = &detail::erased<task_closure>::destroy;
    type.closure_bytes = sizeof(task_closure);
    type.closure_alignment = alignof(task_closure);
  }
  return types;
}();

}  // namespace

task_work::body::body(nb::handle given) : function(nb::borrow(given)) {
  if (given.is_none() || PyFunction_Check(given.ptr()) != 0) return;
  function = callback("resolve_body")(given);
  if (nb::isinstance<compiled_body>(function)) address = nb::cast<const compiled_body&>(function).address;
}

task_work::task_work(detail::engine& owner, nb::handle cpu, nb::handle cuda, const nb::tuple& arguments)
    : owner_(owner), cpu_(cpu), cuda_(cuda), arguments_(arguments) {
  if ((cpu_.address == 0 && cuda_.address == 0) || arguments.empty()) return;
  const nb::bytes packed(callback("pack_arguments")(arguments));
  packed_arguments_.resize(packed.size() / sizeof(std::uint64_t));
  std::memcpy(packed_arguments_.data(), packed.data(), packed.size());
}

void task_work::check(const label& name) const {
  const auto refuse = [&](const char* problem) {
    detail::misuse(name.where, fmt::format("task \"{}\" {}", name.text, problem));
  };
  if (cpu_.function.is_none() && cuda_.function.is_none()) refuse("has no body; give it cpu= or cuda=");
  for (const body_parameter& each : parameters) {
    if (!each.format || !each.format->is_object()) continue;
    if (cpu_.address != 0 || cuda_.address != 0) refuse("has a compiled body, which can take only arrays");
    if (!cuda_.function.is_none() && each.how != detail::mode::read)
      refuse("has a CUDA body, which can read an object but not write one");
  }
}

const detail::task_type& task_work::type(bool has_future) const {
  return task_types[(cpu_.function.is_none() ? 0 : has_cpu_body) |
                    (cuda_.function.is_none() ? 0 : has_cuda_body) |
                    (cuda_.is_python() ? has_python_cuda_body : 0) |
                    (cpu_.is_python() && cuda_.function.is_none() ? has_only_python_cpu_body : 0) |
                    (has_future ? returns_future : 0)];
}

void task_work::run(void* queue, const detail::binding* const* bindings) const {
  const body& chosen = queue != nullptr ? cuda_ : cpu_;
  void* const stream = queue != nullptr ? static_cast<cuda_queue*>(queue)->stream() : nullptr;
  if (chosen.address != 0) return call_compiled(chosen.address, stream, bindings);
  for (const body_parameter& each : parameters) {
    if (each.producer.block == nullptr) continue;
    if (const detail::failure_ptr why = owner_.failures().failure_of(each.producer))
      detail::failure_log::pass_on(why);
  }
  call_python(chosen.function, stream, bindings);
}

void task_work::call_compiled(std::uintptr_t address, void* stream,
                              const detail::binding* const* bindings) const {
  std::vector<void*> data;
  std::vector<std::ptrdiff_t> shapes;
  std::vector<std::ptrdiff_t> strides;
  for (const body_parameter& each : parameters) {
    if (!each.format) continue;
    const detail::binding& at = **bindings++;
    data.push_back(at.address);
    append_layout(*each.format, at, shapes, strides);
  }
  const void* const arguments = packed_arguments_.data();
  const bool succeeded = stream != nullptr
                             ? reinterpret_cast<compiled_cuda_function>(address)(
                                   data.data(), shapes.data(), strides.data(), arguments, stream)
                             : reinterpret_cast<compiled_cpu_function>(address)(data.data(), shapes.data(),
                                                                                strides.data(), arguments);
  if (!succeeded) throw error("its compiled body did not return true");
}

void task_work::call_python(const nb::object& function, void* stream,
                            const detail::binding* const* bindings) const {
  with_lent_values(owner_, stream != nullptr, [&](lent_values& values) {
    const auto lend = [&](const body_parameter& each) {
      return values.lend(*each.format, each.producer.block != nullptr ? detail::binding{} : **bindings++,
                         each.how);
    };
    nb::list given;
    for (auto next = parameters.begin(); next != parameters.end(); ++next) {
      if (next->format) {
        given.append(lend(*next));
        continue;
      }
      nb::list members;
      for (std::size_t left = next->list_length; left != 0; --left) members.append(lend(*++next));
      given.append(members);
    }
    for (const nb::handle each : arguments_) given.append(each);
    const nb::object returned =
        stream != nullptr
            ? callback("call_on_stream")(function, reinterpret_cast<std::uintptr_t>(stream), given)
            : nb::steal(PyObject_Vectorcall(function.ptr(), PySequence_Fast_ITEMS(given.ptr()), given.size(),
                                            nullptr));
    if (!returned.is_valid()) throw nb::python_error();
    if (PyGen_Check(returned.ptr()) != 0 || PyCoro_CheckExact(returned.ptr()) != 0)
      throw error("its body is a generator or a coroutine, so calling it has done nothing");
  });
}

void bind_bodies(nb::module_& core) {
  nb::class_<compiled_body>(core, "Compiled").def(nb::init<std::uintptr_t, nb::object>());
}

}  // namespace sidus::python
