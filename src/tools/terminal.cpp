#include "tools/terminal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include <sidus/version.hpp>

namespace sidus::detail::terminal {
namespace {

constexpr int document_version = 1;

bool continues_letter(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

/// The bytes of the first character, or 0 unless it is UTF-8 that both a terminal and XML take as text.
std::size_t letter_bytes(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return first >= ' ' && first != 0x7F ? 1 : 0;
  const std::size_t length = first >= 0xF0 ? 4 : first >= 0xE0 ? 3 : 2;
  if (first < 0xC0 || first > 0xF4 || text.size() < length) return 0;
  std::uint32_t code = first & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if (!continues_letter(next)) return 0;
    code = code << 6U | (static_cast<unsigned char>(next) & 0x3FU);
  }
  constexpr std::uint32_t least[] = {0, 0, 0xA0, 0x800, 0x10000};
  const bool reserved = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF;
  return code >= least[length] && code <= 0x10FFFF && !reserved ? length : 0;
}

std::size_t letters_in(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, continues_letter));
}

std::string in_units(double figure, double step, std::span<const char* const> units) {
  std::size_t unit = 0;
  for (; figure >= step && unit + 1 != units.size(); ++unit) figure /= step;
  return figure >= 100 ? fmt::format("{:.0f} {}", figure, units[unit])
                       : fmt::format("{:.3g} {}", figure, units[unit]);
}

}  // namespace

std::string to_text(const document& whole, int indent) {
  return whole.dump(indent, ' ', false, document::error_handler_t::replace);
}

void print_document(const document& body) {
  document whole{{"version", document_version}, {"sidus", SIDUS_VERSION_STRING}};
  whole.update(body);
  fmt::print("{}\n", to_text(whole, 2));
}

std::string printable(std::string_view name) {
  std::string text;
  while (!name.empty()) {
    const std::size_t bytes = letter_bytes(name);
    text += bytes != 0 ? std::string(name.substr(0, bytes))
                       : fmt::format("\\x{:02X}", static_cast<unsigned char>(name[0]));
    name.remove_prefix(std::max(bytes, std::size_t{1}));
  }
  return text;
}

std::string size_text(double bytes) {
  constexpr const char* units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  return in_units(bytes, 1024, units);
}

std::string time_text(double ns) {
  constexpr const char* units[] = {"ns", "us", "ms", "s"};
  return in_units(ns, 1000, units);
}

std::string ranges_text(std::vector<unsigned> numbers) {
  std::ranges::sort(numbers);
  std::string text;
  for (std::size_t first = 0, last = 0; first != numbers.size(); first = ++last) {
    while (last + 1 != numbers.size() && numbers[last + 1] <= numbers[last] + 1) ++last;
    text += fmt::format("{}{}", text.empty() ? "" : ",", numbers[first]);
    if (numbers[last] != numbers[first]) text += fmt::format("-{}", numbers[last]);
  }
  return text;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view indent) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    // A row's last cell may run on.
    for (std::size_t column = 0; column + 1 < row.size(); ++column)
      widths[column] = std::max(widths[column], letters_in(printable(row[column])));
  }
  for (const auto& row : rows) {
    std::string line(indent);
    for (std::size_t column = 0; column != row.size(); ++column) {
      const std::string cell = printable(row[column]);
      line += cell;
      if (column + 1 != row.size()) line.append(widths[column] - letters_in(cell) + 2, ' ');
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

}  // namespace sidus::detail::terminal
