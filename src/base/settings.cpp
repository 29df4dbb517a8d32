#include "base/settings.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <string>
#include <utility>

#include <sidus/error.hpp>

namespace sidus::detail {
namespace {

constexpr std::string_view stall_actions[] = {"wait", "abort"};
constexpr std::string_view mpi_thread_levels[] = {"multiple", "serialized", "funneled"};

constexpr setting table[] = {
    {"cpu_workers", {"SIDUS_CPU_WORKERS", "STARPU_NCPU", "STARPU_NCPUS"}, &settings::cpu_workers, 0, 4096},
    {"cuda_devices", {"SIDUS_CUDA_DEVICES", "STARPU_NCUDA"}, &settings::cuda_devices, 0, max_devices},
    {"opencl_devices", {"SIDUS_OPENCL_DEVICES", "STARPU_NOPENCL"}, &settings::opencl_devices, 0, max_devices},
    {"opencl_on_cpus", {"SIDUS_OPENCL_ON_CPUS", "STARPU_OPENCL_ON_CPUS"}, &settings::opencl_on_cpus},
    {"device_streams", {"SIDUS_DEVICE_STREAMS"}, &settings::device_streams, 1, max_streams},
    {"bind_workers", {"SIDUS_BIND_WORKERS"}, &settings::bind_workers},
    {"host_memory", {"SIDUS_HOST_MEMORY", "STARPU_LIMIT_CPU_MEM"}, &settings::host_memory},
    {"cuda_memory", {"SIDUS_CUDA_MEMORY", "STARPU_LIMIT_CUDA_MEM"}, &settings::cuda_memory},
    {"opencl_memory", {"SIDUS_OPENCL_MEMORY", "STARPU_LIMIT_OPENCL_MEM"}, &settings::opencl_memory},
    {"disk_directory", {"SIDUS_DISK_DIRECTORY", "STARPU_DISK_SWAP"}, &settings::disk_directory},
    {"disk_space", {"SIDUS_DISK_SPACE", "STARPU_DISK_SWAP_SIZE"}, &settings::disk_space},
    {"prefetch", {"SIDUS_PREFETCH", "STARPU_PREFETCH"}, &settings::prefetch},
    {"policy", {"SIDUS_POLICY"}, &settings::policy},
    {"energy_weight", {"SIDUS_ENERGY_WEIGHT"}, &settings::energy_weight},
    {"store_models", {"SIDUS_STORE_MODELS"}, &settings::store_models},
    {"model_directory", {"SIDUS_MODEL_DIRECTORY"}, &settings::model_directory},
    {"tree_readers", {"SIDUS_TREE_READERS"}, &settings::tree_readers, 0, 1 << 30},
    {"cuda_aware_mpi", {"SIDUS_CUDA_AWARE_MPI"}, &settings::cuda_aware_mpi},
    {"stall_timeout", {"SIDUS_STALL_TIMEOUT"}, &settings::stall_timeout},
    {"on_stall", {"SIDUS_ON_STALL"}, &settings::on_stall, 0, 0, stall_actions},
    {"check", {"SIDUS_CHECK"}, &settings::check},
    {"shuffle", {"SIDUS_SHUFFLE"}, &settings::shuffle, 0, std::numeric_limits<int>::max()},
    {"trace", {"SIDUS_TRACE"}, &settings::trace},
    {"stats", {"SIDUS_STATS"}, &settings::stats},
    {"progress", {"SIDUS_PROGRESS"}, &settings::progress},
    {"pending_tasks", {"SIDUS_PENDING_TASKS"}, &settings::pending_tasks, 0, std::numeric_limits<int>::max()},
    {"stream_threads", {"SIDUS_STREAM_THREADS", "STARPU_CUDA_THREAD_PER_WORKER"}, &settings::stream_threads},
    {"peer_copies", {"SIDUS_PEER_COPIES", "STARPU_ENABLE_CUDA_GPU_GPU_DIRECT"}, &settings::peer_copies},
    {"mpi_thread_level", {"SIDUS_MPI_THREAD_LEVEL"}, &settings::mpi_thread_level, 0, 0, mpi_thread_levels},
    {"async_run_ahead", {"SIDUS_ASYNC_RUN_AHEAD"}, &settings::async_run_ahead},
    {"same_host_copies", {"SIDUS_SAME_HOST_COPIES"}, &settings::same_host_copies},
};

/// Takes a finite number that is not negative off the front of `text`.
std::optional<double> take_amount(std::string_view& text) {
  text = trimmed(text);
  double amount = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), amount);
  if (status != std::errc{} || !std::isfinite(amount) || amount < 0) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return amount;
}

void assign(std::optional<std::size_t>& value, const setting& /*entry*/, std::string_view name,
            std::string_view text) {
  value = parse_size(name, text, text);
}

void assign(std::optional<std::vector<std::size_t>>& value, const setting& /*entry*/, std::string_view name,
            std::string_view text) {
  std::vector<std::size_t> sizes;
  for (std::size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
    end = text.find(',', start);
    sizes.push_back(parse_size(name, text, text.substr(start, end - start)));
  }
  value = std::move(sizes);
}

void assign(std::optional<double>& value, const setting& /*entry*/, std::string_view name,
            std::string_view text) {
  std::string_view rest = text;
  value = take_amount(rest);
  if (!value || !rest.empty())
    throw error(fmt::format("{} is \"{}\", but must be a number, 0 or more", name, text));
}

void assign(std::optional<std::string>& value, const setting& entry, std::string_view name,
            std::string_view text) {
  if (text.empty()) throw error(fmt::format("{} is empty; leave it unset to get the default", name));
  value = entry.words.empty() ? std::string(text) : lower_case(text);
  if (!entry.words.empty() && std::ranges::count(entry.words, *value) == 0)
    throw error(fmt::format("{} is \"{}\", but must be {}", name, text, fmt::join(entry.words, " or ")));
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
  value = parse_switch(text);
  if (!value) {
    throw error(
        fmt::format("{} is \"{}\", but must be on or off (or yes, no, true, false, 1, 0)", name, text));
  }
}

template <class Value>
void resolve(std::optional<Value>& value, const setting& entry) {
  if (value) {
    const std::string name = fmt::format("settings::{}", entry.field);
    if constexpr (std::is_same_v<Value, std::vector<std::size_t>>) {
      if (value->empty()) throw error(name + " is empty, but must have a size for at least one device");
    } else if constexpr (!std::is_same_v<Value, std::size_t>) {
      assign(value, entry, name, fmt::format("{}", *value));
    }
    return;
  }
  for (const char* variable : entry.variables) {
    const char* text = variable != nullptr ? std::getenv(variable) : nullptr;
    if (text == nullptr || trimmed(text).empty()) continue;
    if (variable != entry.variables[0] && parse_integer(text) == -1) continue;  // StarPU's "choose for me".
    return assign(value, entry, variable, text);
  }
}

/// How many letters must be added, dropped or changed.
std::size_t spelling_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at != row.size(); ++at) {
      const std::size_t changed = diagonal + (letter != to[at - 1] ? 1 : 0);
      diagonal = std::exchange(row[at], std::min({changed, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::span<const setting> setting_table() { return table; }

settings with_environment(settings wanted) {
  for (const setting& entry : table)
    std::visit([&](auto member) { resolve(wanted.*member, entry); }, entry.member);
  return wanted;
}

std::vector<std::string> unknown_variables() {
  constexpr std::size_t near_miss = 3;
  std::vector<std::string_view> known;
  for (const setting& entry : table) known.emplace_back(entry.variables[0]);
  std::vector<std::string> messages;
  for (char** each = environ; each != nullptr && *each != nullptr; ++each) {
    const std::string_view name = std::string_view(*each).substr(0, std::string_view(*each).find('='));
    if (!name.starts_with("SIDUS_") || std::ranges::count(known, name) != 0) continue;
    const auto distance = [&](std::string_view other) {
      return spelling_distance(lower_case(name), lower_case(other));
    };
    const std::string_view nearest = std::ranges::min(known, {}, distance);
    messages.push_back(
        fmt::format("{} is not a setting, and is ignored{} The settings are {}", name,
                    distance(nearest) <= near_miss ? fmt::format("; did you mean {}?", nearest) : ".",
                    fmt::join(known, ", ")));
  }
  return messages;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::optional<int> parse_integer(std::string_view text) {
  text = trimmed(text);
  int value = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (status != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::string lower_case(std::string_view text) {
  std::string word(trimmed(text));
  std::ranges::transform(word, word.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return word;
}

std::optional<bool> parse_switch(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "1" || word == "on" || word == "yes" || word == "true") return true;
  if (word == "0" || word == "off" || word == "no" || word == "false") return false;
  return std::nullopt;
}

std::size_t parse_size(std::string_view name, std::string_view whole, std::string_view text) {
  const std::optional<double> amount = take_amount(text);
  const std::string unit = lower_case(text);
  std::optional<int> power;
  if (unit.empty()) power = name.starts_with("STARPU_") ? 2 : 0;
  if (unit == "b") power = 0;
  for (int next = 1; const std::string prefix : {"k", "m", "g", "t"}) {
    if (unit == prefix || unit == prefix + "b" || unit == prefix + "ib") power = next;
    ++next;
  }
  if (!amount || !power || std::ldexp(*amount, 10 * *power) > 0x1p62) {
    throw error(fmt::format("{} is \"{}\", but must be a size such as 4096, 512M or 1.5GiB", name, whole));
  }
  return static_cast<std::size_t>(std::ldexp(*amount, 10 * *power));
}

}  // namespace sidus::detail
