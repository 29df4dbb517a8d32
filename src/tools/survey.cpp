#include "tools/survey.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <map>
#include <set>

#include "base/settings.hpp"
#include "machine/topology.hpp"
#include "placement/products.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

using terminal::document;

document size_or_null(std::size_t bytes) {
  return bytes == std::numeric_limits<std::size_t>::max() ? document() : document(bytes);
}

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

/// Of the variables that are set, the first whose text is not StarPU's "choose for me".
document source_of(const setting& entry) {
  for (const char* variable : entry.variables) {
    const char* text = variable != nullptr ? std::getenv(variable) : nullptr;
    if (text == nullptr || trimmed(text).empty()) continue;
    if (variable == entry.variables[0] || parse_integer(text) != -1) return variable;
  }
  return {};
}

document survey_settings(const settings& wanted) {
  document all = document::array();
  for (const setting& entry : setting_table()) {
    const auto value_of = [&](auto member) {
      return wanted.*member ? document(*(wanted.*member)) : document();
    };
    all.push_back({{"name", entry.field},
                   {"variable", entry.variables[0]},
                   {"value", std::visit(value_of, entry.member)},
                   {"from", source_of(entry)}});
  }
  return all;
}

document survey_cores(const machine_view& machine, const core_plan& plan, const device_info& cpu) {
  std::set<unsigned> mask;
  for (const cpu_list& core : machine.cores) mask.insert(core.begin(), core.end());
  std::set<unsigned> used;
  document threads = document::array();
  for (const auto& [role, group] : {std::pair{"device", &plan.devices}, {"worker", &plan.workers}}) {
    for (const thread_plan& thread : *group) {
      threads.push_back({{"role", role}, {"cpus", thread.cpus}});
      used.insert(thread.cpus.begin(), thread.cpus.end());
      if (thread.cpus.empty()) used = mask;
    }
  }
  std::map<int, cpu_list> cpus_of_node;
  for (const auto& [cpu_number, node] : machine.numa_nodes) cpus_of_node[node].push_back(cpu_number);
  document nodes = document::array();
  for (const auto& [node, cpus] : cpus_of_node) nodes.push_back({{"node", node}, {"cpus", cpus}});

  const std::string product = product_name(cpu);
  return {{"product", product.substr(product.find(':') + 1)},
          {"on_host", machine.host_cores},
          {"allowed", machine.cores.size()},
          {"allowed_cpus", mask},
          {"quota", machine.quota ? document(*machine.quota) : document()},
          {"numa_nodes", nodes},
          {"workers", plan.workers.size()},
          {"threads", threads},
          {"used_cpus", used}};
}

document survey_device(const device_info& about, const document& budget, const document& unused) {
  return {{"name", about.name},
          {"driver", name_of(about.kind)},
          {"identities", about.identities},
          {"is_cpu", about.on_host},
          {"memory_bytes", size_or_null(about.memory_bytes)},
          {"budget_bytes", budget},
          {"unused", unused}};
}

/// For a device that a runtime has left out.
std::string why_not_started(accelerator& device) {
  try {
    device.start();
    device.open_stream().reset();
  } catch (const device_fault& fault) {
    return fmt::format("it did not start: {}", fault.what());
  }
  return "it did not start";
}

/// `memories` are those of the runtime, or none if there is no runtime.
void survey_devices(const hardware& found, std::span<const memory_usage> memories, document& survey) {
  std::array<int, processor_kinds> used{};
  std::array<std::string, processor_kinds> reasons = found.reasons;
  std::size_t next = 1;
  for (const auto& device : found.accelerators) {
    const auto kind = static_cast<std::size_t>(device->info.kind);
    if (next < memories.size() && memories[next].name == device->info.name) {
      survey["devices"].push_back(
          survey_device(device->info, size_or_null(memories[next++].budget), nullptr));
      ++used[kind];
    } else {
      reasons[kind] = memories.empty() ? "the runtime did not start" : why_not_started(*device);
      survey["devices"].push_back(survey_device(device->info, nullptr, reasons[kind]));
    }
  }
  for (const unused_device& each : found.unused)
    survey["devices"].push_back(survey_device(each.about, nullptr, each.reason));
  for (const device_kind& row : accelerator_kinds) {
    const auto index = static_cast<std::size_t>(row.kind);
    survey["drivers"].push_back({{"name", row.name},
                                 {"devices", used[index]},
                                 {"unused", used[index] == 0 ? document(reasons[index]) : document()}});
  }
}

/// Takes the steps of `engine::start` once more, since an engine keeps neither its plan nor what it refused.
void survey_machine(const settings& wanted, const driver_set& drivers, document& survey) {
  const machine_view machine = look_at_machine();
  const hardware found = find_hardware(wanted, machine.share, drivers);
  std::vector<std::vector<std::string>> identities;
  identities.reserve(found.accelerators.size());
  for (const auto& device : found.accelerators) identities.push_back(device->info.identities);
  survey["cores"] = survey_cores(
      machine, plan_threads(machine, identities, wanted.cpu_workers, wanted.bind_workers.value_or(true)),
      found.cpu->info);

  std::vector<memory_usage> memories;
  try {
    runtime rt = door::make<runtime>(engine::start(wanted, drivers));
    memories = rt.memories();
    survey["memory"]["budget_bytes"] = size_or_null(memories.front().budget);
    if (wanted.disk_directory) {
      survey["disk"] = {{"directory", *wanted.disk_directory},
                        {"budget_bytes", size_or_null(memories.back().budget)}};
    }
    survey["links"] = survey_links(rt);
  } catch (const error& failure) {
    survey["problem"] = failure.what();
  }
  survey_devices(found, memories, survey);
}

}  // namespace

document survey_links(runtime& rt) {
  placement& places = door::inside(rt)->scheduling().places();
  const auto all = places.descriptions();
  const auto name = [&](std::size_t place) { return place == 0 ? "host" : all[place].about.name; };
  document links = document::array();
  for (std::size_t from = 0; from != all.size(); ++from) {
    for (std::size_t to = 0; to != all.size(); ++to) {
      if (from == to) continue;
      const auto cost = places.link(static_cast<memory_id>(from), static_cast<memory_id>(to));
      links.push_back({{"from", name(from)},
                       {"to", name(to)},
                       {"latency_ns", cost ? document(cost->latency_ns) : document()},
                       {"bytes_per_second", cost ? document(1e9 / cost->ns_per_byte) : document()}});
    }
  }
  return links;
}

document survey_rank(int rank, const driver_set& drivers) {
  document survey{{"rank", rank},
                  {"host", host_name()},
                  {"problem", nullptr},
                  {"cores", nullptr},
                  {"memory", {{"memory_bytes", physical_memory_bytes()}, {"budget_bytes", nullptr}}},
                  {"disk", nullptr},
                  {"drivers", document::array()},
                  {"devices", document::array()},
                  {"links", document::array()},
                  {"settings", document::array()}};
  try {
    const settings wanted = with_environment({});
    survey["settings"] = survey_settings(wanted);
    survey_machine(wanted, drivers, survey);
  } catch (const error& failure) {
    survey["problem"] = failure.what();
  }
  return survey;
}

}  // namespace sidus::detail
