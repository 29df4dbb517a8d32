#pragma once

#include <source_location>
#include <string_view>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

/// A line of a program in another language. Its record is never freed, so the caller makes each one once.
[[nodiscard]] SIDUS_INTERNAL std::source_location make_call_site(std::string_view file, unsigned line);

}  // namespace sidus::detail
