#pragma once

#include "starpu/core/session.hpp"

namespace sidus::detail::capi::fortran {

/// Refuses the error of an insertion, since a subroutine cannot return it and the task would be lost unseen.
SIDUS_INTERNAL void require_inserted(int result, const starpu_codelet* codelet,
                                     const char* function = __builtin_FUNCTION());

}  // namespace sidus::detail::capi::fortran
