#pragma once

// Turns the arguments of `submit` into the engine's submission.

#include <memory>
#include <string_view>
#include <vector>

#include "bodies.hpp"
#include "context.hpp"

namespace sidus::python {

/// A submitted task.
struct python_task {
  task submitted;
  wrapped<python_runtime> runtime;
};

/// What one parameter of a body stands for.
struct python_access {
  detail::mode how = detail::mode::read;
  /// The body gets a list, even of one.
  bool is_list = false;
  std::vector<python_handle> handles{};
  /// For a reduction, the rule of each handle.
  std::vector<std::shared_ptr<const detail::reduction_rule>> rules{};
  /// Local futures, which have no handles: the task of each, and the format that has its cell.
  std::vector<std::pair<task, wrapped<value_format>>> futures{};
  /// Set for scratch memory, and for the result of a cluster's `spawn`, which have no handle yet.
  wrapped<value_format> format{};
  detail::scratch_shape scratch{};
};

/// The parts of a task that most tasks leave out.
struct task_options {
  std::vector<task> after;
  std::optional<int> rank;
  std::optional<int> cores;
  bool has_future = false;
};

class prepared_task {
 public:
  /// `options` is None or wraps `task_options`. Throws for a mistake in the arguments.
  prepared_task(context& user, const label& name, const nb::tuple& accesses, nb::handle cpu, nb::handle cuda,
                const nb::tuple& arguments, int priority, nb::handle options);
  prepared_task(const prepared_task&) = delete;
  prepared_task& operator=(const prepared_task&) = delete;

  [[nodiscard]] const detail::submission& submission() const { return submission_; }

 private:
  void add(context& user, const python_access& access);

  task_closure closure_;
  std::vector<detail::use> uses_;
  std::vector<task> after_;
  detail::rank_choice rank_;
  detail::submission submission_;
};

python_task submit(context& self, std::string_view name, const nb::tuple& accesses, nb::handle cpu,
                   nb::handle cuda, const nb::tuple& arguments, int priority, nb::handle options);

void bind_tasks(nb::module_& core);

}  // namespace sidus::python
