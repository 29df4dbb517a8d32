#include "placement/records.hpp"

#include <fmt/core.h>

#include <charconv>
#include <stdexcept>

#include <nlohmann/json.hpp>

namespace sidus::detail {
namespace {

using nlohmann::json;

constexpr std::uint64_t format_version = 1;
constexpr int deepest_nesting = 16;
constexpr std::size_t most_values = std::size_t{1} << 18;
/// The last whole number that every JSON reader keeps exactly.
constexpr stamp latest_stamp = stamp{1} << 53;

struct malformed : std::exception {};

void require(bool holds) {
  if (!holds) throw malformed();
}

/// Bounds what the parser may allocate.
bool is_too_complex(std::string_view text) {
  int depth = 0;
  std::size_t values = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size() && depth <= deepest_nesting; ++at) {
    const char next = text[at];
    if (next == '\\') ++at;
    if (next == '"') quoted = !quoted;
    if (quoted) continue;
    if (next == '[' || next == '{') ++depth;
    if (next == ']' || next == '}') --depth;
    if (next == ',' || next == '[' || next == '{') ++values;
  }
  return depth > deepest_nesting || values > most_values;
}

/// A JSON string of printable ASCII, whatever the bytes are.
std::string quote(std::string_view name) {
  std::string text = "\"";
  for (const char letter : name) {
    if (letter >= ' ' && letter <= '~' && letter != '%' && letter != '"' && letter != '\\') {
      text += letter;
    } else {
      text += fmt::format("%{:02X}", static_cast<unsigned char>(letter));
    }
  }
  return text + '"';
}

std::string name_in(const json& value) {
  const auto& text = value.get_ref<const std::string&>();
  std::string name;
  for (std::size_t at = 0; at != text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%') {
      require(at + 2 < text.size());
      const char* digits = text.data() + at + 1;
      require(std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2);
      at += 2;
    }
    require(name.size() < longest_name);
    name += static_cast<char>(byte);
  }
  return name;
}

std::uint64_t whole_number_in(const json& value) {
  require(value.is_number_unsigned());
  return value.get<std::uint64_t>();
}

double figure_in(const json& value, double least = 0) {
  require(value.is_number());
  const auto figure = value.get<double>();
  require(figure >= least && figure <= largest_figure);
  return figure;
}

stamp stamp_of(const json& entry) { return std::min(whole_number_in(entry.at("updated")), latest_stamp); }

const json::array_t& list_in(const json& value) { return value.get_ref<const json::array_t&>(); }

void read_version_1(const json& file, records& found) {
  for (const json& entry : list_in(file.at("times"))) {
    std::vector<std::uint64_t> sizes;
    require(list_in(entry.at("sizes")).size() <= most_sizes);
    for (const json& size : entry.at("sizes")) sizes.push_back(whole_number_in(size));
    found.times[{name_in(entry.at("task")), name_in(entry.at("on")), sizes}] = {
        stamp_of(entry), figure_in(entry.at("ns")), figure_in(entry.at("credit_ns"))};
  }
  for (const json& entry : list_in(file.at("energies"))) {
    found.energies[{name_in(entry.at("task")), name_in(entry.at("on")), whole_number_in(entry.at("bytes"))}] =
        {stamp_of(entry), figure_in(entry.at("joules"))};
  }
  for (const json& entry : list_in(file.at("links"))) {
    found.links[{name_in(entry.at("from")), name_in(entry.at("to"))}] = {
        stamp_of(entry), figure_in(entry.at("latency_ns")),
        figure_in(entry.at("bytes_per_ns"), 1 / largest_figure)};
  }
}

/// One entry on each line.
template <class Entries, class Print>
std::string print_list(const Entries& entries, Print print) {
  std::string text;
  for (const auto& [key, value] : entries) {
    text += fmt::format("{}\n  {{{}, \"updated\": {}}}", text.empty() ? "" : ",", print(key, value),
                        value.updated);
  }
  return text;
}

}  // namespace

reading parse_records(std::string_view text, records& found) {
  if (is_too_complex(text)) return reading::too_complex;
  try {
    const json file = json::parse(text);
    const std::uint64_t version = whole_number_in(file.at("version"));
    if (version > format_version) return reading::newer;
    require(version == 1);
    read_version_1(file, found);
    return reading::good;
  } catch (const json::exception&) {
    return reading::damaged;
  } catch (const malformed&) {
    return reading::damaged;
  }
}

std::string print_records(const records& all) {
  const std::string times = print_list(all.times, [](const auto& key, const records::time& value) {
    const auto& [task, product, sizes] = key;
    std::string list;
    for (const std::uint64_t size : sizes) list += fmt::format("{}{}", list.empty() ? "" : ", ", size);
    return fmt::format(R"("task": {}, "on": {}, "sizes": [{}], "ns": {}, "credit_ns": {})", quote(task),
                       quote(product), list, value.ns, value.credit_ns);
  });
  const std::string energies = print_list(all.energies, [](const auto& key, const records::energy& value) {
    const auto& [task, product, bytes] = key;
    return fmt::format(R"("task": {}, "on": {}, "bytes": {}, "joules": {})", quote(task), quote(product),
                       bytes, value.joules);
  });
  const std::string links = print_list(all.links, [](const auto& key, const records::link& value) {
    const auto& [from, to] = key;
    return fmt::format(R"("from": {}, "to": {}, "latency_ns": {}, "bytes_per_ns": {})", quote(from),
                       quote(to), value.latency_ns, value.bytes_per_ns);
  });
  return fmt::format("{{\"version\": {},\n \"times\": [{}],\n \"energies\": [{}],\n \"links\": [{}]}}\n",
                     format_version, times, energies, links);
}

}  // namespace sidus::detail
