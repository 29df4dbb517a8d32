#pragma once

// The engine's data interface, for a C program's handles.

#include "data/data_interface.hpp"
#include "starpu/data/handle.hpp"

namespace sidus::detail::capi {

/// A dense layout is an array to the engine, and its descriptor is pointed at the engine's buffer before each
/// use.
[[nodiscard]] const data_interface& c_arrays();
/// One that has a buffer of the program's own on a device is still an array on the host, where the members of
/// a partition share a buffer. On devices, its layout's operations allocate and copy it.
[[nodiscard]] const data_interface& c_arrays_with_own_buffers();
/// Any other layout's operations allocate and copy it everywhere, and the engine only says when.
[[nodiscard]] const data_interface& opaque_layouts();

/// Gives a state whose descriptors are filled in its `data`, which is not yet known to the engine. It is an
/// array if it can be, and `may_be_array`.
[[nodiscard]] std::unique_ptr<data> make_data(session& now, std::unique_ptr<handle_state> state,
                                              std::string_view name, bool may_be_array = true);

/// The image that a handle's `pack_data` gives, and that its `peek_data` or `unpack_data` takes.
[[nodiscard]] SIDUS_INTERNAL std::unique_ptr<packed_image> image_by_layout(data& target);

}  // namespace sidus::detail::capi
