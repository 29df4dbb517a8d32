// When a multiformat handle is converted. layouts/multiformat.hpp says how.

#include <utility>

#include <fmt/format.h>

#include "starpu/data/handle.hpp"
#include "starpu/layouts/multiformat.hpp"

namespace sidus::detail::capi {
namespace {

/// The built-in copy method converts for the host, and notes in the descriptor what a device has yet to.
bool has_built_in_formats(const handle_state& handle) {
  return handle.ops->copy_methods != nullptr && handle.ops->copy_methods->any_to_any == copy_formats;
}

const starpu_multiformat_data_interface_ops& formats_of(const handle_state& handle, unsigned node) {
  const auto* formats =
      handle.ops->get_mf_ops != nullptr ? handle.ops->get_mf_ops(handle.descriptor(node)) : nullptr;
  if (formats == nullptr)
    refuse("get_mf_ops",
           fmt::format("\"{}\" is multiformat, but its layout names no conversions", handle.target->name));
  return *formats;
}

}  // namespace

void convert_for_device(handle_state& handle, unsigned node, stream& line) {
  const bool awaits =
      has_built_in_formats(handle)
          ? std::exchange(
                static_cast<starpu_multiformat_interface*>(handle.descriptor(node))->awaits_conversion, 0) !=
                0
          : (handle.unconverted.fetch_and(~(1U << node)) >> node & 1U) != 0;
  if (!awaits) return;
  convert_format(formats_of(handle, node), handle.descriptor(node), node, &line);
  // Readers on other streams do not wait for this one.
  line.drain();
}

void convert_after_copy(handle_state& handle, unsigned from_node, unsigned to_node, stream& line) {
  if (has_built_in_formats(handle)) return;
  if (to_node != STARPU_MAIN_RAM) {
    handle.unconverted |= 1U << to_node;
  } else if ((handle.unconverted >> from_node & 1U) == 0) {
    line.drain();
    convert_format(formats_of(handle, to_node), handle.descriptor(to_node), from_node, nullptr);
  }
}

}  // namespace sidus::detail::capi
