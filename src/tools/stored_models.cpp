#include "tools/stored_models.hpp"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <map>
#include <numeric>

#include <sidus/error.hpp>

#include "base/settings.hpp"
#include "placement/store.hpp"
#include "tools/model_plot.hpp"
#include "tools/terminal.hpp"

namespace sidus::detail {
namespace {

using terminal::document;

/// `store_models` is for programs: the command reaches the store in any case.
model_store open_store() {
  model_store store(with_environment({.store_models = true}));
  if (store.directory().empty())
    throw error("there is no HOME to hold the models; set SIDUS_MODEL_DIRECTORY");
  return store;
}

std::string date_text(stamp updated) {
  return fmt::format("{:%Y-%m-%d %H:%M}", fmt::localtime(static_cast<std::time_t>(updated / 1'000'000)));
}

double total_of(const std::vector<std::uint64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), 0.0,
                         [](double sum, std::uint64_t size) { return sum + static_cast<double>(size); });
}

/// A task may be named as the tables print it, and by more than the store keeps.
bool is_called(const std::string& stored, const std::string& wanted) {
  return stored == wanted.substr(0, longest_name) || terminal::printable(stored) == wanted;
}

/// Removes a task's figures from `all`, and returns them.
records take_task(records& all, const std::string& task) {
  records taken;
  const auto move_over = [&](auto& from, auto& to) {
    for (auto each = from.begin(); each != from.end();) {
      const auto here = each++;
      if (is_called(std::get<0>(here->first), task)) to.insert(from.extract(here));
    }
  };
  move_over(all.times, taken.times);
  move_over(all.energies, taken.energies);
  return taken;
}

records load_task(model_store& store, const std::string& task) {
  records all = store.load();
  records found = take_task(all, task);
  if (found.empty()) {
    throw error(fmt::format("{} has no model of \"{}\"; `sidus models list` names those that it has",
                            store.directory().string(), terminal::printable(task)));
  }
  return found;
}

/// The measured times, by product and then by size.
std::map<std::string, std::vector<sized_figure>> times_by_product(const records& figures) {
  std::map<std::string, std::vector<sized_figure>> series;
  for (const auto& [key, time] : figures.times) {
    if (time.ns > 0) series[std::get<1>(key)].push_back({total_of(std::get<2>(key)), time.ns});
  }
  for (auto& [product, points] : series) std::ranges::sort(points, {}, &sized_figure::bytes);
  return series;
}

document links_document(const records& all) {
  document links = document::array();
  for (const auto& [ends, link] : all.links) {
    links.push_back({{"from", std::get<0>(ends)},
                     {"to", std::get<1>(ends)},
                     {"latency_ns", link.latency_ns},
                     {"bytes_per_second", link.bytes_per_ns * 1e9},
                     {"updated", link.updated}});
  }
  return links;
}

struct extremes {
  double least = 0;
  double most = 0;
  int count = 0;

  void add(double figure) {
    least = count == 0 ? figure : std::min(least, figure);
    most = std::max(most, figure);
    ++count;
  }
  [[nodiscard]] std::string text(std::string (*write)(double)) const {
    if (count == 0) return "-";
    return write(least) == write(most) ? write(least) : write(least) + " to " + write(most);
  }
  [[nodiscard]] document pair() const { return count == 0 ? document() : document{least, most}; }
};

struct model_summary {
  extremes bytes, ns, joules;
  stamp updated = 0;
};

std::map<std::pair<std::string, std::string>, model_summary> summarise_models(const records& all) {
  std::map<std::pair<std::string, std::string>, model_summary> summaries;
  for (const auto& [key, time] : all.times) {
    model_summary& summary = summaries[{std::get<0>(key), std::get<1>(key)}];
    summary.bytes.add(total_of(std::get<2>(key)));
    if (time.ns > 0) summary.ns.add(time.ns);
    summary.updated = std::max(summary.updated, time.updated);
  }
  for (const auto& [key, energy] : all.energies) {
    model_summary& summary = summaries[{std::get<0>(key), std::get<1>(key)}];
    summary.bytes.add(static_cast<double>(std::get<2>(key)));
    summary.joules.add(energy.joules);
    summary.updated = std::max(summary.updated, energy.updated);
  }
  return summaries;
}

std::string joules_text(double joules) { return fmt::format("{:.3g} J", joules); }

}  // namespace

void list_models(bool as_json) {
  model_store store = open_store();
  const records all = store.load();
  document models = document::array();
  std::vector<std::vector<std::string>> rows{
      {"Task", "On", "Timed sizes", "Data", "Time", "Energy", "Updated"}};
  for (const auto& [key, summary] : summarise_models(all)) {
    models.push_back({{"task", key.first},
                      {"on", key.second},
                      {"timed_sizes", summary.ns.count},
                      {"bytes", summary.bytes.pair()},
                      {"ns", summary.ns.pair()},
                      {"joules", summary.joules.pair()},
                      {"updated", summary.updated}});
    rows.push_back({key.first, key.second, std::to_string(summary.ns.count),
                    summary.bytes.text(terminal::size_text), summary.ns.text(terminal::time_text),
                    summary.joules.text(joules_text),
                    summary.updated != 0 ? date_text(summary.updated) : "-"});
  }
  if (as_json) {
    return terminal::print_document(
        {{"directory", store.directory().string()}, {"models", models}, {"links", links_document(all)}});
  }
  const std::string directory = terminal::printable(store.directory().string());
  if (all.empty()) {
    return fmt::print("Nothing is stored in {}. Runs that use a device leave their models there.\n",
                      directory);
  }
  fmt::print("Stored in {}\n", directory);
  if (!models.empty()) {
    fmt::print("\n");
    terminal::print_table(rows);
  }
  if (all.links.empty()) return;
  rows = {{"From", "To", "Latency", "Bandwidth", "Updated"}};
  for (const auto& [ends, link] : all.links) {
    rows.push_back({std::get<0>(ends), std::get<1>(ends), terminal::time_text(link.latency_ns),
                    fmt::format("{:.2f} GB/s", link.bytes_per_ns), date_text(link.updated)});
  }
  fmt::print("\n");
  terminal::print_table(rows);
}

void show_model(const std::string& task, bool as_json) {
  model_store store = open_store();
  const records found = load_task(store, task);
  std::vector<const decltype(found.times)::value_type*> by_size;
  by_size.reserve(found.times.size());
  for (const auto& entry : found.times) by_size.push_back(&entry);
  std::ranges::stable_sort(by_size, {}, [](const auto* entry) {
    return std::pair(std::get<1>(entry->first), total_of(std::get<2>(entry->first)));
  });

  document whole{{"task", task}, {"times", document::array()}, {"energies", document::array()}};
  std::vector<std::vector<std::string>> rows{{"On", "Data", "Figure", "Updated", "Handles"}};
  for (const auto* entry : by_size) {
    const auto& [name, product, sizes] = entry->first;
    const records::time& time = entry->second;
    const bool timed = time.ns > 0;
    whole["times"].push_back({{"on", product},
                              {"sizes", sizes},
                              {"ns", timed ? document(time.ns) : document()},
                              {"updated", time.updated}});
    std::string handles;
    for (const std::uint64_t size : sizes)
      handles += (handles.empty() ? "" : " + ") + terminal::size_text(static_cast<double>(size));
    rows.push_back({product, terminal::size_text(total_of(sizes)),
                    timed ? terminal::time_text(time.ns) : "not timed", timed ? date_text(time.updated) : "-",
                    handles});
  }
  for (const auto& [key, energy] : found.energies) {
    const auto& [name, product, bytes] = key;
    whole["energies"].push_back(
        {{"on", product}, {"bytes", bytes}, {"joules", energy.joules}, {"updated", energy.updated}});
    rows.push_back({product, terminal::size_text(static_cast<double>(bytes)), joules_text(energy.joules),
                    date_text(energy.updated), ""});
  }
  as_json ? terminal::print_document(whole) : terminal::print_table(rows);
}

void plot_model(const std::string& task, const std::string& file, bool as_json) {
  model_store store = open_store();
  const plot_series series = times_by_product(load_task(store, task));
  if (series.empty()) throw error(fmt::format("\"{}\" has never been timed", terminal::printable(task)));
  if (!file.empty() && !(std::ofstream(file) << plot_as_svg(task, series) << std::flush))
    throw error(fmt::format("cannot write {}: {}", file, std::strerror(errno)));
  if (!as_json) return fmt::print("{}", file.empty() ? plot_as_text(task, series) : "Wrote " + file + "\n");

  document lines = document::array();
  for (const auto& [product, points] : series) {
    lines.push_back({{"on", product}, {"points", document::array()}});
    for (const sized_figure& point : points)
      lines.back()["points"].push_back({{"bytes", point.bytes}, {"ns", point.value}});
  }
  terminal::print_document({{"task", task}, {"series", lines}});
}

void forget_model(const std::string& task) {
  model_store store(with_environment({}));
  if (!store.switched_on() || store.directory().empty()) return;
  if (records all = store.load(); take_task(all, task).empty()) return;
  (void)store.rewrite([&](records& all) { take_task(all, task); });
}

void reset_models(const std::optional<std::string>& task, bool links, bool as_json) {
  model_store store = open_store();
  const auto take = [&](records& all) {
    if (!task && !links) return std::exchange(all, {});
    records taken = task ? take_task(all, *task) : records();
    if (links) taken.links.swap(all.links);
    return taken;
  };
  const auto still_stored = [&] {
    records all = store.load();
    return take(all);
  };
  if (task) (void)load_task(store, *task);
  const records doomed = still_stored();

  // One pass reaches a limited number of files, and a run that ends meanwhile may write the figures back.
  constexpr int most_passes = 80;
  for (int pass = 0; !still_stored().empty(); ++pass) {
    if (pass == most_passes) {
      throw error(fmt::format("{} still has the figures, in a file that Sidus did not name or cannot remove",
                              store.directory().string()));
    }
    if (const auto trouble = store.rewrite([&](records& all) { take(all); })) throw error(*trouble);
  }
  if (as_json) {
    return terminal::print_document({{"directory", store.directory().string()},
                                     {"times", doomed.times.size()},
                                     {"energies", doomed.energies.size()},
                                     {"links", doomed.links.size()}});
  }
  fmt::print("Forgot {} and {} in {}\n",
             terminal::counted(doomed.times.size() + doomed.energies.size(), "task figure"),
             terminal::counted(doomed.links.size(), "link"), terminal::printable(store.directory().string()));
}

}  // namespace sidus::detail
