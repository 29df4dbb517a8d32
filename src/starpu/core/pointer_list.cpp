#include "starpu/core/pointer_list.hpp"

#include <fmt/core.h>

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {

int take_keyword(pointer_list& list) {
  const auto keyword = take_value<std::uintptr_t>(list);
  if (keyword >= STARPU_SHIFTED_MODE_MAX)
    refuse(list.function,
           "the list has an address where a mode or a keyword belongs; does it end with c_null_ptr?");
  return static_cast<int>(keyword);
}

const void* take_address(pointer_list& list) {
  const void* address = take_value<const void*>(list);
  if (is_small_number(address))
    refuse(list.function, fmt::format("the list has the number {} where its address belongs; pass c_loc of a "
                                      "variable",
                                      reinterpret_cast<std::intptr_t>(address)));
  return address;
}

}  // namespace sidus::detail::capi
