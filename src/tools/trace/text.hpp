#pragma once

// Labels may hold any bytes. These keep them text, wherever they are written.

#include <string>
#include <string_view>

namespace sidus::detail::traces {

/// Writes each byte that is not part of a UTF-8 character as `\xNN`.
[[nodiscard]] std::string valid_utf8(std::string_view bytes);
/// The same, and for the characters that control a terminal or turn the direction of the text around them.
[[nodiscard]] std::string printable(std::string_view bytes);
/// A JSON string, with its quotes.
[[nodiscard]] std::string json_string(std::string_view bytes);

}  // namespace sidus::detail::traces
