#include "cluster.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>

#include "erased.hpp"
#include "optional_parts.hpp"
#include "tasks.hpp"

namespace sidus::python {
namespace {

using cluster_calls = detail::door::erased::of_cluster<mpi::cluster>;

bool is_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

MPI_Comm communicator_from(std::optional<int> fortran_handle, std::source_location where) {
  if (!fortran_handle) return MPI_COMM_WORLD;
  int started = 0;
  MPI_Initialized(&started);
  if (is_finalized()) detail::misuse(where, "cannot create a cluster: MPI has been finalised");
  if (started == 0)
    detail::misuse(where,
                   "the communicator is not of Sidus's MPI library; build mpi4py and Sidus with one MPI");
  return MPI_Comm_f2c(*fortran_handle);
}

/// For a handle that `create` has just made for this cluster. Without an owner, it is replicated.
void distribute(python_cluster& self, const python_handle& handle, std::optional<int> owner) {
  const context_call call(self, on_signal::carry_on);
  cluster_calls::adopt(self.typed(), handle.target, owner, std::nullopt, call.where);
}

void migrate(python_cluster& self, const python_handle& handle, int owner) {
  const context_call call(self, on_signal::carry_on);
  const detail::use moved = checked_use(self, handle, detail::mode::write, label("migrate", call.where));
  cluster_calls::migrate(self.typed(), std::span(&moved, 1), owner, call.where);
}

void open_reduction(python_cluster& self, const python_access& total) {
  const context_call call(self, on_signal::carry_on);
  for (std::size_t index = 0; index != total.handles.size(); ++index) {
    detail::use opened = checked_use(self, total.handles[index], total.how, label("for_each", call.where));
    opened.details = total.rules.at(index).get();
    cluster_calls::open_reduction(self.typed(), opened, call.where);
  }
}

/// The first access stands for the result, whose format this is.
std::pair<python_task, python_handle> spawn(python_cluster& self, nb::handle format, std::string_view name,
                                            const nb::tuple& accesses, nb::handle cpu,
                                            const nb::tuple& arguments, int priority, nb::handle options) {
  context_call call(self);
  const label named(name, call.where);
  const prepared_task prepared(self, named, accesses, cpu, nb::none(), arguments, priority, options);
  const detail::registration value = describe_handle(named, nb::cast<const value_format&>(format), {});
  detail::data_pointer result;
  task producer;
  try {
    producer = cluster_calls::spawn(self.typed(), prepared.submission(), value, result);
  } catch (...) {
    call.lock();
    if (result) (void)own_handle(self, std::move(result), format);  // Its own destructor would wait.
    throw;
  }
  call.lock();
  return {{producer, self.local().wrapper()}, own_handle(self, std::move(result), format)};
}

}  // namespace

python_cluster::python_cluster(nb::handle runtime, std::optional<int> communicator) : local_(runtime) {
  context_call call(*local_, on_signal::carry_on);
  call.unlock();
  cluster_ = std::make_unique<mpi::cluster>(local_->typed(), communicator_from(communicator, call.where));
  rank = cluster_->rank();
  size = cluster_->size();
}

// The package closes every cluster that it can, and closing is collective.
python_cluster::~python_cluster() { (void)cluster_.release(); }

bool python_cluster::is_open() const { return is_open_ && local_->is_open() && !is_finalized(); }

void python_cluster::close(bool is_unwinding) {
  if (!is_open()) return;
  context_call call(*local_, on_signal::carry_on);
  detail::require_may_wait(call.where);
  is_open_ = false;
  wait_for_callers();
  call.unlock();
  is_unwinding || is_out_of_step ? reset_while_unwinding(cluster_) : cluster_.reset();
}

void python_cluster::require_open(std::source_location where) {
  local_->require_open(where);
  if (!is_open_) detail::misuse(where, "the cluster is closed");
  if (is_out_of_step)
    detail::misuse(where, "a call of this cluster was interrupted, so its ranks are out of step; close it");
}

task python_cluster::submit(const detail::submission& wanted) {
  return cluster_calls::submit(cluster_, wanted);
}

detail::access_guard python_cluster::acquire(detail::use& wanted, std::optional<int> only_on,
                                             std::source_location where) {
  const detail::rank_choice place{detail::rank_choice::rule::named, only_on.value_or(0)};
  return cluster_calls::acquire(cluster_, std::span(&wanted, 1), only_on ? &place : nullptr, where);
}

detail::partition_parts python_cluster::partition(detail::data* parent, std::span<const detail::cut> cuts,
                                                  std::source_location where) {
  return cluster_calls::partition(cluster_, parent, cuts, where);
}

void python_cluster::copy(detail::use to, detail::use from, std::source_location where) {
  cluster_calls::copy(cluster_, std::span(&to, 1), std::span(&from, 1), where);
}

void python_cluster::discard(detail::use target, std::source_location where) {
  cluster_calls::discard(cluster_, std::span(&target, 1), where);
}

void python_cluster::wait(std::source_location where) { cluster_->wait(where); }

recording python_cluster::record(const std::function<void()>& submit_round, std::source_location where) {
  return cluster_->record(submit_round, graphs::where_possible, where);
}

void python_cluster::replay(const recording& round, std::size_t rounds, std::source_location where) {
  cluster_->replay(round, rounds, where);
}

void bind_cluster(nb::module_& core) {
  nb::class_<python_cluster, context>(core, "Cluster")
      .def(nb::init<nb::handle, std::optional<int>>(), nb::arg(), nb::arg().none())
      .def_ro("rank", &python_cluster::rank)
      .def_ro("size", &python_cluster::size)
      .def_ro("is_out_of_step", &python_cluster::is_out_of_step)
      .def_prop_ro("is_open", &python_cluster::is_open)
      .def("close", &python_cluster::close)
      .def("distribute", &distribute, nb::arg(), nb::arg().none())
      .def("open_reduction", &open_reduction)
      .def("migrate", &migrate)
      .def("spawn", &spawn, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none());
  core.def("owner_of", [](const python_handle& handle) { return detail::owner_of(handle.target); });
}

}  // namespace sidus::python
