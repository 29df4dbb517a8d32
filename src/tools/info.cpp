#include "tools/info.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <optional>

#include <sidus/version.hpp>

#include "base/settings.hpp"
#include "tools/gather.hpp"
#include "tools/survey.hpp"

namespace sidus::detail {
namespace {

using terminal::document;
using text_rows = std::vector<std::vector<std::string>>;

std::optional<int> launcher_figure(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (const char* text = std::getenv(variable)) return parse_integer(text);
  }
  return std::nullopt;
}

/// Replaces this rank's survey with all of them on rank 0, and with none elsewhere. If it cannot, says why.
std::optional<std::string> gather_surveys(document& ranks) {
  const auto launched = launcher_figure({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"});
  const bool has_mpi_launcher =
      launcher_figure({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"}).has_value();
  if (launched.value_or(has_mpi_launcher ? 2 : 1) <= 1) return std::nullopt;
  if (!has_mpi_launcher) return "the launcher offers no MPI; try srun --mpi=pmix";
  const char* file = SIDUS_MPI_LIBRARY;
  if (*file == '\0') return "this Sidus was built without MPI";

  // Global, because MPI's own plug-ins expect to find its symbols.
  void* library = dlopen(file, RTLD_NOW | RTLD_GLOBAL);
  void* entry = library != nullptr ? dlsym(library, "sidus_gather_texts") : nullptr;
  if (entry == nullptr) return dlerror();
  std::vector<std::string> texts;
  const int size =
      reinterpret_cast<decltype(&sidus_gather_texts)>(entry)(terminal::to_text(ranks.front()), texts);
  if (size == 1 && launched > 1) return "the launcher belongs to another MPI than Sidus was built with";
  ranks.clear();
  for (const std::string& text : texts) {
    ranks.push_back(document::parse(text));
    ranks.back()["rank"] = ranks.size() - 1;
  }
  return std::nullopt;
}

std::string bytes_text(const document& bytes) {
  return bytes.is_null() ? "no limit" : terminal::size_text(bytes.get<double>());
}

std::string cpus_text(const document& cpus) {
  return (cpus.size() == 1 ? "CPU " : "CPUs ") + terminal::ranges_text(cpus);
}

void add_core_rows(const document& cores, text_rows& rows) {
  rows.push_back({"Cores", fmt::format("{} of {} allowed ({}), {}", cores.at("allowed").get<int>(),
                                       cores.at("on_host").get<int>(), cpus_text(cores.at("allowed_cpus")),
                                       cores.at("product").get<std::string>())});
  if (!cores.at("quota").is_null()) rows.push_back({"Quota", terminal::counted(cores.at("quota"), "core")});
  std::string nodes;
  for (const document& node : cores.at("numa_nodes")) {
    nodes += fmt::format("{}node {} has {}", nodes.empty() ? ": " : "; ", node.at("node").get<int>(),
                         cpus_text(node.at("cpus")));
  }
  rows.push_back(
      {"NUMA", terminal::counted(std::max<std::size_t>(1, cores.at("numa_nodes").size()), "node") + nodes});
  const std::size_t workers = cores.at("workers");
  const std::size_t devices = cores.at("threads").size() - workers;
  rows.push_back({"Threads", terminal::counted(workers, "CPU worker") +
                                 (devices != 0 ? " and " + terminal::counted(devices, "device thread") : "") +
                                 (workers + devices != 0 ? " on " + cpus_text(cores.at("used_cpus")) : "")});
}

void add_device_rows(const document& rank, text_rows& rows) {
  for (const document& driver : rank.at("drivers")) {
    rows.push_back({driver.at("name"), driver.at("unused").is_null()
                                           ? terminal::counted(driver.at("devices"), "device")
                                           : "unused: " + driver.at("unused").get<std::string>()});
    for (const document& device : rank.at("devices")) {
      if (device.at("driver") != driver.at("name")) continue;
      const std::string name = device.at("name");
      rows.push_back(
          {"", device.at("unused").is_null()
                   ? fmt::format("{}: budget {} of {}", name, bytes_text(device.at("budget_bytes")),
                                 bytes_text(device.at("memory_bytes")))
                   : fmt::format("{}: unused: {}", name, device.at("unused").get<std::string>())});
    }
  }
  const char* heading = "Links";
  for (const document& link : rank.at("links")) {
    const std::string speed = link.at("latency_ns").is_null()
                                  ? "not measured; run sidus calibrate"
                                  : fmt::format("{}, {:.2f} GB/s", terminal::time_text(link.at("latency_ns")),
                                                link.at("bytes_per_second").get<double>() / 1e9);
    rows.push_back(
        {std::exchange(heading, ""), fmt::format("{} -> {}: {}", link.at("from").get<std::string>(),
                                                 link.at("to").get<std::string>(), speed)});
  }
}

std::string setting_text(const document& entry) {
  const document& value = entry.at("value");
  if (value.is_null()) return "default";
  std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  if (value.is_boolean()) text = value == true ? "on" : "off";
  if (entry.at("from") != entry.at("variable")) text += ", from " + entry.at("from").get<std::string>();
  return text;
}

/// `common` are the settings that are printed for all.
void print_rank(const document& rank, const document& common) {
  text_rows rows;
  if (!rank.at("cores").is_null()) add_core_rows(rank.at("cores"), rows);
  if (rank.at("problem").is_null()) {
    rows.push_back({"Memory", fmt::format("budget {} of {}", bytes_text(rank.at("memory").at("budget_bytes")),
                                          bytes_text(rank.at("memory").at("memory_bytes")))});
    const document& disk = rank.at("disk");
    rows.push_back({"Disk", disk.is_null() ? "unused: disk_directory is not set"
                                           : fmt::format("{} in {}", bytes_text(disk.at("budget_bytes")),
                                                         disk.at("directory").get<std::string>())});
  } else {
    const std::string problem = rank.at("problem");
    rows.push_back({"Problem", problem.substr(0, problem.find('\n'))});
  }
  add_device_rows(rank, rows);
  for (const document& entry : rank.at("settings")) {
    if (std::find(common.begin(), common.end(), entry) == common.end())
      rows.push_back({"Setting", entry.at("variable").get<std::string>() + ": " + setting_text(entry)});
  }
  fmt::print("\nRank {} on {}\n", rank.at("rank").get<int>(),
             terminal::printable(rank.at("host").get<std::string>()));
  terminal::print_table(rows, "  ");
}

void print_job(const document& ranks, const std::vector<std::string>& warnings) {
  fmt::print("Sidus {}\n", SIDUS_VERSION_STRING);
  const document& common = ranks.front().at("settings");
  for (const document& rank : ranks) print_rank(rank, common);
  text_rows rows;
  for (const document& entry : common) rows.push_back({entry.at("variable"), setting_text(entry)});
  if (!rows.empty()) fmt::print("\nSettings\n");
  terminal::print_table(rows, "  ");
  if (!warnings.empty()) fmt::print("\n");
  for (const std::string& warning : warnings) fmt::print("warning: {}\n", terminal::printable(warning));
}

}  // namespace

void print_info(bool as_json) {
  const auto rank = launcher_figure({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"});
  document ranks = document::array({survey_rank(std::max(0, rank.value_or(0)))});
  const std::optional<std::string> alone = gather_surveys(ranks);
  if (ranks.empty()) return;

  std::vector<std::string> warnings = find_overlaps(ranks);
  if (alone) warnings.push_back("each rank reports alone, so overlaps are not seen: " + *alone);
  if (as_json) {
    terminal::print_document({{"ranks", ranks}, {"warnings", warnings}});
  } else {
    print_job(ranks, warnings);
  }
  for (const document& each : ranks) {
    if (each.at("problem").is_null()) continue;
    throw error((ranks.size() > 1 ? fmt::format("rank {}: ", each.at("rank").get<int>()) : "") +
                each.at("problem").get<std::string>());
  }
}

}  // namespace sidus::detail
