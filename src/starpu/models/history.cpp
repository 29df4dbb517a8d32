#include "starpu/models/history.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>

#include <fmt/core.h>

#include "base/settings.hpp"
#include "placement/products.hpp"
#include "starpu/core/configuration.hpp"
#include "starpu/core/inherited.hpp"
#include "starpu/models/subsystems.hpp"

namespace sidus::detail::capi {
namespace {

/// Further footprints are not remembered.
constexpr std::size_t most_history_entries = 16384;
/// Each stored footprint takes one of the engine's names, which placement needs too.
constexpr std::size_t most_stored_footprints = 512;
constexpr std::size_t footprint_digits = 8;

nanoseconds from_microseconds(double time) { return nanoseconds(std::llround(time * 1000)); }

std::optional<double> engine_time(std::string_view name, memory_id memory, std::size_t bytes) {
  const std::optional<nanoseconds> time =
      running->runtime->scheduling().places().expected_time(name, memory, bytes);
  return time ? std::optional(std::chrono::duration<double, std::micro>(*time).count()) : std::nullopt;
}

struct history_entry {
  [[nodiscard]] std::optional<double> mean() const {
    if (runs != 0) return sum / static_cast<double>(runs);
    return engine_time(placed_name, memory, placed_bytes);
  }

  history_key key;
  memory_id memory;
  std::uint64_t runs = 0;
  double sum = 0;
  double sum_of_squares = 0;
  // Of a run on a device.
  std::string placed_name{};
  std::size_t placed_bytes = 0;
};

/// By symbol, product, implementation and footprint.
using history_place = std::tuple<std::string, std::string, unsigned, std::uint32_t>;

/// No function of the program's is called under its lock.
struct history_table {
  const std::string& product(memory_id memory) {
    const auto [found, is_new] = products.try_emplace(memory);
    if (is_new) {
      found->second = product_name(
          running->runtime->scheduling().places().descriptions()[static_cast<std::size_t>(memory)].about);
    }
    return found->second;
  }

  history_place place_of(const history_key& key, memory_id memory) {
    return {key.symbol, product(memory), key.implementation, key.footprint};
  }

  /// Null if it is new and there is no room.
  history_entry* entry_for(const history_key& key, memory_id memory) {
    const history_place place = place_of(key, memory);
    if (const auto found = entries.find(place); found != entries.end()) return &found->second;
    if (entries.size() == most_history_entries) return nullptr;
    return &entries.emplace(place, history_entry{key, memory}).first->second;
  }

  std::mutex lock;
  std::map<memory_id, std::string> products;
  std::map<history_place, history_entry> entries;
  /// Read at the first need.
  std::optional<std::vector<measurement>> stored;
};

history_table& the_history() { return process_state<history_table>(); }

model_store open_model_store() {
  if (running != nullptr) return model_store(running->runtime->configured());
  settings wanted;
  wanted.model_directory = starpu_model_directory();
  return model_store(with_environment(wanted));
}

/// Takes a last word such as " #2" off a stored name.
std::optional<std::uint32_t> take_suffix(std::string& name, std::string_view separator, int base) {
  const std::size_t start = name.rfind(separator);
  if (start == std::string::npos) return std::nullopt;
  const std::string_view digits = std::string_view(name).substr(start + separator.size());
  std::uint32_t number = 0;
  const auto [end, status] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  if (status != std::errc{} || end != digits.data() + digits.size() ||
      (base == 16 && digits.size() != footprint_digits))
    return std::nullopt;
  name.resize(start);
  return number;
}

std::vector<measurement> read_stored_measurements() {
  std::vector<measurement> found;
  const records all = open_model_store().load();
  for (const auto& [key, record] : all.times) {
    if (record.ns <= 0) continue;
    const auto& [name, product, sizes] = key;
    measurement& next = found.emplace_back();
    next.symbol = name;
    next.footprint = take_suffix(next.symbol, " ", 16);
    next.implementation = take_suffix(next.symbol, " #", 10).value_or(0);
    next.product = product;
    next.bytes = std::accumulate(sizes.begin(), sizes.end(), std::size_t{0});
    next.mean = record.ns / 1000;
  }
  return found;
}

void forget_stored_measurements() {
  const std::lock_guard held(the_history().lock);
  the_history().stored.reset();
}

}  // namespace

void start_history(session& /*now*/) { forget_stored_measurements(); }

void stop_history(session& now) {
  history_table& table = the_history();
  const std::lock_guard held(table.lock);
  std::size_t room = most_stored_footprints;
  for (const auto& [place, entry] : table.entries) {
    const std::optional<double> mean = !entry.key.regresses && room != 0 ? entry.mean() : std::nullopt;
    if (!mean) continue;
    now.runtime->scheduling().places().record_time(entry.key.stored_name(true), entry.memory, entry.key.bytes,
                                                   from_microseconds(*mean));
    --room;
  }
  table.entries.clear();
  table.products.clear();
  table.stored.reset();
}

std::string history_key::stored_name(bool with_footprint) const {
  std::string suffix = implementation != 0 ? fmt::format(" #{}", implementation) : "";
  if (with_footprint) suffix += fmt::format(" {:0{}x}", footprint, footprint_digits);
  return symbol.substr(0, longest_name - suffix.size()) + suffix;
}

void add_to_history(const history_key& key, memory_id memory, double took, unsigned runs) {
  if (key.regresses) {
    running->runtime->scheduling().places().record_time(key.stored_name(false), memory, key.bytes,
                                                        from_microseconds(took));
  }
  const std::lock_guard held(the_history().lock);
  if (history_entry* entry = the_history().entry_for(key, memory)) {
    entry->runs += runs;
    entry->sum += runs * took;
    entry->sum_of_squares += runs * took * took;
  }
}

void note_device_run(const history_key& key, node& task) {
  const std::lock_guard held(the_history().lock);
  history_entry* entry = the_history().entry_for(key, task.place);
  if (entry == nullptr) return;
  entry->placed_name = task.name();
  entry->placed_bytes = 0;
  for (const node_access access : task.accesses())
    entry->placed_bytes += access.repeats() ? 0 : data_of(access).bytes();
}

std::optional<double> time_in_history(const history_key& key, memory_id memory) {
  if (const auto time = key.regresses ? engine_time(key.stored_name(false), memory, key.bytes) : std::nullopt)
    return time;
  history_table& table = the_history();
  const std::lock_guard held(table.lock);
  const auto found = table.entries.find(table.place_of(key, memory));
  const std::optional<double> time = found != table.entries.end() ? found->second.mean() : std::nullopt;
  return time ? time : engine_time(key.stored_name(true), memory, key.bytes);
}

std::string product_in(memory_id memory) {
  const std::lock_guard held(the_history().lock);
  return the_history().product(memory);
}

std::vector<measurement> known_measurements(const char* symbol) {
  history_table& table = the_history();
  const std::lock_guard held(table.lock);
  if (!table.stored) table.stored = read_stored_measurements();
  std::vector<measurement> found;
  for (const auto& [place, entry] : table.entries) {
    const std::optional<double> mean =
        symbol == nullptr || entry.key.symbol == symbol ? entry.mean() : std::nullopt;
    if (!mean) continue;
    const double variance =
        entry.runs != 0 ? entry.sum_of_squares / static_cast<double>(entry.runs) - *mean * *mean : 0;
    found.push_back({entry.key.symbol, std::get<1>(place), entry.key.implementation, entry.key.footprint,
                     entry.key.bytes, entry.key.flops, *mean, std::sqrt(std::max(variance, 0.0)),
                     std::max<std::uint64_t>(entry.runs, 1)});
  }
  std::ranges::copy_if(*table.stored, std::back_inserter(found),
                       [&](const measurement& each) { return symbol == nullptr || each.symbol == symbol; });
  // This run's figure comes before a stored one, and one with a footprint before one without.
  std::ranges::stable_sort(found, {}, [](const measurement& each) {
    return std::tuple_cat(std::tie(each.symbol, each.product, each.implementation, each.bytes),
                          std::tuple(!each.footprint, each.footprint));
  });
  const auto repeats = std::ranges::unique(found, [](const measurement& kept, const measurement& next) {
    return std::tie(kept.symbol, kept.product, kept.implementation, kept.bytes) ==
               std::tie(next.symbol, next.product, next.implementation, next.bytes) &&
           (!next.footprint || !kept.footprint || kept.footprint == next.footprint);
  });
  found.erase(repeats.begin(), repeats.end());
  return found;
}

std::string store_directory() { return open_model_store().directory().string(); }

}  // namespace sidus::detail::capi

void starpu_perfmodel_initialize() { sidus::detail::capi::forget_stored_measurements(); }
void starpu_perfmodel_free_sampling() { sidus::detail::capi::forget_stored_measurements(); }
