#include "runtime.hpp"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/settings.hpp"
#include "erased.hpp"

namespace sidus::python {
namespace {

using runtime_calls = detail::door::erased::of_runtime<runtime>;

template <class Value>
bool read_setting(std::string_view /*name*/, nb::handle given, Value& value) {
  return nb::try_cast(given, value);
}
/// A number of bytes, or a text such as "4G".
bool read_setting(std::string_view name, nb::handle given, std::size_t& bytes) {
  std::string_view text;
  if (!nb::try_cast(given, text)) return nb::try_cast(given, bytes);
  bytes = detail::parse_size(name, text, text);
  return true;
}
bool read_setting(std::string_view name, nb::handle given, std::vector<std::size_t>& sizes) {
  const bool is_list = nb::isinstance<nb::list>(given) || nb::isinstance<nb::tuple>(given);
  for (const nb::handle each : is_list ? nb::tuple(given) : nb::make_tuple(given)) {
    if (!read_setting(name, each, sizes.emplace_back())) return false;
  }
  return true;
}

settings settings_from(const nb::dict& given) {
  settings wanted;
  for (const auto& item : given) {
    const auto name = nb::cast<std::string_view>(item.first);
    const auto table = detail::setting_table();
    const auto row = std::ranges::find(table, name, &detail::setting::field);
    if (row == table.end()) throw nb::type_error(fmt::format("Sidus has no setting \"{}\"", name).c_str());
    const auto read = [&](auto field) { return read_setting(name, item.second, (wanted.*field).emplace()); };
    if (!item.second.is_none() && !std::visit(read, row->member))
      throw nb::type_error(fmt::format("{} cannot be {}", name, nb::repr(item.second).c_str()).c_str());
  }
  return wanted;
}

/// A runtime keeps itself alive until it is closed, which in a forked child it never is.
void start(nb::pointer_and_handle<python_runtime> self, const nb::dict& wanted) {
  new (self.p) python_runtime(wanted);
  self.h.inc_ref();
}

/// A wait that leaves failures to `close`, which knows those that the program has heard of.
void drain(python_runtime& self, std::optional<double> timeout) {
  context_call call(self);
  self.engine().waits().require_may_wait(call.where);
  call.limit(timeout);
  call.unlock();
  const detail::watched_wait watched(self.engine().stalls(), "the end of the runtime", call.where);
  self.engine().waits().for_all();
  (void)self.engine().updates().all(call.where);
}

void cancel(python_runtime& self) {
  const context_call call(self);
  self.typed().cancel(call.where);
}

int count_workers(python_runtime& self, int kind) {
  const context_call call(self);
  return self.typed().workers(static_cast<processor>(kind));
}

/// In the order of `runtime_counters`.
std::vector<std::uint64_t> list_counters(python_runtime& self) {
  const context_call call(self);
  const runtime_counters all = self.typed().counters();
  return {all.tasks_submitted,  all.tasks_finished,     all.tasks_failed, all.tasks_on_devices,
          all.messages_sent,    all.messages_received,  all.bytes_sent,   all.bytes_received,
          all.bytes_to_devices, all.bytes_from_devices, all.evictions};
}

/// By now the interpreter has chosen its status.
void fail_at_exit() {
  std::atexit([] {
    std::fflush(nullptr);
    std::_Exit(EXIT_FAILURE);
  });
}

}  // namespace

python_runtime::python_runtime(const nb::dict& wanted) {
  const settings chosen = settings_from(wanted);
  const nb::gil_scoped_release unlocked;
  runtime_ = std::make_unique<runtime>(chosen);
  engine_ = detail::door::inside(*runtime_)->shared_from_this();
}

void python_runtime::close() {
  if (!is_open()) return;
  engine_->waits().require_may_wait(python_line());
  stage_ = stage::closing;
  wait_for_callers();
  detail::failure_ptr unheard;
  {
    const nb::gil_scoped_release unlocked;
    engine_->waits().for_all();
    unheard = engine_->failures().unreported();
    if (unheard) (void)engine_->failures().take();
    reset_while_unwinding(runtime_);  // So that a failure from here on is printed, and does not abort.
  }
  stage_ = stage::closed;
  wrapper().object().dec_ref();  // The caller has another reference.
  end_postponed();
  delete_retired();
  std::exchange(ending_borrowers_, {}).clear();
  if (unheard) throw unheard->report();
}

python_handle python_runtime::create(context& maker, std::string_view name, nb::handle format,
                                     const std::vector<std::size_t>& extents, std::uintptr_t address,
                                     const std::vector<std::size_t>& strides) {
  context_call call(*this);
  const auto& known = nb::cast<const value_format&>(format);
  detail::registration wanted = describe_handle(label(name, call.where), known, extents);
  if (!known.is_object() && !known.memory.is_none()) {
    wanted.borrowed = true;
    wanted.address = reinterpret_cast<const void*>(address);
    wanted.strides = strides;
    wanted.read_only = known.read_only;
  }
  try {
    return own_handle(maker, runtime_calls::create(runtime_, wanted), format);
  } catch (const error&) {
    if (!wanted.borrowed || !engine_->waits().may_wait()) throw;
  }
  // The memory may belong to a handle that the program has dropped, and whose tasks have yet to end.
  for (const auto& each : std::vector(ending_borrowers_)) {
    engine_->waits().for_task(detail::ref_of(each.first));
    call.lock();
  }
  return own_handle(maker, runtime_calls::create(runtime_, wanted), format);
}

bool python_runtime::may_end(bool is_distributed) const {
  // Ending distributed data may post messages, so it needs a place in the program's own order.
  if (is_distributed && detail::this_thread.inside_runtime) return false;
  return stage_ != stage::closing && recorded_owners.empty() && !engine_->threads().is_inherited();
}

void python_runtime::dispose(std::shared_ptr<void> state, bool is_distributed) noexcept {
  if (!may_end(is_distributed)) return postponed_.push_back(std::move(state));
  if (is_distributed) end_postponed();
  state.reset();
}

void python_runtime::end_postponed() {
  for (auto& state : std::exchange(postponed_, {})) state.reset();
}

void python_runtime::release_borrower(detail::data_pointer target, nb::object memory) {
  if (stage_ == stage::closed) return;
  ending_borrowers_.emplace_back(engine_->handles().release_later(*target.release()), std::move(memory));
  if (ending_borrowers_.size() > 2 * borrowers_at_last_look_) forget_ended_borrowers();
}

void python_runtime::forget_ended_borrowers() {
  if (!is_open()) return;
  // Letting go of an object may end more handles, so that comes last.
  auto before = std::exchange(ending_borrowers_, {});
  for (auto& each : before) {
    if (!detail::is_done(detail::ref_of(each.first))) ending_borrowers_.push_back(std::move(each));
  }
  borrowers_at_last_look_ = ending_borrowers_.size();
}

void python_runtime::tidy_up() {
  delete_retired();
  if (!postponed_.empty() && may_end(true)) end_postponed();
}

void python_runtime::require_open(std::source_location where) {
  engine_->threads().require_own_process(where);
  if (stage_ != stage::open) detail::misuse(where, "the runtime is closed");
}

task python_runtime::submit(const detail::submission& wanted) {
  return runtime_calls::submit(runtime_, wanted);
}

detail::access_guard python_runtime::acquire(detail::use& wanted, std::optional<int> /*only_on*/,
                                             std::source_location where) {
  return runtime_calls::acquire(runtime_, std::span(&wanted, 1), where);
}

detail::partition_parts python_runtime::partition(detail::data* parent, std::span<const detail::cut> cuts,
                                                  std::source_location where) {
  return runtime_calls::partition(runtime_, parent, cuts, where);
}

void python_runtime::copy(detail::use to, detail::use from, std::source_location where) {
  runtime_calls::copy(runtime_, std::span(&to, 1), std::span(&from, 1), where);
}

void python_runtime::discard(detail::use target, std::source_location where) {
  runtime_calls::discard(runtime_, std::span(&target, 1), where);
}

void python_runtime::wait(std::source_location where) { runtime_->wait(where); }

recording python_runtime::record(const std::function<void()>& submit_round, std::source_location where) {
  return runtime_->record(submit_round, graphs::where_possible, where);
}

void python_runtime::replay(const recording& round, std::size_t rounds, std::source_location where) {
  runtime_->replay(round, rounds, where);
}

void bind_runtime(nb::module_& core) {
  nb::class_<python_runtime, context>(core, "Runtime")
      .def("__init__", &start)
      .def_prop_ro("is_open", &python_runtime::is_open)
      .def("require_may_wait",
           [](const python_runtime& self) { self.engine().waits().require_may_wait(python_line()); })
      .def("drain", &drain, nb::arg().none())
      .def("close", &python_runtime::close)
      .def("create", &python_runtime::create)
      .def("cancel", &cancel)
      .def("workers", &count_workers)
      .def("counters", &list_counters);
  core.def("fail_at_exit", &fail_at_exit);
}

}  // namespace sidus::python
