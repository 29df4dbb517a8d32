#pragma once

#include <string>

namespace sidus::detail::capi {

struct function_symbol {
  /// Without its scope and its parameters. Empty if the file is stripped, and for a lambda or a template.
  std::string name;
  /// Whether another function in the file has the same symbol.
  bool is_ambiguous = false;
};

/// Looks a function up in the file that it was loaded from, so static functions are found too. It is slow.
[[nodiscard]] function_symbol symbol_of(const void* function);

}  // namespace sidus::detail::capi
