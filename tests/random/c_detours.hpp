#pragma once

// Calls of the C API that move a handle's value about, and must leave it as it is.

#include <starpu.h>

namespace sidus::test {

/// `choice` picks one. The handle has a value, and no acquire is held if it `may_block`.
void take_detour(starpu_data_handle_t data, unsigned choice, bool may_block);

}  // namespace sidus::test
