#include "tools/trace/text.hpp"

#include <fmt/core.h>

#include <bit>

namespace sidus::detail::traces {
namespace {

struct character {
  char32_t code = 0;
  /// 0 if the bytes are not UTF-8.
  std::size_t length = 0;
};

character first_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return {lead, 1};
  if (length == 1 || length > 4 || length > bytes.size()) return {};
  char32_t code = lead & (0x7FU >> length);
  for (const char next : bytes.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return {};
    code = code << 6 | static_cast<char32_t>(next & 0x3F);
  }
  constexpr char32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool valid = code >= least[length] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  return {code, valid ? length : 0};
}

bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069) || code == 0xFFFE || code == 0xFFFF;
}

std::string escape_bytes(std::string_view bytes, bool controls_too) {
  std::string text;
  while (!bytes.empty()) {
    const auto [code, length] = first_character(bytes);
    if (length == 0 || (controls_too && code < 0x80 && is_control(code))) {
      text += fmt::format("\\x{:02X}", static_cast<unsigned char>(bytes.front()));
    } else if (controls_too && is_control(code)) {
      text += fmt::format("\\u{:04X}", static_cast<unsigned>(code));
    } else {
      text += bytes.substr(0, length);
    }
    bytes.remove_prefix(length == 0 ? 1 : length);
  }
  return text;
}

}  // namespace

std::string valid_utf8(std::string_view bytes) { return escape_bytes(bytes, false); }

std::string printable(std::string_view bytes) { return escape_bytes(bytes, true); }

}  // namespace sidus::detail::traces
