// The layouts that are a list of contiguous arrays: three for sparse matrices, one for multiformat data, and
// none for void data.

#include <fmt/core.h>
#include <starpu.h>

#include <array>
#include <cstring>
#include <string>
#include <type_traits>

#include "base/diagnostics.hpp"
#include "starpu/layouts/dense_form.hpp"
#include "starpu/layouts/multiformat.hpp"
#include "starpu/layouts/shared_operations.hpp"

namespace sidus::detail::capi {
namespace {

/// A descriptor's field, whether pointer or integer, and the size of the array that it points to.
struct array_field {
  void* field;
  std::size_t bytes;

  [[nodiscard]] std::uintptr_t address() const {
    std::uintptr_t value = 0;
    std::memcpy(&value, field, sizeof value);
    return value;
  }
  void set(std::uintptr_t value) const { std::memcpy(field, &value, sizeof value); }
};

struct void_descriptor {};
constexpr std::size_t index_bytes = sizeof(std::uint32_t);

std::array<array_field, 0> arrays_of(void_descriptor& /*nothing*/) { return {}; }
std::array<array_field, 1> arrays_of(starpu_multiformat_interface& data) {
  return {{{&data.cpu_ptr, data.nx * data.ops->cpu_elemsize}}};
}
std::array<array_field, 3> arrays_of(starpu_csr_interface& matrix) {
  return {{{&matrix.colind, matrix.nnz * index_bytes},
           {&matrix.rowptr, (matrix.nrow + 1) * index_bytes},
           {&matrix.nzval, matrix.nnz * matrix.elemsize}}};
}
std::array<array_field, 3> arrays_of(starpu_bcsr_interface& matrix) {
  return {{{&matrix.colind, matrix.nnz * index_bytes},
           {&matrix.rowptr, (matrix.nrow + 1) * index_bytes},
           {&matrix.nzval, matrix.elemsize * matrix.r * matrix.c * matrix.nnz}}};
}
std::array<array_field, 3> arrays_of(starpu_coo_interface& matrix) {
  return {{{&matrix.columns, matrix.n_values * index_bytes},
           {&matrix.rows, matrix.n_values * index_bytes},
           {&matrix.values, matrix.n_values * matrix.elemsize}}};
}

/// The numbers that two descriptors share if they have the same shape.
std::array<std::size_t, 0> sizes_of(const void_descriptor& /*nothing*/) { return {}; }
std::array<std::size_t, 2> sizes_of(const starpu_multiformat_interface& data) {
  return {data.nx, data.ops->cpu_elemsize};
}
std::array<std::size_t, 3> sizes_of(const starpu_csr_interface& matrix) {
  return {matrix.nnz, matrix.nrow, matrix.elemsize};
}
std::array<std::size_t, 5> sizes_of(const starpu_bcsr_interface& matrix) {
  return {matrix.nnz, matrix.nrow, matrix.r, matrix.c, matrix.elemsize};
}
std::array<std::size_t, 4> sizes_of(const starpu_coo_interface& matrix) {
  return {matrix.nx, matrix.ny, matrix.n_values, matrix.elemsize};
}

template <class Descriptor, char Initial>
struct list_operations {
  static constexpr bool is_void = std::is_empty_v<Descriptor>;
  static constexpr bool is_multiformat = std::is_same_v<Descriptor, starpu_multiformat_interface>;

  static Descriptor& typed(void* descriptor) {
    static void_descriptor nothing;
    if constexpr (is_void) descriptor = &nothing;
    return *static_cast<Descriptor*>(descriptor);
  }
  static Descriptor& typed(starpu_data_handle_t handle, unsigned node = STARPU_MAIN_RAM) {
    return typed(starpu_data_get_interface_on_node(handle, node));
  }
  static std::size_t total_bytes(Descriptor& descriptor) {
    std::size_t total = 0;
    for (const array_field& array : arrays_of(descriptor)) total += array.bytes;
    return total;
  }
  static std::string sizes_text(void* descriptor) {
    std::string text;
    for (const std::size_t value : sizes_of(typed(descriptor)))
      text += (text.empty() ? "" : "x") + std::to_string(value);
    return text;
  }

  static void register_handle(starpu_data_handle_t handle, int home, void* descriptor) {
    Descriptor at_home = typed(descriptor);
    if constexpr (requires { at_home.ram_rowptr; }) {
      const bool readable = home >= 0 && starpu_node_get_kind(home) == STARPU_CPU_RAM;
      at_home.ram_colind = readable ? at_home.colind : nullptr;
      at_home.ram_rowptr = readable ? at_home.rowptr : nullptr;
    }
    Descriptor away = at_home;
    for (const array_field& array : arrays_of(away)) array.set(0);
    for (int node = 0; node < STARPU_MAXNODES; ++node) typed(handle, node) = node == home ? at_home : away;
  }

  static starpu_ssize_t allocate(void* descriptor, unsigned node) {
    const auto arrays = arrays_of(typed(descriptor));
    for (const array_field& array : arrays) array.set(0);
    for (const array_field& array : arrays) {
      if (array.bytes == 0) continue;
      array.set(starpu_malloc_on_node(node, array.bytes));
      if (array.address() == 0) {
        free_arrays(descriptor, node);
        return -ENOMEM;
      }
    }
    return static_cast<starpu_ssize_t>(total_bytes(typed(descriptor)));
  }

  static void free_arrays(void* descriptor, unsigned node) {
    for (const array_field& array : arrays_of(typed(descriptor))) {
      if (array.address() != 0) starpu_free_on_node(node, array.address(), array.bytes);
      array.set(0);
    }
  }

  static int copy(void* from, unsigned from_node, void* to, unsigned to_node, void* async_data) {
    if (compare(from, to) == 0) {
      fatal(fmt::format("cannot copy data with the sizes {} into data with the sizes {}", sizes_text(from),
                        sizes_text(to)));
    }
    const auto targets = arrays_of(typed(to));
    auto target = targets.begin();
    int status = 0;
    for (const array_field& source : arrays_of(typed(from))) {
      const std::uintptr_t address = (target++)->address();
      if (source.bytes == 0) continue;
      const int progress = starpu_interface_copy(source.address(), 0, from_node, address, 0, to_node,
                                                 source.bytes, async_data);
      if (progress != 0) status = progress;
    }
    starpu_interface_data_copy(from_node, to_node, total_bytes(typed(from)));
    return status;
  }

  /// The values.
  static void* to_pointer(void* descriptor, unsigned /*node*/) {
    std::uintptr_t last = 0;
    for (const array_field& array : arrays_of(typed(descriptor))) last = array.address();
    return pointer_from<void>(last);
  }
  static std::size_t size(starpu_data_handle_t handle) { return total_bytes(typed(handle)); }
  static std::uint32_t footprint(starpu_data_handle_t handle) {
    std::uint32_t hash = 0;
    for (const std::size_t value : sizes_of(typed(handle)))
      hash = starpu_hash_crc32c_be(static_cast<std::uint32_t>(value), hash);
    return hash;
  }
  static int compare(void* first, void* second) {
    return sizes_of(typed(first)) == sizes_of(typed(second)) ? 1 : 0;
  }

  static void display(starpu_data_handle_t handle, FILE* output) {
    for (const std::size_t value : sizes_of(typed(handle))) fprintf(output, "%zu\t", value);
  }
  static starpu_ssize_t describe(void* descriptor, char* text, std::size_t room) {
    return snprintf(text, room, "%c%s", Initial, sizes_text(descriptor).c_str());
  }

  static int pack(starpu_data_handle_t handle, unsigned node, void** packed, starpu_ssize_t* bytes) {
    return pack_contents(node, total_bytes(typed(handle, node)), packed, bytes, [&](std::uintptr_t buffer) {
      std::size_t offset = 0;
      for (const array_field& array : arrays_of(typed(handle, node))) {
        if (array.bytes != 0)
          starpu_interface_copy(array.address(), 0, node, buffer, offset, node, array.bytes, nullptr);
        offset += array.bytes;
      }
    });
  }

  static int peek(starpu_data_handle_t handle, unsigned node, void* packed, std::size_t bytes) {
    require_packed_size(bytes, total_bytes(typed(handle, node)));
    const auto buffer = reinterpret_cast<std::uintptr_t>(packed);
    std::size_t offset = 0;
    for (const array_field& array : arrays_of(typed(handle, node))) {
      if (array.bytes != 0)
        starpu_interface_copy(buffer, offset, node, array.address(), 0, node, array.bytes, nullptr);
      offset += array.bytes;
    }
    return 0;
  }

  static constexpr starpu_data_copy_methods copy_methods =
      copy_methods_of(is_multiformat ? copy_formats : copy);

  static constexpr starpu_data_interface_ops table(starpu_data_interface_id id, const char* name) noexcept {
    starpu_data_interface_ops ops{};
    ops.register_data_handle = register_handle;
    ops.allocate_data_on_node = allocate;
    ops.free_data_on_node = free_arrays;
    ops.copy_methods = &copy_methods;
    ops.to_pointer = to_pointer;
    ops.get_size = size;
    ops.footprint = footprint;
    ops.compare = compare;
    ops.display = display;
    ops.describe = describe;
    ops.interfaceid = id;
    ops.interface_size = is_void ? 0 : sizeof(Descriptor);
    if constexpr (is_multiformat) {
      ops.allocate_data_on_node = allocate_formats;
      ops.free_data_on_node = free_formats;
      ops.is_multiformat = 1;
      ops.get_mf_ops = [](void* descriptor) { return typed(descriptor).ops; };
    }
    ops.pack_data = pack;
    ops.peek_data = peek;
    ops.unpack_data = peek_and_free<peek>;
    ops.name = name;
    return ops;
  }
};

}  // namespace
}  // namespace sidus::detail::capi

using sidus::detail::capi::list_operations;
using sidus::detail::capi::void_descriptor;

constinit starpu_data_interface_ops starpu_interface_void_ops =
    list_operations<void_descriptor, '0'>::table(STARPU_VOID_INTERFACE_ID, "STARPU_VOID_INTERFACE");
constinit starpu_data_interface_ops starpu_interface_multiformat_ops =
    list_operations<starpu_multiformat_interface, 'F'>::table(STARPU_MULTIFORMAT_INTERFACE_ID,
                                                              "STARPU_MULTIFORMAT_INTERFACE");
constinit starpu_data_interface_ops starpu_interface_csr_ops =
    list_operations<starpu_csr_interface, 'C'>::table(STARPU_CSR_INTERFACE_ID, "STARPU_CSR_INTERFACE");
constinit starpu_data_interface_ops starpu_interface_bcsr_ops =
    list_operations<starpu_bcsr_interface, 'b'>::table(STARPU_BCSR_INTERFACE_ID, "STARPU_BCSR_INTERFACE");
constinit starpu_data_interface_ops starpu_interface_coo_ops =
    list_operations<starpu_coo_interface, 'O'>::table(STARPU_COO_INTERFACE_ID, "STARPU_COO_INTERFACE");

void starpu_void_data_register(starpu_data_handle_t* handle) {
  void_descriptor nothing;
  starpu_data_register(handle, STARPU_MAIN_RAM, &nothing, &starpu_interface_void_ops);
}

void starpu_multiformat_data_register(starpu_data_handle_t* handle, int home_node, void* ptr, uint32_t nx,
                                      starpu_multiformat_data_interface_ops* formats) {
  if (formats == nullptr)
    sidus::detail::fatal("starpu_multiformat_data_register needs the formats, not NULL");
  starpu_multiformat_interface data{STARPU_MULTIFORMAT_INTERFACE_ID, ptr, nullptr, nullptr, nx, formats, 0};
  starpu_data_register(handle, home_node, &data, &starpu_interface_multiformat_ops);
}

void starpu_csr_data_register(starpu_data_handle_t* handle, int home_node, uint32_t nnz, uint32_t nrow,
                              uintptr_t nzval, uint32_t* colind, uint32_t* rowptr, uint32_t firstentry,
                              size_t elemsize) {
  starpu_csr_interface matrix{
      STARPU_CSR_INTERFACE_ID, nnz, nrow, nzval, colind, rowptr, nullptr, nullptr, firstentry, elemsize};
  starpu_data_register(handle, home_node, &matrix, &starpu_interface_csr_ops);
}

void starpu_bcsr_data_register(starpu_data_handle_t* handle, int home_node, uint32_t nnz, uint32_t nrow,
                               uintptr_t nzval, uint32_t* colind, uint32_t* rowptr, uint32_t firstentry,
                               uint32_t r, uint32_t c, size_t elemsize) {
  starpu_bcsr_interface matrix{STARPU_BCSR_INTERFACE_ID,
                               nnz,
                               nrow,
                               nzval,
                               colind,
                               rowptr,
                               nullptr,
                               nullptr,
                               firstentry,
                               r,
                               c,
                               elemsize};
  starpu_data_register(handle, home_node, &matrix, &starpu_interface_bcsr_ops);
}

void starpu_coo_data_register(starpu_data_handle_t* handle, int home_node, uint32_t nx, uint32_t ny,
                              uint32_t n_values, uint32_t* columns, uint32_t* rows, uintptr_t values,
                              size_t elemsize) {
  starpu_coo_interface matrix{STARPU_COO_INTERFACE_ID, columns, rows, values, nx, ny, n_values, elemsize};
  starpu_data_register(handle, home_node, &matrix, &starpu_interface_coo_ops);
}
