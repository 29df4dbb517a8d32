#include "starpu/core/configuration.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <sstream>
#include <utility>

#include <fmt/format.h>

#include "base/settings.hpp"
#include "starpu/core/topology.hpp"

namespace sidus::detail::capi {
namespace {

const char* text_variable(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr && !trimmed(text).empty() ? text : nullptr;
}

/// A switch that may have levels above 1. StarPU's -1 is as if it were not set.
std::optional<int> level_variable(const char* name) {
  const char* text = text_variable(name);
  if (text == nullptr) return std::nullopt;
  if (const std::optional<bool> word = parse_switch(text)) return *word ? 1 : 0;
  const std::optional<int> level = parse_integer(text);
  if (!level || *level < -1)
    fatal(fmt::format("{} is \"{}\", but must be on or off (or yes, no, true, false, 1, 0)", name, text));
  return level != -1 ? level : std::nullopt;
}

/// Repeats a list of numbers until it has filled `ids`.
void read_id_list(const char* name, unsigned& is_explicit, std::span<unsigned> ids) {
  const char* text = text_variable(name);
  if (text == nullptr) return;
  std::string spaced = text;
  std::ranges::replace(spaced, ',', ' ');
  std::istringstream words(spaced);
  std::vector<unsigned> found;
  for (std::string word; words >> word;) {
    const std::size_t dash = word.find('-');
    const std::optional<int> first = parse_integer(word.substr(0, dash));
    const std::optional<int> last = dash != std::string::npos ? parse_integer(word.substr(dash + 1)) : first;
    if (!first || !last || *last < *first)
      refuse("starpu_init", fmt::format("{} is \"{}\", but must be a list such as \"0 2 4-7\"", name, text));
    for (int id = *first; id <= *last && found.size() != ids.size(); ++id)
      found.push_back(static_cast<unsigned>(id));
  }
  for (std::size_t index = 0; !found.empty() && index != ids.size(); ++index)
    ids[index] = found[index % found.size()];
  is_explicit = found.empty() ? is_explicit : 1;
}

/// The engine's policy for one of StarPU's names; null if there is no such name.
const char* engine_policy(std::string_view name) {
  if (name == "eager" || name == "peager") return "eager";
  if (name == "prio") return "priority";
  constexpr std::string_view others[] = {"lws",   "ws",         "random",    "dm",     "dmda",
                                         "dmdap", "dmdar",      "dmdas",     "dmdasd", "heft",
                                         "pheft", "heteroprio", "graph_test"};
  return std::ranges::count(others, name) != 0 || name.starts_with("modular-") ? "default" : nullptr;
}

std::optional<int> count_or_default(int count) { return count >= 0 ? std::optional(count) : std::nullopt; }

settings settings_for(const session& fresh) {
  const starpu_conf& conf = fresh.conf;
  settings wanted;
  wanted.cpu_workers = count_or_default(std::min(conf.ncpus, STARPU_MAXCPUS));
  wanted.cuda_devices = count_or_default(std::min(conf.ncuda, STARPU_MAXCUDADEVS));
  wanted.opencl_devices = count_or_default(std::min(conf.nopencl, STARPU_MAXOPENCLDEVS));
  if (text_variable("SIDUS_POLICY") == nullptr) wanted.policy = engine_policy(fresh.policy_name);
  // Placement counts on all of a device's streams, so it gets none that no worker would use.
  if (fresh.streams[1] > 4 || text_variable("SIDUS_DEVICE_STREAMS") == nullptr)
    wanted.device_streams = fresh.streams[1];
  if (is_switched_on("STARPU_WORKERS_NOBIND")) wanted.bind_workers = false;
  if (is_switched_on("STARPU_OPENCL_ONLY_ON_CPUS")) wanted.opencl_on_cpus = true;
  if (const char* limit = text_variable("STARPU_LIMIT_CPU_NUMA_MEM");
      limit != nullptr && parse_integer(limit) != -1 && text_variable("STARPU_LIMIT_CPU_MEM") == nullptr &&
      text_variable("SIDUS_HOST_MEMORY") == nullptr) {
    wanted.host_memory = parse_size("STARPU_LIMIT_CPU_NUMA_MEM", limit, limit);
  }
  wanted.model_directory = starpu_model_directory();
  return wanted;
}

/// Keeps at most `limit` devices of a kind: those that `ids` name, in that order, or else the first.
void keep_devices(hardware& found, processor kind, std::size_t limit, std::span<const unsigned> ids,
                  bool only_on_host) {
  hardware kept;
  std::vector<std::size_t> candidates;
  const auto keep = [&](std::size_t index) {
    if (!found.accelerators[index]) return;
    kept.accelerators.push_back(std::move(found.accelerators[index]));
    kept.sharers.push_back(found.sharers[index]);
  };
  for (std::size_t index = 0; index != found.accelerators.size(); ++index) {
    const device_info& about = found.accelerators[index]->info;
    if (about.kind == kind && (about.on_host || !only_on_host)) candidates.push_back(index);
  }
  std::vector<std::size_t> chosen = ids.empty() ? candidates : std::vector<std::size_t>();
  for (const unsigned id : ids.first(std::min(limit, ids.size()))) {
    for (int position = 0; const std::size_t index : candidates) {
      const int ordinal = found.accelerators[index]->info.ordinal;
      if (std::cmp_equal(id, ordinal >= 0 ? ordinal : position++)) chosen.push_back(index);
    }
  }
  chosen.resize(std::min(chosen.size(), limit));
  std::vector<std::size_t> others;
  for (std::size_t index = 0; index != found.accelerators.size(); ++index) {
    if (found.accelerators[index]->info.kind != kind) others.push_back(index);
  }
  std::ranges::for_each(kind == processor::cuda ? chosen : others, keep);
  std::ranges::for_each(kind == processor::cuda ? others : chosen, keep);
  found.accelerators = std::move(kept.accelerators);
  found.sharers = std::move(kept.sharers);
}

}  // namespace

std::optional<int> integer_variable(const char* name, int least) {
  const char* text = text_variable(name);
  const std::optional<int> value = text != nullptr ? parse_integer(text) : std::nullopt;
  if (text != nullptr && (!value || *value < least)) {
    fatal(fmt::format("{} is \"{}\", but must be a whole number from {} to {}", name, text, least,
                      std::numeric_limits<int>::max()));
  }
  return value;
}

bool is_switched_on(const char* name, bool by_default) {
  return level_variable(name).value_or(by_default ? 1 : 0) != 0;
}

std::optional<std::string> starpu_model_directory() {
  if (text_variable("SIDUS_MODEL_DIRECTORY") != nullptr) return std::nullopt;
  // StarPU's own files are left alone.
  if (const char* folder = text_variable("STARPU_PERF_MODEL_DIR")) return std::string(folder) + "/sidus";
  if (const char* home = text_variable("STARPU_HOME")) return std::string(home) + "/.starpu/sidus";
  return std::nullopt;
}

void remark(std::string_view text) {
  if (!is_switched_on("STARPU_SILENT")) warn(located_on_rank(text));
}

void apply_environment(starpu_conf& conf) {
  if (const char* name = text_variable("STARPU_SCHED")) conf.sched_policy_name = name;
  if (conf.precedence_over_environment_variables != 0) return;
  const auto read = [](int& field, std::initializer_list<const char*> names) {
    for (const char* name : names) field = integer_variable(name).value_or(field);
  };
  read(conf.ncpus, {"STARPU_NCPUS", "STARPU_NCPU", "SIDUS_CPU_WORKERS"});
  read(conf.ncuda, {"STARPU_NCUDA", "SIDUS_CUDA_DEVICES"});
  read(conf.nopencl, {"STARPU_NOPENCL", "SIDUS_OPENCL_DEVICES"});
  read(conf.reserve_ncpus, {"STARPU_RESERVE_NCPU"});
  const auto read_level = [](int& field, const char* name) { field = level_variable(name).value_or(field); };
  read_level(conf.calibrate, "STARPU_CALIBRATE");
  read_level(conf.bus_calibrate, "STARPU_BUS_CALIBRATE");
  read_level(conf.single_combined_worker, "STARPU_SINGLE_COMBINED_WORKER");
  read_level(conf.disable_asynchronous_copy, "STARPU_DISABLE_ASYNCHRONOUS_COPY");
  read_level(conf.disable_asynchronous_cuda_copy, "STARPU_DISABLE_ASYNCHRONOUS_CUDA_COPY");
  read_level(conf.disable_asynchronous_opencl_copy, "STARPU_DISABLE_ASYNCHRONOUS_OPENCL_COPY");
  constexpr int lowest = std::numeric_limits<int>::min();
  conf.global_sched_ctx_min_priority =
      integer_variable("STARPU_MIN_PRIO", lowest).value_or(conf.global_sched_ctx_min_priority);
  conf.global_sched_ctx_max_priority =
      integer_variable("STARPU_MAX_PRIO", lowest).value_or(conf.global_sched_ctx_max_priority);
  read_id_list("STARPU_WORKERS_CPUID", conf.use_explicit_workers_bindid, conf.workers_bindid);
  read_id_list("STARPU_WORKERS_CUDAID", conf.use_explicit_workers_cuda_gpuid, conf.workers_cuda_gpuid);
  read_id_list("STARPU_WORKERS_OPENCLID", conf.use_explicit_workers_opencl_gpuid, conf.workers_opencl_gpuid);
}

void choose_policy_and_streams(session& fresh) {
  fresh.policy_name =
      fresh.conf.sched_policy_name != nullptr ? lower_case(fresh.conf.sched_policy_name) : "lws";
  if (engine_policy(fresh.policy_name) == nullptr) {
    remark(fmt::format(
        "there is no scheduling policy \"{}\", so lws is used; the names are lws, ws, eager, prio, "
        "random, dm, dmda, dmdar, dmdas, dmdasd and heteroprio",
        fresh.conf.sched_policy_name));
    fresh.policy_name = "lws";
  }
  fresh.streams[1] = integer_variable("STARPU_NWORKER_PER_CUDA").value_or(1);
  if (fresh.streams[1] < 1 || fresh.streams[1] > max_streams)
    refuse("starpu_init", fmt::format("STARPU_NWORKER_PER_CUDA is {}, but must be from 1 to {}",
                                      fresh.streams[1], max_streams));
}

std::shared_ptr<engine> start_engine(session& fresh) {
  const starpu_conf& conf = fresh.conf;
  settings wanted = settings_for(fresh);
  // If this fails, so does the engine, which says why.
  std::error_code ignored;
  if (const char* swap = text_variable("STARPU_DISK_SWAP"))
    std::filesystem::create_directories(trimmed(swap), ignored);
  const bool only_on_host = is_switched_on("STARPU_OPENCL_ONLY_ON_CPUS");
  const auto cuda_limit = static_cast<std::size_t>(wanted.cuda_devices.value_or(STARPU_MAXCUDADEVS));
  const auto opencl_limit = static_cast<std::size_t>(wanted.opencl_devices.value_or(STARPU_MAXOPENCLDEVS));
  using id_list = std::span<const unsigned>;
  const id_list cuda_ids =
      conf.use_explicit_workers_cuda_gpuid != 0 ? id_list(conf.workers_cuda_gpuid) : id_list();
  const id_list opencl_ids =
      conf.use_explicit_workers_opencl_gpuid != 0 ? id_list(conf.workers_opencl_gpuid) : id_list();
  if (cuda_limit != 0 && !cuda_ids.empty()) wanted.cuda_devices = max_devices;
  if (opencl_limit != 0 && (!opencl_ids.empty() || only_on_host)) wanted.opencl_devices = max_devices;

  std::size_t device_workers = 0;
  start_hooks hooks;
  // The configuration has had its turn at these variables, and its -1 must not bring them back.
  hooks.change_settings = [&](settings& resolved) {
    resolved.cpu_workers = wanted.cpu_workers;
    resolved.cuda_devices = wanted.cuda_devices;
    resolved.opencl_devices = wanted.opencl_devices;
  };
  hooks.choose_devices = [&](hardware& found) {
    keep_devices(found, processor::cuda, cuda_limit, cuda_ids, false);
    keep_devices(found, processor::opencl, opencl_limit, opencl_ids, only_on_host);
    for (const auto& each : found.accelerators)
      device_workers += static_cast<std::size_t>(fresh.streams[static_cast<std::size_t>(each->info.kind)]);
  };
  hooks.change_plan = [&](core_plan& plan) {
    int reserved = conf.ncpus < 0
                       ? std::max(conf.reserve_ncpus, 0) + (is_switched_on("STARPU_MAIN_THREAD_BIND") ? 1 : 0)
                       : 0;
    const std::size_t most = std::min<std::size_t>(STARPU_MAXCPUS, STARPU_NMAXWORKERS - device_workers);
    // The last worker is the one that shares the starting thread's core.
    for (; plan.workers.size() > most || (reserved > 0 && plan.workers.size() > 1); --reserved) {
      plan.workers.pop_back();
      plan.spare_core = true;
    }
    if (conf.use_explicit_workers_bindid == 0 || wanted.bind_workers == false) return;
    plan.may_rebind = false;
    for (std::size_t id = device_workers; thread_plan & each : plan.workers) {
      each = {.cpus = {hardware_thread(conf.workers_bindid[id++])}, .shares_core = true};
    }
  };
  return engine::start(wanted, {}, hooks);
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_conf_init(starpu_conf* conf) {
  if (conf == nullptr) return -EINVAL;
  *conf = {};
  conf->magic = 42;
  conf->ncpus = conf->reserve_ncpus = conf->ncuda = conf->nhip = conf->nopencl = -1;
  conf->nmax_fpga = conf->nmpi_ms = conf->ntcpip_ms = -1;
  conf->global_sched_ctx_min_priority = conf->global_sched_ctx_max_priority = -1;
  apply_environment(*conf);
  return 0;
}

int starpu_conf_noworker(starpu_conf* conf) {
  if (conf == nullptr) return -EINVAL;
  conf->ncpus = conf->ncuda = conf->nhip = conf->nopencl = conf->nmax_fpga = conf->nmpi_ms = conf->ntcpip_ms =
      0;
  return 0;
}
