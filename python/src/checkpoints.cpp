#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <sidus/hdf5.hpp>

#include "arrays.hpp"
#include "optional_parts.hpp"
#include "tasks.hpp"

namespace sidus::python {
namespace {

using datasets = std::vector<detail::erased_dataset>;

detail::erased_dataset array_dataset(std::string_view name, const python_array& array) {
  return {std::string(name), &array.core()};
}

detail::erased_dataset handle_dataset(python_cluster& world, std::string_view name,
                                      const python_handle& handle, int element_class, bool is_written) {
  const bool is_distributed = handle.owner->is_distributed;
  const detail::use checked =
      checked_use(is_distributed ? static_cast<context&>(world) : world.local(), handle,
                  is_written ? detail::mode::write : detail::mode::read, label(name, python_line()));
  return {std::string(name), detail::stored_handle{checked.target, is_distributed},
          static_cast<detail::element_class>(element_class), handle.format->element_bytes};
}

/// The variable lasts until `save` or `load` has returned.
detail::erased_dataset number_dataset(std::string_view name, std::uintptr_t address, int element_class,
                                      std::size_t element_bytes) {
  return {std::string(name), detail::stored_number{reinterpret_cast<void*>(address)},
          static_cast<detail::element_class>(element_class), element_bytes};
}

python_task save(python_cluster& world, const nb::bytes& path, const datasets& wanted) {
  const std::filesystem::path file = path.c_str();
  context_call call(world, on_signal::carry_on);
  call.unlock();
  const task saved = detail::save_datasets(world.typed(), file, wanted, call.where);
  call.lock();
  return {saved, world.local().wrapper()};
}

void load(python_cluster& world, const nb::bytes& path, const datasets& wanted) {
  const std::filesystem::path file = path.c_str();
  context_call call(world, on_signal::carry_on);
  call.unlock();
  detail::load_datasets(world.typed(), file, wanted, call.where);
}

}  // namespace

void bind_checkpoints(nb::module_& core) {
  const nb::class_<detail::erased_dataset> dataset(core, "Dataset");
  core.def("array_dataset", &array_dataset)
      .def("handle_dataset", &handle_dataset)
      .def("number_dataset", &number_dataset)
      .def("save", &save)
      .def("load", &load);
}

}  // namespace sidus::python
