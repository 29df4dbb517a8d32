// What a task should cost, for the policies that applications write.
//
// A model with a function is asked. The others go by what has been measured (history.hpp).

#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "starpu/data/handle.hpp"
#include "starpu/models/history.hpp"
#include "starpu/models/perfmodel.hpp"

namespace sidus::detail::capi {
namespace {

constexpr double unknown_cost = std::numeric_limits<double>::quiet_NaN();

template <class Visit>
void for_each_keyed_handle(starpu_task& task, Visit visit) {
  for (unsigned index = 0; task.cl != nullptr && index != STARPU_TASK_GET_NBUFFERS(&task); ++index) {
    if ((STARPU_TASK_GET_MODE(&task, index) & STARPU_NOFOOTPRINT) == 0)
      visit(STARPU_TASK_GET_HANDLE(&task, index));
  }
}

/// Nothing unless the application says what the size is.
std::optional<std::size_t> given_size(const starpu_perfmodel& model, starpu_task& task,
                                      starpu_perfmodel_arch* arch, unsigned implementation) {
  if (const auto size_base =
          arch != nullptr ? functions_for(model, *arch, implementation).size_base : nullptr)
    return size_base(&task, arch, implementation);
  if (model.size_base != nullptr) return model.size_base(&task, implementation);
  return std::nullopt;
}

/// What energies go by, and times that the engine may place tasks by.
std::string name_for_sizes(const starpu_perfmodel& model, const history_key& key) {
  return key.stored_name(model.footprint != nullptr && !key.regresses);
}

placement& known_costs() { return current().runtime->scheduling().places(); }

/// What the engine has learned from placing tasks of this name.
std::optional<nanoseconds> placed_time(starpu_task& task, memory_id memory) {
  const char* name = starpu_task_get_name(&task);
  if (name == nullptr) name = task.cl->model->symbol;
  if (name == nullptr) return std::nullopt;
  std::size_t bytes = 0;
  for (unsigned index = 0; index != STARPU_TASK_GET_NBUFFERS(&task); ++index)
    bytes += checked(STARPU_TASK_GET_HANDLE(&task, index)).target->bytes();
  return known_costs().expected_time(name, memory, bytes);
}

enum class quantity : std::uint8_t { time, energy };

double measured_cost(quantity wanted, const starpu_perfmodel& model, starpu_task& task,
                     starpu_perfmodel_arch* arch, unsigned implementation) {
  const int worker = worker_of(arch);
  if (worker < 0) return unknown_cost;
  const auto memory = static_cast<memory_id>(worker_at(worker).node);
  const history_key key = history_key_of(model, task, arch, implementation);
  if (wanted == quantity::energy)
    return known_costs()
        .expected_energy(name_for_sizes(model, key), memory, key.bytes)
        .value_or(unknown_cost);
  if (const std::optional<double> measured = time_in_history(key, memory)) return *measured;
  std::optional<nanoseconds> time =
      known_costs().expected_time(name_for_sizes(model, key), memory, key.bytes);
  if (!time && memory != memory_id::host) time = placed_time(task, memory);
  return time ? std::chrono::duration<double, std::micro>(*time).count() : unknown_cost;
}

/// `worker` is -1 if only the architecture is known.
double expected_cost(quantity wanted, starpu_task& task, starpu_perfmodel_arch* arch, int worker,
                     unsigned implementation, const char* function = __builtin_FUNCTION()) {
  if (task.cl == nullptr) return 0;
  const starpu_perfmodel* model = wanted == quantity::time ? task.cl->model : task.cl->energy_model;
  if (model == nullptr) return 0;
  if (is_measured(model)) return measured_cost(wanted, *model, task, arch, implementation);
  if (model->type == STARPU_COMMON && model->cost_function != nullptr)
    return model->cost_function(&task, implementation) / starpu_worker_get_relative_speedup(arch);
  if (model->type == STARPU_PER_WORKER && model->worker_cost_function != nullptr) {
    if (worker < 0) worker = worker_of(arch, function);
    return worker >= 0 ? model->worker_cost_function(&task, static_cast<unsigned>(worker), implementation)
                       : unknown_cost;
  }
  if (model->type != STARPU_PER_ARCH) refuse(function, "the model has no type, or lacks its type's function");
  const auto cost = model->arch_cost_function != nullptr
                        ? model->arch_cost_function
                        : functions_for(*model, *arch, implementation).cost_function;
  return cost != nullptr ? cost(&task, arch, implementation) : unknown_cost;
}

}  // namespace

history_key history_key_of(const starpu_perfmodel& model, starpu_task& task, starpu_perfmodel_arch* arch,
                           unsigned implementation) {
  const char* name = model.symbol != nullptr ? model.symbol : starpu_task_get_name(&task);
  history_key key{.symbol = name != nullptr ? name : "task",
                  .implementation = implementation,
                  .flops = task.flops,
                  .regresses = model.type != STARPU_HISTORY_BASED};
  key.footprint = starpu_task_footprint(const_cast<starpu_perfmodel*>(&model), &task, arch, implementation);
  for_each_keyed_handle(task, [&](starpu_data_handle_t handle) { key.bytes += handle->target->bytes(); });
  key.bytes = given_size(model, task, arch, implementation).value_or(key.bytes);
  return key;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

uint32_t starpu_task_data_footprint(starpu_task* task) {
  std::uint32_t hash = 0;
  for_each_keyed_handle(*task, [&](starpu_data_handle_t handle) {
    const starpu_data_interface_ops& ops = *checked(handle).ops;
    const std::uint32_t own = ops.footprint != nullptr ? ops.footprint(handle) : 0;
    hash =
        starpu_hash_crc32c_be(starpu_hash_crc32c_be(own, static_cast<std::uint32_t>(ops.interfaceid)), hash);
  });
  return hash;
}

uint32_t starpu_task_footprint(starpu_perfmodel* model, starpu_task* task, starpu_perfmodel_arch* arch,
                               unsigned implementation) {
  if (model != nullptr && model->footprint != nullptr) return model->footprint(task);
  const auto size = model != nullptr ? given_size(*model, *task, arch, implementation) : std::nullopt;
  return size ? starpu_hash_crc32c_be_n(&*size, sizeof *size, 0) : starpu_task_data_footprint(task);
}

double starpu_task_expected_length(starpu_task* task, starpu_perfmodel_arch* arch, unsigned implementation) {
  return expected_cost(quantity::time, *task, arch, -1, implementation);
}

double starpu_task_expected_energy(starpu_task* task, starpu_perfmodel_arch* arch, unsigned implementation) {
  return expected_cost(quantity::energy, *task, arch, -1, implementation);
}

double starpu_task_worker_expected_length(starpu_task* task, unsigned worker, unsigned sched_ctx_id,
                                          unsigned implementation) {
  const auto id = static_cast<int>(worker);
  return expected_cost(quantity::time, *task, starpu_worker_get_perf_archtype(id, sched_ctx_id), id,
                       implementation);
}

double starpu_task_worker_expected_energy(starpu_task* task, unsigned worker, unsigned sched_ctx_id,
                                          unsigned implementation) {
  const auto id = static_cast<int>(worker);
  return expected_cost(quantity::energy, *task, starpu_worker_get_perf_archtype(id, sched_ctx_id), id,
                       implementation);
}

// The harmonic mean, over the workers that can run the task, of each one's best implementation.
double starpu_task_expected_length_average(starpu_task* task, unsigned sched_ctx_id) {
  if (task->cl == nullptr || task->cl->model == nullptr) return 0;
  double speed = 0;
  unsigned count = 0;
  for (unsigned worker = 0; worker != current().workers.size(); ++worker) {
    if (starpu_sched_ctx_contains_worker(static_cast<int>(worker), sched_ctx_id) == 0) continue;
    double best = unknown_cost;
    for (unsigned index = 0; index != STARPU_MAXIMPLEMENTATIONS; ++index) {
      if (starpu_worker_can_execute_task(worker, task, index) != 0)
        best = std::fmin(best, starpu_task_worker_expected_length(task, worker, sched_ctx_id, index));
    }
    if (best <= 0) return 0;
    if (std::isnan(best)) continue;
    speed += 1 / best;
    ++count;
  }
  return count != 0 ? count / speed : unknown_cost;
}

void starpu_perfmodel_update_history_n(starpu_perfmodel* model, starpu_task* task,
                                       starpu_perfmodel_arch* arch, unsigned /*worker*/,
                                       unsigned implementation, double measured, unsigned count) {
  if (!std::isfinite(measured) || measured < 0 || measured > 1e15) {
    refuse("starpu_perfmodel_update_history",
           fmt::format("a measurement must be from 0 to 1e15, not {}", measured));
  }
  const int worker = worker_of(arch);
  // There is nothing to learn, or nowhere to use it.
  if (!is_measured(model) || worker < 0 || count == 0) return;
  const history_key key = history_key_of(*model, *task, arch, implementation);
  const worker_entry& where = worker_at(worker);
  if (task->cl != nullptr && model == task->cl->energy_model && model != task->cl->model)
    return known_costs().record_energy(name_for_sizes(*model, key), where.engine_worker.kind, key.bytes,
                                       measured);
  const auto memory = static_cast<sidus::detail::memory_id>(where.node);
  add_to_history(key, memory, measured, count);
  if (!key.regresses && model->footprint == nullptr) {
    known_costs().record_time(key.stored_name(false), memory, key.bytes,
                              std::chrono::nanoseconds(std::llround(measured * 1000)));
  }
}

void starpu_perfmodel_update_history(starpu_perfmodel* model, starpu_task* task, starpu_perfmodel_arch* arch,
                                     unsigned worker, unsigned implementation, double measured) {
  starpu_perfmodel_update_history_n(model, task, arch, worker, implementation, measured, 1);
}
