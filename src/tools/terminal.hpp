#pragma once

// How the command writes figures, names, tables and JSON.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

namespace sidus::detail::terminal {

using document = nlohmann::ordered_json;

/// Prints an object, after the versions of its format and of Sidus.
void print_document(const document& body);
/// Bytes that are not UTF-8 become U+FFFD.
[[nodiscard]] std::string to_text(const document& whole, int indent = -1);

/// Control characters and bytes that are not UTF-8 become `\xNN`, so that a name cannot drive the terminal.
[[nodiscard]] std::string printable(std::string_view name);

/// "1.5 GiB", "52 us" and "0-3,8".
[[nodiscard]] std::string size_text(double bytes);
[[nodiscard]] std::string time_text(double ns);
[[nodiscard]] std::string ranges_text(std::vector<unsigned> numbers);
/// "1 core", "2 cores".
[[nodiscard]] std::string counted(std::uint64_t count, std::string_view noun);

/// Aligns the columns, and makes every cell printable.
void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view indent = "");

}  // namespace sidus::detail::terminal
