#include "random/c_layout.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdint>

namespace sidus::test {
namespace {

using described = starpu_matrix_interface;

described& described_by(void* descriptor) { return *static_cast<described*>(descriptor); }
described& described_on(starpu_data_handle_t handle, unsigned node) {
  return described_by(starpu_data_get_interface_on_node(handle, node));
}
std::size_t bytes_of(const described& matrix) { return matrix.elemsize * matrix.nx * matrix.ny; }

described packed_at(described matrix, std::uintptr_t address) {
  matrix.ptr = matrix.dev_handle = address;
  matrix.ld = matrix.nx;
  return matrix;
}

void register_own(starpu_data_handle_t handle, int home, void* descriptor) {
  const described given = described_by(descriptor);
  for (unsigned node = 0; node != STARPU_MAXNODES; ++node)
    described_on(handle, node) = static_cast<int>(node) == home ? given : packed_at(given, 0);
}

starpu_ssize_t allocate_own(void* descriptor, unsigned node) {
  described& matrix = described_by(descriptor);
  matrix = packed_at(matrix, starpu_malloc_on_node(node, bytes_of(matrix)));
  return matrix.ptr != 0 ? static_cast<starpu_ssize_t>(bytes_of(matrix)) : -ENOMEM;
}

void free_own(void* descriptor, unsigned node) {
  described& matrix = described_by(descriptor);
  starpu_free_on_node(node, matrix.ptr, bytes_of(matrix));
  matrix = packed_at(matrix, 0);
}

int copy_own(void* from, unsigned from_node, void* to, unsigned to_node, void* async_data) {
  const described& source = described_by(from);
  const described& target = described_by(to);
  return starpu_interface_copy2d(source.ptr, 0, from_node, target.ptr, 0, to_node,
                                 source.nx * source.elemsize, source.ny, source.ld * source.elemsize,
                                 target.ld * target.elemsize, async_data);
}

int pack_own(starpu_data_handle_t handle, unsigned node, void** packed, starpu_ssize_t* bytes) {
  described& matrix = described_on(handle, node);
  *bytes = static_cast<starpu_ssize_t>(bytes_of(matrix));
  if (packed == nullptr) return 0;
  described image = packed_at(matrix, starpu_malloc_on_node_flags(node, bytes_of(matrix), 0));
  *packed = reinterpret_cast<void*>(image.ptr);
  return copy_own(&matrix, node, &image, node, nullptr);
}

int peek_own(starpu_data_handle_t handle, unsigned node, void* packed, std::size_t /*bytes*/) {
  described& matrix = described_on(handle, node);
  described image = packed_at(matrix, reinterpret_cast<std::uintptr_t>(packed));
  return copy_own(&image, node, &matrix, node, nullptr);
}

int unpack_own(starpu_data_handle_t handle, unsigned node, void* packed, std::size_t bytes) {
  peek_own(handle, node, packed, bytes);
  starpu_free_on_node_flags(node, reinterpret_cast<std::uintptr_t>(packed), bytes, 0);
  return 0;
}

template <bool CutsRows>
void cut_own(void* parent, void* child, starpu_data_filter* /*filter*/, unsigned id, unsigned parts) {
  described& part = described_by(child) = described_by(parent);
  auto& length = CutsRows ? part.nx : part.ny;
  const std::size_t first = length / parts * id + std::min(id, length % parts);
  length = length / parts + (id < length % parts ? 1 : 0);
  if (part.ptr != 0) part.ptr = part.dev_handle = part.ptr + first * (CutsRows ? 1 : part.ld) * part.elemsize;
}

}  // namespace

starpu_data_interface_ops& own_matrix_layout() {
  static starpu_data_copy_methods copies;
  static starpu_data_interface_ops layout = [] {
    copies.any_to_any = &copy_own;
    starpu_data_interface_ops made{};
    made.register_data_handle = &register_own;
    made.allocate_data_on_node = &allocate_own;
    made.free_data_on_node = &free_own;
    made.copy_methods = &copies;
    made.get_size = [](starpu_data_handle_t handle) {
      return bytes_of(described_on(handle, STARPU_MAIN_RAM));
    };
    made.footprint = [](starpu_data_handle_t handle) { return described_on(handle, STARPU_MAIN_RAM).nx; };
    made.pack_data = &pack_own;
    made.peek_data = &peek_own;
    made.unpack_data = &unpack_own;
    made.interfaceid = STARPU_UNKNOWN_INTERFACE_ID;
    made.interface_size = sizeof(described);
    return made;
  }();
  return layout;
}

starpu_data_filter block_filter(starpu_data_handle_t matrix, bool cuts_rows, unsigned parts) {
  starpu_data_filter filter{};
  if (starpu_data_get_interface_id(matrix) == STARPU_MATRIX_INTERFACE_ID) {
    filter.filter_func = cuts_rows ? starpu_matrix_filter_block : starpu_matrix_filter_vertical_block;
  } else {
    filter.filter_func = cuts_rows ? cut_own<true> : cut_own<false>;
  }
  filter.nchildren = std::min(parts, cuts_rows ? described_on(matrix, 0).nx : described_on(matrix, 0).ny);
  return filter;
}

}  // namespace sidus::test
