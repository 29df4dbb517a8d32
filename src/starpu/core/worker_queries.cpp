// What programs may ask about workers and memory nodes.

#include <algorithm>
#include <cstdio>

#include <fmt/format.h>

#include "base/settings.hpp"
#include "starpu/core/combined_workers.hpp"
#include "starpu/core/workers.hpp"

using namespace sidus::detail::capi;

namespace {

/// Programs ask for counts before the start too, and get 0.
std::vector<int> workers_of_type(starpu_worker_archtype type) {
  std::vector<int> found;
  for (std::size_t id = 0; id != known_workers().size(); ++id) {
    if (type == STARPU_ANY_WORKER || known_workers()[id].type == type) found.push_back(static_cast<int>(id));
  }
  return found;
}

unsigned count_of_kind(sidus::processor kind) {
  return static_cast<unsigned>(std::ranges::count(
      known_workers(), kind, [](const worker_entry& each) { return each.engine_worker.kind; }));
}

/// Programs also ask about combined workers, about the -1 of a thread that is no worker, and before the
/// start. All those count as CPUs.
const worker_entry& described_worker(int id, const char* function = __builtin_FUNCTION()) {
  static const auto& none = *new worker_entry{STARPU_CPU_WORKER,
                                              {sidus::processor::cpu, -1},
                                              0,
                                              STARPU_MAIN_RAM,
                                              -1,
                                              "no worker",
                                              nullptr,
                                              nullptr,
                                              nullptr};
  if (const std::span<const int> members = combined_members(id); !members.empty()) id = members.front();
  if (id >= 0 && std::cmp_less(id, known_workers().size()))
    return known_workers()[static_cast<std::size_t>(id)];
  if (id < -1 || id >= STARPU_NMAXWORKERS) refuse(function, fmt::format("there is no worker {}", id));
  return none;
}

struct worker_type_facts {
  starpu_worker_archtype type;
  starpu_node_kind memory;
  const char* name;
  const char* in_variables;
};

constexpr worker_type_facts worker_types[] = {
    {STARPU_CPU_WORKER, STARPU_CPU_RAM, "CPU", "CPU"},
    {STARPU_CUDA_WORKER, STARPU_CUDA_RAM, "CUDA", "CUDA"},
    {STARPU_OPENCL_WORKER, STARPU_OPENCL_RAM, "OpenCL", "OPENCL"},
    {STARPU_MAX_FPGA_WORKER, STARPU_MAX_FPGA_RAM, "FPGA", "FPGA"},
    {STARPU_MPI_MS_WORKER, STARPU_MPI_MS_RAM, "MPI_MS", "MPI_MS"},
    {STARPU_TCPIP_MS_WORKER, STARPU_TCPIP_MS_RAM, "TCPIP_MS", "TCPIP_MS"},
    {STARPU_HIP_WORKER, STARPU_HIP_RAM, "HIP", "HIP"},
    {STARPU_ANY_WORKER, STARPU_UNUSED, "any", "ANY"},
};

/// Programs walk all the numbers below STARPU_NARCH, and one of them is no type.
worker_type_facts facts_of_type(starpu_worker_archtype type) {
  const auto* found = std::ranges::find(worker_types, type, &worker_type_facts::type);
  return found != std::end(worker_types) ? *found
                                         : worker_type_facts{type, STARPU_UNUSED, "unknown", "UNKNOWN"};
}

const worker_entry& first_worker_on(unsigned node) {
  return *std::ranges::find(known_workers(), node, &worker_entry::node);
}

}  // namespace

unsigned starpu_worker_get_count() { return static_cast<unsigned>(known_workers().size()); }
unsigned starpu_cpu_worker_get_count() { return count_of_kind(sidus::processor::cpu); }
unsigned starpu_cuda_worker_get_count() { return count_of_kind(sidus::processor::cuda); }
unsigned starpu_opencl_worker_get_count() { return count_of_kind(sidus::processor::opencl); }
unsigned starpu_hip_worker_get_count() { return 0; }
unsigned starpu_mpi_ms_worker_get_count() { return 0; }
unsigned starpu_tcpip_ms_worker_get_count() { return 0; }

int starpu_worker_get_count_by_type(starpu_worker_archtype type) {
  if (type != STARPU_ANY_WORKER && (type < 0 || type >= STARPU_NARCH)) return -EINVAL;
  return static_cast<int>(workers_of_type(type).size());
}

starpu_worker_archtype starpu_worker_get_type(int worker) { return described_worker(worker).type; }
int starpu_worker_get_devid(int worker) { return described_worker(worker).devid; }
unsigned starpu_worker_get_memory_node(unsigned worker) {
  return described_worker(static_cast<int>(worker)).node;
}

int starpu_worker_get_devnum(int worker) { return described_worker(worker).engine_worker.index; }
int starpu_worker_get_subworkerid(int worker) {
  return static_cast<int>(described_worker(worker).stream_index);
}

const char* starpu_worker_get_type_as_string(starpu_worker_archtype type) { return facts_of_type(type).name; }
const char* starpu_worker_get_type_as_env_var(starpu_worker_archtype type) {
  return facts_of_type(type).in_variables;
}
starpu_node_kind starpu_worker_get_memory_node_kind(starpu_worker_archtype type) {
  return facts_of_type(type).memory;
}

starpu_worker_archtype starpu_worker_get_type_from_string(const char* name) {
  const std::string wanted = sidus::detail::lower_case(name != nullptr ? name : "");
  for (const worker_type_facts& each : worker_types) {
    if (sidus::detail::lower_case(each.name) == wanted) return each.type;
  }
  return STARPU_UNKNOWN_WORKER;
}

unsigned starpu_worker_archtype_is_valid(starpu_worker_archtype type) {
  return facts_of_type(type).memory != STARPU_UNUSED ? 1 : 0;
}

starpu_worker_archtype starpu_arch_mask_to_worker_archtype(unsigned mask) {
  for (const worker_type_facts& each : worker_types) {
    if (each.type != STARPU_ANY_WORKER && STARPU_WORKER_TO_MASK(each.type) == mask) return each.type;
  }
  refuse(__func__, fmt::format("{} is not the mask of one type of worker", mask));
}

starpu_worker_archtype starpu_memory_node_get_worker_archtype(starpu_node_kind kind) {
  const auto* found = std::ranges::find(worker_types, kind, &worker_type_facts::memory);
  if (found == std::end(worker_types) || kind == STARPU_UNUSED)
    refuse(__func__, "no worker has that kind of memory");
  return found->type;
}

void starpu_worker_get_name(int worker, char* name, size_t size) {
  std::snprintf(name, size, "%s", described_worker(worker).name.c_str());
}

unsigned starpu_worker_get_ids_by_type(starpu_worker_archtype type, int* workers, unsigned capacity) {
  const std::vector<int> found = workers_of_type(type);
  std::copy_n(found.begin(), std::min<std::size_t>(found.size(), capacity), workers);
  return found.size() <= capacity ? static_cast<unsigned>(found.size()) : static_cast<unsigned>(-ERANGE);
}

int starpu_worker_get_by_type(starpu_worker_archtype type, int index) {
  const std::vector<int> found = workers_of_type(type);
  return index >= 0 && static_cast<std::size_t>(index) < found.size() ? found[static_cast<std::size_t>(index)]
                                                                      : -1;
}

int starpu_worker_get_by_devid(starpu_worker_archtype type, int devid) {
  for (const int id : workers_of_type(type)) {
    if (described_worker(id).devid == devid) return id;
  }
  return -1;
}

int starpu_worker_get_devids(starpu_worker_archtype type, int* devids, int capacity) {
  int count = 0;
  for (const int id : workers_of_type(type)) {
    if (described_worker(id).stream_index == 0 && count < capacity)
      devids[count++] = described_worker(id).devid;
  }
  return count;
}

int starpu_worker_get_stream_workerids(unsigned devid, int* workers, starpu_worker_archtype type) {
  int count = 0;
  for (const int id : workers_of_type(type)) {
    if (described_worker(id).devid == static_cast<int>(devid)) workers[count++] = id;
  }
  return count;
}

void starpu_worker_display_count(FILE* output, starpu_worker_archtype type) {
  const int count = starpu_worker_get_count_by_type(type);
  fmt::print(output, "{} {} worker{}\n", count, starpu_worker_get_type_as_string(type),
             count == 1 ? "" : "s");
}

void starpu_worker_display_names(FILE* output, starpu_worker_archtype type) {
  starpu_worker_display_count(output, type);
  for (const int id : workers_of_type(type)) fmt::print(output, "\t{}\n", described_worker(id).name);
}

void starpu_worker_display_all(FILE* output) {
  for (const auto type : {STARPU_CPU_WORKER, STARPU_CUDA_WORKER, STARPU_OPENCL_WORKER})
    starpu_worker_display_names(output, type);
}

unsigned starpu_memory_nodes_get_count() { return running != nullptr ? running->memory_nodes.load() : 0; }
unsigned starpu_memory_nodes_get_numa_count() { return 1; }

starpu_node_kind starpu_node_get_kind(unsigned node) {
  if (node == STARPU_MAIN_RAM) return STARPU_CPU_RAM;
  if (node >= starpu_memory_nodes_get_count()) return STARPU_UNUSED;
  if (!running->is_device(node)) return STARPU_DISK_RAM;
  return first_worker_on(node).type == STARPU_CUDA_WORKER ? STARPU_CUDA_RAM : STARPU_OPENCL_RAM;
}

unsigned starpu_memory_node_get_ids_by_type(starpu_node_kind kind, unsigned* nodes, unsigned capacity) {
  unsigned count = 0;
  for (unsigned node = 0; node != starpu_memory_nodes_get_count(); ++node) {
    if (starpu_node_get_kind(node) != kind) continue;
    if (count == capacity) return static_cast<unsigned>(-ERANGE);
    nodes[count++] = node;
  }
  return count;
}

unsigned starpu_memory_nodes_get_count_by_kind(starpu_node_kind kind) {
  unsigned nodes[STARPU_MAXNODES];
  return starpu_memory_node_get_ids_by_type(kind, nodes, STARPU_MAXNODES);
}

int starpu_memory_node_get_devid(unsigned node) {
  if (node == STARPU_MAIN_RAM) return 0;
  if (current().is_device(node)) return first_worker_on(node).devid;
  return static_cast<int>(node - running->runtime->workers().device_count() - 1);
}

int starpu_memory_node_get_name(unsigned node, char* name, size_t size) {
  const starpu_node_kind kind = starpu_node_get_kind(node);
  if (kind == STARPU_UNUSED) refuse(__func__, fmt::format("there is no memory node {}", node));
  const char* prefix = kind == STARPU_CPU_RAM      ? "NUMA"
                       : kind == STARPU_CUDA_RAM   ? "CUDA"
                       : kind == STARPU_OPENCL_RAM ? "OpenCL"
                                                   : "Disk";
  return std::snprintf(name, size, "%s %d", prefix, starpu_memory_node_get_devid(node));
}
