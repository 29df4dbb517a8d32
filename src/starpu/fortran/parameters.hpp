#pragma once

// What the C half of the Fortran modules does with the parameters that it is given. The modules are in
// include/starpu, and their interfaces are the only declarations of the `fstarpu_` functions.

#include <cstdint>
#include <new>

#include "starpu/core/session.hpp"

namespace sidus::detail::capi::fortran {

/// One of the modules' constants, or several that are joined with `.ior.`. Fortran holds it in a `c_ptr`.
enum class constant : std::intptr_t {};

[[nodiscard]] inline constant constant_of(std::intptr_t number) { return static_cast<constant>(number); }

/// Refuses a constant that has bits outside `allowed`. `kind` completes "this is not ...".
[[nodiscard]] int bits_of(constant given, std::intptr_t allowed, const char* kind,
                          const char* function = __builtin_FUNCTION());
[[nodiscard]] starpu_data_access_mode mode_of(constant given, const char* function = __builtin_FUNCTION());
[[nodiscard]] starpu_worker_archtype worker_type_of(constant given,
                                                    const char* function = __builtin_FUNCTION());

/// Refuses a negative number. `name` is the parameter's in the module.
[[nodiscard]] SIDUS_INTERNAL unsigned count_of(int given, const char* name,
                                               const char* function = __builtin_FUNCTION());

/// Refuses a null pointer.
template <class Object>
[[nodiscard]] Object& required(Object* given, const char* name, const char* function = __builtin_FUNCTION()) {
  if (given == nullptr) refuse(function, std::string(name) + " is c_null_ptr");
  return *given;
}

/// Zero-filled objects, for `delete[]`.
template <class Object>
[[nodiscard]] Object* allocate(std::size_t count = 1, const char* function = __builtin_FUNCTION()) {
  auto* const objects = new (std::nothrow) Object[count]();
  if (objects == nullptr) refuse(function, "there is no memory left");
  return objects;
}

/// A copy that lasts as long as the process, since a Fortran string is often a temporary. Equal texts share
/// one.
[[nodiscard]] const char* kept_text(const char* text);

}  // namespace sidus::detail::capi::fortran
