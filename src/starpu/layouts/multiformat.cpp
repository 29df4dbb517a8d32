#include "starpu/layouts/multiformat.hpp"

#include <array>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "starpu/core/codelet_calls.hpp"
#include "starpu/core/session.hpp"
#include "starpu/core/workers.hpp"
#include "starpu/layouts/dense_form.hpp"

namespace sidus::detail::capi {
namespace {

/// One of a descriptor's arrays.
struct format_array {
  void* starpu_multiformat_interface::*field;
  std::size_t bytes;

  [[nodiscard]] std::uintptr_t in(const starpu_multiformat_interface& data) const {
    return reinterpret_cast<std::uintptr_t>(data.*field);
  }
};

starpu_multiformat_interface& as_multiformat(void* descriptor) {
  return *static_cast<starpu_multiformat_interface*>(descriptor);
}

format_array cpu_array(const starpu_multiformat_interface& data) {
  return {&starpu_multiformat_interface::cpu_ptr, data.nx * data.ops->cpu_elemsize};
}

/// The array that a node's kernels use.
format_array native_array(const starpu_multiformat_interface& data, unsigned node) {
  const starpu_multiformat_data_interface_ops& formats = *data.ops;
  switch (starpu_node_get_kind(node)) {
    case STARPU_CUDA_RAM: return {&starpu_multiformat_interface::cuda_ptr, data.nx * formats.cuda_elemsize};
    case STARPU_OPENCL_RAM:
      return {&starpu_multiformat_interface::opencl_ptr, data.nx * formats.opencl_elemsize};
    default: return cpu_array(data);
  }
}

}  // namespace

void convert_format(const starpu_multiformat_data_interface_ops& formats, void* descriptor, unsigned device,
                    stream* line) {
  const bool is_cuda = starpu_node_get_kind(device) == STARPU_CUDA_RAM;
  const starpu_codelet* codelet = line != nullptr
                                      ? (is_cuda ? formats.cpu_to_cuda_cl : formats.cpu_to_opencl_cl)
                                      : (is_cuda ? formats.cuda_to_cpu_cl : formats.opencl_to_cpu_cl);
  if (codelet == nullptr) {
    fatal(located_on_rank(fmt::format("multiformat data has no codelet to convert it {} memory node {}",
                                      line != nullptr ? "for" : "from", device)));
  }
  std::array<void*, STARPU_NMAXBUFS> buffers{descriptor};
  call_codelet(*codelet, line, buffers.data(), nullptr);
}

starpu_ssize_t allocate_formats(void* descriptor, unsigned node) {
  starpu_multiformat_interface& data = as_multiformat(descriptor);
  data.cpu_ptr = data.cuda_ptr = data.opencl_ptr = nullptr;
  data.awaits_conversion = 0;
  std::size_t total = 0;
  for (const format_array& array : {cpu_array(data), native_array(data, node)}) {
    if (array.bytes == 0 || array.in(data) != 0) continue;
    data.*array.field = pointer_from<void>(starpu_malloc_on_node(node, array.bytes));
    total += array.bytes;
    if (array.in(data) != 0) continue;
    free_formats(descriptor, node);
    return -ENOMEM;
  }
  return static_cast<starpu_ssize_t>(total);
}

void free_formats(void* descriptor, unsigned node) {
  starpu_multiformat_interface& data = as_multiformat(descriptor);
  for (const format_array& array : {cpu_array(data), native_array(data, node)}) {
    if (array.in(data) != 0) starpu_free_on_node(node, array.in(data), array.bytes);
    data.*array.field = nullptr;
  }
}

int copy_formats(void* from, unsigned from_node, void* to, unsigned to_node, void* async_data) {
  const starpu_multiformat_interface& source = as_multiformat(from);
  starpu_multiformat_interface& target = as_multiformat(to);
  const format_array plain = cpu_array(source);
  const format_array held = source.awaits_conversion != 0 ? plain : native_array(source, from_node);
  const format_array wanted = native_array(target, to_node);
  if (plain.bytes != cpu_array(target).bytes || (held.field == wanted.field && held.bytes != wanted.bytes))
    fatal("cannot copy multiformat data into data of another size");
  if (to_node != STARPU_MAIN_RAM) target.awaits_conversion = held.field == wanted.field ? 0 : 1;
  if (held.field == plain.field || held.field == wanted.field)
    return starpu_interface_copy(held.in(source), 0, from_node, held.in(target), 0, to_node, held.bytes,
                                 async_data);

  if (to_node != STARPU_MAIN_RAM)
    fatal("multiformat data passes between kinds of device only through the host");
  std::vector<std::byte> unconverted(held.bytes);
  starpu_multiformat_interface both = target;
  both.*held.field = unconverted.data();
  starpu_interface_copy(held.in(source), 0, from_node, held.in(both), 0, to_node, held.bytes, async_data);
  if (async_data != nullptr) static_cast<stream*>(async_data)->drain();
  convert_format(*target.ops, &both, from_node, nullptr);
  return 0;
}

}  // namespace sidus::detail::capi
