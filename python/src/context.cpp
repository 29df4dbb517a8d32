#include "context.hpp"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <thread>

#include "runtime.hpp"
#include "tasks.hpp"

namespace sidus::python {
namespace {

/// Ends a handle without waiting, even if it borrows.
struct owned_handle {
  owned_handle(python_runtime& maker, detail::data_pointer made, nb::object lender)
      : home(maker), target(std::move(made)), memory(std::move(lender)) {}
  ~owned_handle() {
    if (!memory.is_none()) home.release_borrower(std::move(target), std::move(memory));
  }
  owned_handle(const owned_handle&) = delete;
  owned_handle& operator=(const owned_handle&) = delete;

  python_runtime& home;
  detail::data_pointer target;
  nb::object memory;
};

/// An acquired value.
struct acquisition {
  acquisition(python_runtime& home, detail::access_guard granted)
      : held(std::move(granted)), values(home.engine(), false) {}

  detail::access_guard held;
  lent_values values;
};

/// `lengths` has the pieces along each of the engine's dimensions.
std::vector<python_handle> partition(context& self, const python_handle& parent,
                                     const std::vector<std::vector<std::size_t>>& lengths) {
  const context_call call(self, on_signal::carry_on);
  const detail::use whole = checked_use(self, parent, detail::mode::read, label("partition", call.where));
  std::vector<detail::cut> cuts;
  cuts.reserve(lengths.size());
  for (const auto& pieces : lengths) cuts.push_back({cuts.size(), true, pieces.size(), pieces});
  const auto parts =
      std::make_shared<detail::partition_parts>(self.partition(whole.target, cuts, call.where));
  const wrapped<runtime_object> owner(make_object<runtime_object>(self, parts));
  owner->parent = parent.owner.object();
  std::vector<python_handle> children;
  children.reserve(parts->children.size());
  for (const auto& child : parts->children) children.push_back({child.get(), parent.format, owner});
  return children;
}

/// Returns the value, and what `release` takes. Both are None on a rank that does not get the access.
std::pair<nb::object, nb::object> acquire(context& self, const python_handle& handle, int mode,
                                          std::optional<int> only_on) {
  const auto how = static_cast<detail::mode>(mode);
  context_call call(self);
  detail::use wanted = checked_use(self, handle, how, label("acquire", call.where));
  call.unlock();
  detail::access_guard granted = self.acquire(wanted, only_on, call.where);
  call.lock();
  if (!granted) return {nb::none(), nb::none()};
  const auto held = std::make_shared<acquisition>(self.local(), std::move(granted));
  const wrapped<runtime_object> owner(make_object<runtime_object>(self, held));
  owner->parent = nb::make_tuple(handle.owner.object(), handle.format.object());
  return {held->values.lend(*handle.format, *detail::host_binding(wanted.target), how), owner.object()};
}

void release(runtime_object& acquired) {
  const auto ends = [](runtime_object* held) { held->end_now(); };
  const std::unique_ptr<runtime_object, decltype(ends)> ending(&acquired, ends);
  if (const auto* held = acquired.state<acquisition>()) held->values.commit();
}

void copy(context& self, const python_handle& to, const python_handle& from) {
  const context_call call(self);
  const label name("copy", call.where);
  self.copy(checked_use(self, to, detail::mode::write, name),
            checked_use(self, from, detail::mode::read, name), call.where);
}

void discard(context& self, const python_handle& handle) {
  const context_call call(self, on_signal::carry_on);
  self.discard(checked_use(self, handle, detail::mode::write, label("discard", call.where)), call.where);
}

void wait(context& self) {
  {
    context_call call(self);
    call.unlock();
    self.wait(call.where);
  }
  self.local().tidy_up();
  self.local().forget_ended_borrowers();
}

/// Returns the recording's owner, which keeps the handles that the round names.
nb::object record(context& self, const nb::callable& submit_round) {
  context_call call(self, on_signal::carry_on);
  const nb::set named;
  std::vector<nb::set>& open = self.local().recorded_owners;
  const auto submit_and_note = [&] {
    call.lock();
    open.push_back(named);
    const auto close = [&](void* /*unused*/) {
      std::erase_if(open, [&](nb::handle each) { return each.is(named); });
    };
    const std::unique_ptr<void, decltype(close)> closer(&open, close);
    submit_round();
  };
  const auto made = std::make_shared<recording>(self.record(submit_and_note, call.where));
  call.lock();
  const wrapped<runtime_object> owner(make_object<runtime_object>(self, made));
  owner->parent = named;
  return owner.object();
}

void replay(context& self, const runtime_object& round, std::size_t rounds) {
  context_call call(self, on_signal::interrupt_short_waits);
  call.unlock();
  self.replay(*round.state<recording>(), rounds, call.where);
}

void wait_for_handle(const python_handle& self) {
  context_call call(*self.owner->runtime);
  call.unlock();
  detail::wait_for(self.target, true, call.where);
}

std::vector<std::size_t> shape_of(const python_handle& self) {
  std::vector<std::size_t> shape;
  shape.reserve(self.format->axes.size());
  for (const std::size_t dimension : self.format->axes)
    shape.push_back(detail::extent_of(self.target, dimension));
  return shape;
}

}  // namespace

void context::wait_for_callers() const {
  while (callers != 0) {
    const nb::gil_scoped_release unlocked;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

context_call::context_call(context& used, on_signal policy) : engine_call(policy), used_(used) {
  used.local().tidy_up();
  used.require_open(where);
  ++used.callers;
}

context_call::~context_call() {
  lock();
  --used_.callers;
  if (was_interrupted()) used_.note_interruption();
}

runtime_object::runtime_object(context& maker, std::shared_ptr<void> state)
    : runtime(maker.local().wrapper()), is_distributed(maker.is_distributed()), state_(std::move(state)) {}

runtime_object::~runtime_object() {
  if (state_) runtime->dispose(std::move(state_), is_distributed);
}

detail::registration describe_handle(const label& name, const value_format& format,
                                     std::span<const std::size_t> extents) {
  if (!format.is_object()) return {name, format.element_bytes, extents};
  detail::registration wanted = detail::describe<pickle, 0>(name, {});
  wanted.borrowed = true;
  wanted.address = &nb::cast<pickle&>(format.memory);
  return wanted;
}

python_handle own_handle(context& maker, detail::data_pointer made, nb::handle format) {
  const wrapped<value_format> known(format);
  detail::data* const target = made.get();
  const auto state = std::make_shared<owned_handle>(maker.local(), std::move(made), known->memory);
  return {target, known, wrapped<runtime_object>(make_object<runtime_object>(maker, state))};
}

detail::use checked_use(context& user, const python_handle& handle, detail::mode how, const label& name) {
  const char* problem = nullptr;
  if (&*handle.owner->runtime != &user.local()) {
    problem = "a handle of another runtime";
  } else if (handle.owner->is_distributed != user.is_distributed()) {
    problem = user.is_distributed() ? "which the runtime made; a cluster takes the handles that it has made"
                                    : "which a cluster made; give it to that cluster";
  } else if (handle.format->read_only && how != detail::mode::read) {
    problem = "whose array is read-only";
  }
  if (problem != nullptr) {
    detail::misuse(name.where, fmt::format("\"{}\" was given \"{}\", {}", name.text,
                                           detail::name_of(handle.target), problem));
  }
  user.local().keep_for_recording(handle.owner);
  return {handle.target, how};
}

void bind_context(nb::module_& core) {
  nb::class_<runtime_object>(core, "Owner").def("release", &release);
  nb::class_<python_handle>(core, "Data")
      .def_prop_ro("name", [](const python_handle& self) { return detail::name_of(self.target); })
      .def_prop_ro("shape", &shape_of)
      .def_prop_ro("format", [](const python_handle& self) { return self.format.object(); })
      .def("wait", &wait_for_handle);
  nb::class_<context>(core, "Context")
      .def("submit", &submit, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def("partition", &partition)
      .def("acquire", &acquire, nb::arg(), nb::arg(), nb::arg().none())
      .def("copy", &copy)
      .def("discard", &discard)
      .def("wait", &wait)
      .def("record", &record)
      .def("replay", &replay);
}

}  // namespace sidus::python
