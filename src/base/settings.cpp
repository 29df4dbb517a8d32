#include "base/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <string>

#include <sidus/error.hpp>

namespace sidus::detail {
namespace {

constexpr setting table[] = {
    {"cpu_workers", {"SIDUS_CPU_WORKERS", "STARPU_NCPU", "STARPU_NCPUS"}, &settings::cpu_workers, 0, 4096},
    {"cuda_devices", {"SIDUS_CUDA_DEVICES", "STARPU_NCUDA"}, &settings::cuda_devices, 0, max_devices},
    {"opencl_devices", {"SIDUS_OPENCL_DEVICES", "STARPU_NOPENCL"}, &settings::opencl_devices, 0, max_devices},
    {"opencl_on_cpus", {"SIDUS_OPENCL_ON_CPUS", "STARPU_OPENCL_ON_CPUS"}, &settings::opencl_on_cpus},
    {"device_streams", {"SIDUS_DEVICE_STREAMS"}, &settings::device_streams, 1, max_streams},
    {"bind_workers", {"SIDUS_BIND_WORKERS"}, &settings::bind_workers},
};

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

void assign(std::optional<int>& value, const setting& entry, std::string_view name, std::string_view text) {
  value = parse_integer(text);
  if (!value || *value < entry.least || *value > entry.most) {
    throw error(fmt::format("{} is \"{}\", but must be a whole number from {} to {}", name, text, entry.least,
                            entry.most));
  }
}

void assign(std::optional<bool>& value, const setting& /*entry*/, std::string_view name,
            std::string_view text) {
  std::string word(trimmed(text));
  std::ranges::transform(word, word.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (word == "1" || word == "on" || word == "yes" || word == "true") {
    value = true;
  } else if (word == "0" || word == "off" || word == "no" || word == "false") {
    value = false;
  } else {
    throw error(
        fmt::format("{} is \"{}\", but must be on or off (or yes, no, true, false, 1, 0)", name, text));
  }
}

template <class Value>
void resolve(std::optional<Value>& value, const setting& entry) {
  if (value) return assign(value, entry, fmt::format("settings::{}", entry.field), fmt::format("{}", *value));
  for (const char* variable : entry.variables) {
    const char* text = variable != nullptr ? std::getenv(variable) : nullptr;
    if (text == nullptr || trimmed(text).empty()) continue;
    if (variable != entry.variables[0] && parse_integer(text) == -1) continue;  // StarPU's "choose for me".
    return assign(value, entry, variable, text);
  }
}

}  // namespace

std::span<const setting> setting_table() { return table; }

settings with_environment(settings wanted) {
  for (const setting& entry : table)
    std::visit([&](auto member) { resolve(wanted.*member, entry); }, entry.member);
  return wanted;
}

std::optional<int> parse_integer(std::string_view text) {
  text = trimmed(text);
  int value = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (status != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace sidus::detail
