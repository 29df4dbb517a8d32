// Architectures, and the functions that a model has for each.

#include "starpu/models/perfmodel.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdarg>
#include <deque>
#include <map>

#include "starpu/core/combined_workers.hpp"
#include "starpu/core/session.hpp"
#include "starpu/models/history.hpp"
#include "starpu/models/subsystems.hpp"

namespace sidus::detail::capi {
namespace {

/// The implementation, and then each device's type, number and cores.
using arch_key = std::vector<int>;
/// A model's `state`.
struct model_state {
  std::map<arch_key, starpu_perfmodel_per_arch> functions;
  /// Of a model that was loaded.
  std::string symbol;
};
constinit std::mutex arch_functions_lock;

/// Programs give 0 or 1 for an accelerator's cores.
void add_to_key(arch_key& key, int type, int devid, int cores) {
  key.insert(key.end(), {type, devid, type == STARPU_CPU_WORKER ? cores : 1});
}

arch_key key_of(const starpu_perfmodel_arch& arch, unsigned implementation) {
  arch_key key{static_cast<int>(implementation)};
  for (const starpu_perfmodel_device& each : std::span(arch.devices, static_cast<std::size_t>(arch.ndevices)))
    add_to_key(key, each.type, each.devid, each.ncores);
  return key;
}

arch_key read_key(int implementation, va_list devices) {
  arch_key key{implementation};
  // NOLINTBEGIN(clang-analyzer-valist.Uninitialized): the caller has started the list.
  for (int type = va_arg(devices, int); type != -1; type = va_arg(devices, int)) {
    if (type < 0 || type >= STARPU_NARCH)
      refuse("starpu_perfmodel", fmt::format("{} is not a type of worker; the list must end with -1", type));
    const int devid = va_arg(devices, int);
    add_to_key(key, type, devid, va_arg(devices, int));
  }
  // NOLINTEND(clang-analyzer-valist.Uninitialized)
  return key;
}

starpu_perfmodel_per_arch& entry_of(starpu_perfmodel* model, const arch_key& key) {
  if (model == nullptr) refuse("starpu_perfmodel", "the model is NULL");
  const std::lock_guard held(arch_functions_lock);
  if (model->state == nullptr) model->state = new model_state;
  return static_cast<model_state*>(model->state)->functions[key];
}

struct worker_arch {
  starpu_perfmodel_device device;
  starpu_perfmodel_arch arch;
};
constinit std::array<worker_arch, STARPU_NMAXWORKERS> worker_archs{};

/// StarPU calls these combinations.
struct numbered_arch {
  std::vector<starpu_perfmodel_device> devices;
  starpu_perfmodel_arch arch{};
};

/// Under `arch_functions_lock`. Numbers and addresses last as long as the process.
std::deque<numbered_arch>& numbered_archs() {
  static auto& all = *new std::deque<numbered_arch>;
  return all;
}

int number_of_arch(int count, starpu_perfmodel_device* devices, bool adds,
                   const char* function = __builtin_FUNCTION()) {
  if (count < 1 || devices == nullptr) refuse(function, "the architecture has no device");
  const arch_key wanted = key_of({count, devices}, 0);
  const std::lock_guard held(arch_functions_lock);
  std::deque<numbered_arch>& all = numbered_archs();
  const auto found =
      std::ranges::find(all, wanted, [](const numbered_arch& each) { return key_of(each.arch, 0); });
  if (found != all.end()) return static_cast<int>(found - all.begin());
  if (!adds) return -1;
  numbered_arch& added = all.emplace_back();
  added.devices.assign(devices, devices + count);
  added.arch = {count, added.devices.data()};
  return static_cast<int>(all.size()) - 1;
}

constexpr starpu_perfmodel describe_free_model() noexcept {
  starpu_perfmodel made{};
  made.type = STARPU_PER_ARCH;
  made.arch_cost_function = [](starpu_task*, starpu_perfmodel_arch*, unsigned) { return 1e-6; };
  return made;
}

}  // namespace

/// All CPU workers are one device.
void start_architectures(session& now) {
  for (worker_arch* next = worker_archs.data(); const worker_entry& each : now.workers) {
    *next = {{each.type, each.type == STARPU_CPU_WORKER ? 0 : each.devid, 1}, {1, &next->device}};
    (void)number_of_arch(1, &next->device, true);
    ++next;
  }
}

starpu_perfmodel_per_arch functions_for(const starpu_perfmodel& model, const starpu_perfmodel_arch& arch,
                                        unsigned implementation) {
  const std::lock_guard held(arch_functions_lock);
  if (model.state == nullptr) return {};
  const auto& functions = static_cast<const model_state*>(model.state)->functions;
  const auto found = functions.find(key_of(arch, implementation));
  return found != functions.end() ? found->second : starpu_perfmodel_per_arch{};
}

int worker_of(const starpu_perfmodel_arch* arch, const char* function) {
  if (arch == nullptr || arch->ndevices < 1) refuse(function, "the architecture has no device");
  const starpu_perfmodel_device& wanted = arch->devices[0];
  for (int id = 0; const worker_entry& each : current(function).workers) {
    if (each.type == wanted.type && (each.type == STARPU_CPU_WORKER || each.devid == wanted.devid)) return id;
    ++id;
  }
  return -1;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

constinit starpu_perfmodel starpu_perfmodel_nop = describe_free_model();

void starpu_perfmodel_init(starpu_perfmodel* model) {
  if (model == nullptr) refuse(__func__, "the model is NULL");
  model->is_init = 1;
}

int starpu_perfmodel_deinit(starpu_perfmodel* model) {
  if (model == nullptr) refuse(__func__, "the model is NULL");
  const std::lock_guard held(arch_functions_lock);
  const std::unique_ptr<model_state> state(static_cast<model_state*>(std::exchange(model->state, nullptr)));
  if (state && model->symbol == state->symbol.c_str()) model->symbol = nullptr;
  model->is_init = model->is_loaded = 0;
  return 0;
}

int starpu_perfmodel_unload_model(starpu_perfmodel* model) { return starpu_perfmodel_deinit(model); }

int starpu_perfmodel_load_symbol(const char* symbol, starpu_perfmodel* model) {
  if (symbol == nullptr || model == nullptr) refuse(__func__, "the symbol or the model is NULL");
  const std::vector<measurement> known = guarded([&] { return known_measurements(symbol); });
  if (known.empty()) return 1;
  const std::lock_guard held(arch_functions_lock);
  if (model->state == nullptr) model->state = new model_state;
  model->symbol = static_cast<model_state*>(model->state)->symbol.assign(symbol).c_str();
  if (model->type == STARPU_PERFMODEL_INVALID)
    model->type = known.front().footprint ? STARPU_HISTORY_BASED : STARPU_REGRESSION_BASED;
  model->is_init = model->is_loaded = 1;
  return 0;
}

int starpu_perfmodel_get_narch_combs() {
  const std::lock_guard held(arch_functions_lock);
  return static_cast<int>(numbered_archs().size());
}

int starpu_perfmodel_arch_comb_add(int ndevices, starpu_perfmodel_device* devices) {
  return number_of_arch(ndevices, devices, true);
}

int starpu_perfmodel_arch_comb_get(int ndevices, starpu_perfmodel_device* devices) {
  return number_of_arch(ndevices, devices, false);
}

starpu_perfmodel_arch* starpu_perfmodel_arch_comb_fetch(int comb) {
  const std::lock_guard held(arch_functions_lock);
  if (comb < 0 || std::cmp_greater_equal(comb, numbered_archs().size()))
    refuse(__func__, fmt::format("there is no combination {}", comb));
  return &numbered_archs()[static_cast<std::size_t>(comb)].arch;
}

starpu_perfmodel_arch* starpu_worker_get_perf_archtype(int worker, unsigned /*sched_ctx_id*/) {
  if (starpu_perfmodel_arch* combined = combined_architecture(worker)) return combined;
  // The workers of the last run stay described.
  const bool was_worker = worker >= 0 && worker < STARPU_NMAXWORKERS &&
                          worker_archs[static_cast<std::size_t>(worker)].arch.ndevices != 0;
  if (running != nullptr || !was_worker) (void)worker_at(worker);
  return &worker_archs[static_cast<std::size_t>(worker)].arch;
}

const char* starpu_perfmodel_get_archtype_name(starpu_worker_archtype type) {
  switch (type) {
    case STARPU_CPU_WORKER: return "cpu";
    case STARPU_CUDA_WORKER: return "cuda";
    case STARPU_OPENCL_WORKER: return "opencl";
    case STARPU_HIP_WORKER: return "hip";
    default: return "unknown";
  }
}

void starpu_perfmodel_get_arch_name(starpu_perfmodel_arch* arch, char* name, size_t size,
                                    unsigned implementation) {
  std::string text;
  for (const starpu_perfmodel_device& each :
       std::span(arch->devices, static_cast<std::size_t>(arch->ndevices))) {
    text += fmt::format("{}{}_", starpu_perfmodel_get_archtype_name(each.type), each.devid);
    if (each.ncores > 1) text += fmt::format("parallel{}_", each.ncores);
  }
  std::snprintf(name, size, "%simpl%u", text.c_str(), implementation);
}

// Fixed figures, since programs scale their STARPU_COMMON costs by them.
double starpu_worker_get_relative_speedup(starpu_perfmodel_arch* arch) {
  double total = 0;
  for (const starpu_perfmodel_device& each :
       std::span(arch->devices, static_cast<std::size_t>(arch->ndevices)))
    total += each.type == STARPU_CPU_WORKER ? each.ncores : each.type == STARPU_OPENCL_WORKER ? 12.22 : 13.33;
  return total;
}

starpu_perfmodel_per_arch* starpu_perfmodel_get_model_per_arch(starpu_perfmodel* model,
                                                               starpu_perfmodel_arch* arch,
                                                               unsigned implementation) {
  return &entry_of(model, key_of(*arch, implementation));
}

starpu_perfmodel_per_arch* starpu_perfmodel_get_model_per_devices(starpu_perfmodel* model, int implementation,
                                                                  ...) {
  va_list devices;
  va_start(devices, implementation);
  const arch_key key = read_key(implementation, devices);
  va_end(devices);
  return &entry_of(model, key);
}

int starpu_perfmodel_set_per_devices_cost_function(starpu_perfmodel* model, int implementation,
                                                   starpu_perfmodel_per_arch_cost_function function, ...) {
  va_list devices;
  va_start(devices, function);
  entry_of(model, read_key(implementation, devices)).cost_function = function;
  va_end(devices);
  return 0;
}

int starpu_perfmodel_set_per_devices_size_base(starpu_perfmodel* model, int implementation,
                                               starpu_perfmodel_per_arch_size_base function, ...) {
  va_list devices;
  va_start(devices, function);
  entry_of(model, read_key(implementation, devices)).size_base = function;
  va_end(devices);
  return 0;
}
