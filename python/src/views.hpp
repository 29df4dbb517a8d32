#pragma once

// What Python sees of a handle's value: a NumPy array, an array on a device, or an object.

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <sidus/packing.hpp>
#include <sidus/view.hpp>

#include "interpreter.hpp"
#include "runtime/engine.hpp"

namespace sidus::python {

/// How a handle's bytes are to be read. It never changes, so any thread may look at it.
struct value_format {
  /// None for an object.
  nb::object dtype;
  std::size_t element_bytes = 0;
  /// For each of NumPy's axes, the engine's dimension. The engine may have a further one, of extent 1.
  std::vector<std::size_t> axes;
  /// What has the memory: a NumPy array, an object's cell, or None if that is Sidus.
  nb::object memory;
  bool read_only = false;

  [[nodiscard]] bool is_object() const { return dtype.is_none(); }
};

/// A Python object that wraps a `T`, and a pointer that spares looking the latter up.
template <class T>
class wrapped {
 public:
  wrapped() = default;
  explicit wrapped(nb::handle from) : object_(nb::borrow(from)), inside_(&nb::cast<T&>(from)) {}
  wrapped(nb::object wrapper, T& inside) : object_(std::move(wrapper)), inside_(&inside) {}

  explicit operator bool() const { return inside_ != nullptr; }
  T& operator*() const { return *inside_; }
  T* operator->() const { return inside_; }
  [[nodiscard]] const nb::object& object() const { return object_; }

 private:
  nb::object object_;
  T* inside_ = nullptr;
};

/// The value of an object's handle, as the engine sees it. Bodies pickle and unpickle, so that messages move
/// without the interpreter's lock. The handle borrows it, and so never goes to a disk.
struct pickle {
  std::string bytes;
  /// It has come from another rank, and nobody has unpickled it yet.
  bool is_new = false;
};

/// NumPy's shape and strides, the latter in bytes.
void append_layout(const value_format& format, const detail::binding& at, std::vector<std::ptrdiff_t>& shape,
                   std::vector<std::ptrdiff_t>& strides);

/// The values that one body or one acquire is given. Needs the interpreter's lock.
class lent_values {
 public:
  lent_values(detail::engine& owner, bool on_device) : owner_(owner), on_device_(on_device) {}
  /// Keeps the memory of any array that the program still has, for as long as it does, and makes it
  /// read-only.
  ~lent_values();
  lent_values(const lent_values&) = delete;
  lent_values& operator=(const lent_values&) = delete;

  [[nodiscard]] nb::object lend(const value_format& format, const detail::binding& at, detail::mode how);
  /// Stores the objects that were to be written.
  void commit() const;

 private:
  struct loan {
    nb::object value;
    const value_format* format;
    const void* address;
  };

  detail::engine& owner_;
  const bool on_device_;
  std::vector<loan> loans_;
};

void bind_views(nb::module_& core);

}  // namespace sidus::python

template <>
struct sidus::packing<sidus::python::pickle> {
  static std::size_t size(const python::pickle& object) { return object.bytes.size(); }
  static void pack(const python::pickle& object, std::span<std::byte> bytes) {
    object.bytes.copy(reinterpret_cast<char*>(bytes.data()), bytes.size());
  }
  static void unpack(std::span<const std::byte> bytes, python::pickle& object) {
    object.bytes.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    object.is_new = true;
  }
};
