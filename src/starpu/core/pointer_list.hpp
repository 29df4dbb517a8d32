#pragma once

// Fortran has no variadic calls, so it passes a list of keywords as an array of pointers that ends with a
// null one. A parser that reads its list through the `take` functions here serves both languages.

#include <cstdarg>
#include <cstdint>
#include <type_traits>

namespace sidus::detail::capi {

/// In a variadic list, this is followed by a `pointer_list*`, whose keywords are read in its place.
inline constexpr int pointer_list_keyword = 0x7F0F0F0F;

struct pointer_list {
  void* const* next;
  /// The function that the program called.
  const char* function;
};

// NOLINTBEGIN(clang-analyzer-valist.Uninitialized): the caller has started the list.

/// Gives 0 at the end of the list.
[[nodiscard]] inline int take_keyword(va_list& list) { return va_arg(list, int); }
[[nodiscard]] int take_keyword(pointer_list& list);

/// Takes what both languages pass as it is: a pointer, a size in bytes, or a mask of the modules' constants.
template <class Value>
[[nodiscard]] Value take_value(va_list& list) {
  return va_arg(list, Value);
}
template <class Value>
[[nodiscard]] Value take_value(pointer_list& list) {
  if constexpr (std::is_pointer_v<Value>) {
    return reinterpret_cast<Value>(reinterpret_cast<std::uintptr_t>(*list.next++));
  } else {
    return static_cast<Value>(reinterpret_cast<std::uintptr_t>(*list.next++));
  }
}

/// Refuses an element that cannot be the address of a number.
[[nodiscard]] const void* take_address(pointer_list& list);

/// Takes any other number, which C passes by value and Fortran by address.
template <class Number>
[[nodiscard]] Number take_number(va_list& list) {
  return va_arg(list, Number);
}
template <class Number>
[[nodiscard]] Number take_number(pointer_list& list) {
  return *static_cast<const Number*>(take_address(list));
}

// NOLINTEND(clang-analyzer-valist.Uninitialized)

/// Whether a pointer is so near to null that it must be a number or a constant instead.
[[nodiscard]] inline bool is_small_number(const void* pointer) {
  const auto number = reinterpret_cast<std::intptr_t>(pointer);
  return number > -4096 && number < 4096;
}

}  // namespace sidus::detail::capi
