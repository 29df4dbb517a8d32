#pragma once

// What a task keeps, and how its bodies are called.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "views.hpp"

namespace sidus::python {

/// A C function, which runs without the interpreter's lock. docs/python.md gives its parameters.
struct compiled_body {
  std::uintptr_t address = 0;
  /// What keeps the code loaded.
  nb::object owner;
};

/// One value that a body gets, or the head of a list of those that follow.
struct body_parameter {
  /// Empty for the head of a list.
  wrapped<value_format> format{};
  detail::mode how = detail::mode::read;
  std::size_t list_length = 0;
  /// Set for a local future, which has no binding.
  detail::task_ref producer{};
};

/// It does not change once its task is submitted, since a recording calls the bodies many times.
class task_work final : public python_state {
 public:
  /// Each body is None, a `compiled_body` or a Python function.
  task_work(detail::engine& owner, nb::handle cpu, nb::handle cuda, const nb::tuple& arguments);

  /// Throws `error` if a body cannot take the parameters.
  void check(const label& name) const;
  /// The type of a task whose closure is a `task_closure` to this.
  [[nodiscard]] const detail::task_type& type(bool has_future) const;

  /// `queue` is null on a CPU.
  void run(void* queue, const detail::binding* const* bindings) const;

  std::vector<body_parameter> parameters;

 private:
  struct body {
    explicit body(nb::handle given);
    [[nodiscard]] bool is_python() const { return !function.is_none() && address == 0; }

    nb::object function;
    /// Of a compiled one.
    std::uintptr_t address = 0;
  };

  void call_compiled(std::uintptr_t address, void* stream, const detail::binding* const* bindings) const;
  void call_python(const nb::object& function, void* stream, const detail::binding* const* bindings) const;

  detail::engine& owner_;
  const body cpu_;
  const body cuda_;
  const nb::tuple arguments_;
  /// The arguments as compiled bodies get them.
  std::vector<std::uint64_t> packed_arguments_;
};
using task_closure = retiring_pointer<task_work>;

/// Calls `use(values)` under the interpreter's lock, and turns what Python raises into a task's failure.
template <class Use>
void with_lent_values(detail::engine& owner, bool on_device, Use use) {
  std::exception_ptr failure;
  {
    const body_lock locked;
    delete_retired();
    lent_values values(owner, on_device);
    try {
      use(values);
      values.commit();
    } catch (const nb::python_error& raised) {
      failure = as_failure(raised);
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void bind_bodies(nb::module_& core);

}  // namespace sidus::python
