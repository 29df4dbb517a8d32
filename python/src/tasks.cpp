#include "tasks.hpp"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "reductions.hpp"
#include "runtime.hpp"

namespace sidus::python {
namespace {

python_access access_to(const python_handle& handle, int mode) {
  return {.how = static_cast<detail::mode>(mode), .handles = {handle}};
}

python_access access_to_all(std::vector<python_handle> handles, int mode, bool is_list,
                            const std::vector<python_rule>& rules) {
  python_access made{static_cast<detail::mode>(mode), is_list, std::move(handles)};
  for (const python_rule& each : rules) made.rules.push_back(each.rule);
  return made;
}

python_access scratch_access(nb::handle format, const std::vector<std::size_t>& extents) {
  python_access made{.how = detail::mode::scratch, .format = wrapped<value_format>(format)};
  made.scratch = {made.format->element_bytes, std::min(extents.size(), detail::max_rank)};
  std::copy_n(extents.begin(), made.scratch.rank, made.scratch.extents);
  return made;
}

python_access future_access(const std::vector<python_task>& producers, const nb::list& formats,
                            bool is_list) {
  python_access made{.is_list = is_list};
  for (const python_task& each : producers)
    made.futures.emplace_back(each.submitted, wrapped<value_format>(formats[made.futures.size()]));
  return made;
}

python_access result_access(nb::handle format) {
  return {.how = detail::mode::write, .format = wrapped<value_format>(format)};
}

task_options make_options(const std::vector<python_task>& after, std::optional<int> rank,
                          std::optional<int> cores, bool has_future) {
  task_options made{{}, rank, cores, has_future};
  for (const python_task& each : after) made.after.push_back(each.submitted);
  return made;
}

void wait_for_task(const python_task& self, std::optional<double> timeout) {
  if (detail::door::runtime_of(self.submitted) == 0) return;  // Another rank runs it.
  // A failure outlasts the runtime, as a future's value does.
  detail::engine& owner = self.runtime->engine();
  if (owner.stopped()) return owner.failures().rethrow(detail::ref_of(self.submitted));
  context_call call(*self.runtime);
  call.limit(timeout);
  call.unlock();
  self.submitted.wait(call.where);
}

}  // namespace

prepared_task::prepared_task(context& user, const label& name, const nb::tuple& accesses, nb::handle cpu,
                             nb::handle cuda, const nb::tuple& arguments, int priority, nb::handle options)
    : closure_(new task_work(user.local().engine(), cpu, cuda, arguments)),
      submission_{name, nullptr, &closure_, {}, priority} {
  uses_.reserve(accesses.size());
  closure_->parameters.reserve(accesses.size());
  for (const nb::handle each : accesses) {
    const python_access* access = nullptr;
    if (!nb::try_cast(each, access, false) || access == nullptr) {
      const std::string text = fmt::format(
          "\"{}\" was given {}; give whole arrays to for_each(), wrap handles in read(), write() or "
          "read_write(), name the body with cpu= or "
          "cuda=, and put plain values in args=",
          name.text, nb::repr(each).c_str());
      throw nb::type_error(text.c_str());
    }
    add(user, *access);
  }
  static const task_options usual;
  const task_options& chosen = options.is_none() ? usual : nb::cast<const task_options&>(options);
  after_.insert(after_.end(), chosen.after.begin(), chosen.after.end());
  if (chosen.cores) cores(*chosen.cores, name.where).narrow(submission_.workers);
  if (chosen.rank) {
    rank_ = {detail::rank_choice::rule::named, *chosen.rank};
    submission_.executor = &rank_;
  }
  closure_->check(name);
  submission_.type = &closure_->type(chosen.has_future);
  submission_.uses = uses_;
  submission_.after = after_.data();
  submission_.after_count = after_.size();
}

void prepared_task::add(context& user, const python_access& access) {
  std::vector<body_parameter>& parameters = closure_->parameters;
  if (access.is_list) parameters.push_back({.list_length = access.handles.size() + access.futures.size()});
  if (access.format) {
    uses_.push_back({nullptr, access.how, access.how == detail::mode::scratch ? &access.scratch : nullptr});
    parameters.push_back({access.format, access.how});
  }
  for (const auto& [producer, format] : access.futures) {
    if (user.is_distributed() ||
        detail::door::runtime_of(producer) != user.local().engine().threads().serial())
      detail::misuse(submission_.name.where, "a future can be read only where it was spawned");
    after_.push_back(producer);
    parameters.push_back({.format = format, .producer = detail::ref_of(producer)});
  }
  for (std::size_t index = 0; index != access.handles.size(); ++index) {
    uses_.push_back(checked_use(user, access.handles[index], access.how, submission_.name));
    if (access.how == detail::mode::reduce) uses_.back().details = access.rules.at(index).get();
    parameters.push_back({access.handles[index].format, access.how});
  }
}

python_task submit(context& self, std::string_view name, const nb::tuple& accesses, nb::handle cpu,
                   nb::handle cuda, const nb::tuple& arguments, int priority, nb::handle options) {
  context_call call(self);
  const prepared_task prepared(self, label(name, call.where), accesses, cpu, cuda, arguments, priority,
                               options);
  // A body that is far ahead of the workers sleeps, and no listener hears of that.
  if (detail::this_thread.inside_runtime) call.unlock();
  const task submitted = self.submit(prepared.submission());
  call.lock();
  return {submitted, self.local().wrapper()};
}

void bind_tasks(nb::module_& core) {
  nb::class_<python_task>(core, "Task", "A submitted task, which is free to drop.")
      .def(
          "done", [](const python_task& self) { return self.submitted.done(); },
          "Return whether the task has ended, well or not. On a rank that does not run it, it has.")
      .def(
          "cancel", [](const python_task& self) { self.submitted.cancel(python_line()); },
          "Skip the task unless it has started. It then fails with CancelledError.")
      .def("wait", &wait_for_task, nb::arg("timeout") = nb::none(),
           "Wait for the task. Raise TaskError if it failed, or TimeoutError after so many "
           "seconds.");
  nb::class_<python_access>(core, "Access", "Data and what a task does to it, as read() and its like return.")
      .def_prop_ro("mode", [](const python_access& self) { return static_cast<int>(self.how); })
      .def_ro("is_list", &python_access::is_list)
      .def_prop_ro("handles", [](const python_access& self) { return self.handles; });
  const nb::class_<task_options> options(core, "Options");
  core.def("access_to", &access_to)
      .def("access_to_all", &access_to_all)
      .def("scratch_access", &scratch_access)
      .def("future_access", &future_access)
      .def("result_access", &result_access)
      .def("make_options", &make_options, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg());
}

}  // namespace sidus::python
