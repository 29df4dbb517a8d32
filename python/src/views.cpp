#include "views.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>
#include <numpy/arrayobject.h>

#include <array>

#include "base/retained_memory.hpp"

namespace sidus::python {
namespace {

/// The base of an array that has outlived its body.
class retention {
 public:
  retention(detail::engine& owner, const void* address)
      : owner_(owner.shared_from_this()), address_(address) {
    detail::retained_memory::retain(address);
  }
  ~retention() {
    if (!owner_->is_abandoned()) detail::retained_memory::release(address_);
  }
  retention(const retention&) = delete;
  retention& operator=(const retention&) = delete;

 private:
  const std::shared_ptr<detail::engine> owner_;
  const void* const address_;
};

nb::object retain(detail::engine& owner, const void* address) {
  return nb::capsule(new retention(owner, address),
                     [](void* ended) noexcept { delete static_cast<retention*>(ended); });
}

nb::object host_array(const value_format& format, const detail::binding& at, bool writable) {
  std::array<npy_intp, detail::max_rank> shape{};
  std::array<npy_intp, detail::max_rank> strides{};
  for (std::size_t axis = 0; axis != format.axes.size(); ++axis) {
    shape[axis] = static_cast<npy_intp>(at.extents[format.axes[axis]]);
    strides[axis] = static_cast<npy_intp>(at.strides[format.axes[axis]] * format.element_bytes);
  }
  // Given no address, as for an empty handle, NumPy would allocate and take the flags for something else.
  alignas(64) static char nothing = 0;
  PyObject* const made = PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(format.dtype.inc_ref().ptr()),
      static_cast<int>(format.axes.size()), shape.data(), strides.data(),
      at.address != nullptr ? at.address : &nothing, writable ? NPY_ARRAY_WRITEABLE : 0, nullptr);
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

nb::object device_array(const value_format& format, const detail::binding& at, bool writable) {
  std::vector<std::ptrdiff_t> shape;
  std::vector<std::ptrdiff_t> strides;
  append_layout(format, at, shape, strides);
  return callback("DeviceArray")(reinterpret_cast<std::uintptr_t>(at.address), shape, strides, format.dtype,
                                 !writable);
}

/// Something with a `__dlpack__` method. The strides count elements.
nb::object export_dlpack(nb::handle owner, std::uintptr_t address, const std::vector<std::size_t>& shape,
                         const std::vector<std::int64_t>& strides, std::uint8_t code, std::uint8_t bits,
                         int device) {
  return nb::cast(
      nb::ndarray<nb::array_api>(reinterpret_cast<void*>(address), shape.size(), shape.data(), owner,
                                 strides.data(), {code, bits, 1}, nb::device::cuda::value, device),
      nb::rv_policy::reference);
}

}  // namespace

void append_layout(const value_format& format, const detail::binding& at, std::vector<std::ptrdiff_t>& shape,
                   std::vector<std::ptrdiff_t>& strides) {
  for (const std::size_t dimension : format.axes) {
    shape.push_back(static_cast<std::ptrdiff_t>(at.extents[dimension]));
    strides.push_back(static_cast<std::ptrdiff_t>(at.strides[dimension] * format.element_bytes));
  }
}

nb::object lent_values::lend(const value_format& format, const detail::binding& at, detail::mode how) {
  const bool writes = how != detail::mode::read;
  if (format.is_object() && !writes) return format.memory.attr("load")();
  nb::object value = format.is_object() ? format.memory.attr("open")(how != detail::mode::write)
                     : on_device_       ? device_array(format, at, writes)
                                        : host_array(format, at, writes);
  if (loans_.empty()) loans_.reserve(4);
  loans_.push_back({value, &format, at.address});
  return value;
}

void lent_values::commit() const {
  for (const loan& each : loans_) {
    if (each.format->is_object()) each.format->memory.attr("store")(each.value.attr("value"));
  }
}

lent_values::~lent_values() try {
  // Every view of an array that has no base keeps that very array alive, so its count tells of them too.
  for (const auto& [value, format, address] : loans_) {
    if (Py_REFCNT(value.ptr()) == 1 || format->is_object()) continue;
    if (on_device_) {
      value.attr("_outlive")(retain(owner_, address));
      continue;
    }
    auto* const array = reinterpret_cast<PyArrayObject*>(value.ptr());
    PyArray_CLEARFLAGS(array, NPY_ARRAY_WRITEABLE);
    // A reduction's private copy is Sidus's even if its handle borrows.
    PyArray_SetBaseObject(array, nb::make_tuple(format->memory, retain(owner_, address)).release().ptr());
  }
} catch (const std::exception& problem) {
  detail::fatal(std::string("cannot keep the memory of an array that outlives its body: ") + problem.what());
}

void bind_views(nb::module_& core) {
  if (_import_array() < 0) throw nb::python_error();
  nb::class_<value_format>(core, "Format")
      .def(nb::init<nb::object, std::size_t, std::vector<std::size_t>, nb::object, bool>(), nb::arg().none(),
           nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def_ro("dtype", &value_format::dtype)
      .def_ro("axes", &value_format::axes)
      .def_ro("memory", &value_format::memory);
  nb::class_<pickle>(core, "Pickle")
      .def(nb::init<>())
      .def_rw("is_new", &pickle::is_new)
      .def_prop_rw(
          "pickled", [](const pickle& self) { return nb::bytes(self.bytes.data(), self.bytes.size()); },
          [](pickle& self, const nb::bytes& from) { self.bytes.assign(from.c_str(), from.size()); });
  core.def("export_dlpack", &export_dlpack);
}

}  // namespace sidus::python
