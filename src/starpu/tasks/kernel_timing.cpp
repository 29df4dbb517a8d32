#include "starpu/tasks/kernel_timing.hpp"

#include <algorithm>
#include <array>

#include "starpu/tasks/tasks.hpp"

namespace sidus::detail::capi {
namespace {

constexpr std::uint32_t first_samples = 10;
constexpr std::uint32_t sampling_period = 256;

// A program with more sizes than a thread remembers would be timed at every run, so samples also have a
// budget, in runs. A long kernel pays for its own sample.
constexpr std::int64_t runs_per_sample = 64;
constexpr std::int64_t full_sampling_budget = 1024 * runs_per_sample;
constexpr nanoseconds time_worth_a_run{1000};

struct sampler {
  struct slot {
    std::uint32_t hash = 0;
    std::uint32_t runs = 0;
  };
  static constexpr unsigned slot_bits = 7;

  /// Counts the run.
  [[nodiscard]] bool is_due(std::uint64_t key) {
    const std::uint64_t hash = key * 0x9E3779B97F4A7C15U;
    slot& seen = slots[hash >> (64 - slot_bits)];
    if (seen.hash != static_cast<std::uint32_t>(hash >> 16))
      seen = {static_cast<std::uint32_t>(hash >> 16), 0};
    return ++seen.runs <= first_samples || seen.runs % sampling_period == 0;
  }

  void earn(std::int64_t runs) { budget = std::min(budget + runs, full_sampling_budget); }

  std::int64_t budget = full_sampling_budget;
  std::array<slot, 1U << slot_bits> slots{};
};

sampler& own_sampler() {
  constinit thread_local sampler* own = nullptr;
  if (own == nullptr) [[unlikely]] {
    thread_local const auto owner = std::make_unique<sampler>();
    own = owner.get();
  }
  return *own;
}

bool takes_sample(const starpu_perfmodel& model, node& task, unsigned implementation) {
  if (running->conf.calibrate > 0) return true;
  sampler& mine = own_sampler();
  mine.earn(1);
  // The program's own functions may tell apart tasks whose sizes are the same.
  if (model.footprint == nullptr && model.size_base == nullptr) {
    std::uint64_t key = reinterpret_cast<std::uintptr_t>(&model) + implementation;
    for (const node_access access : task.accesses()) key = key * 31 + data_of(access).bytes();
    if (!mine.is_due(key)) return false;
  }
  if (mine.budget < runs_per_sample) return false;
  mine.budget -= runs_per_sample;
  return true;
}

history_key key_of_run(const starpu_perfmodel& model, const work& closure, unsigned implementation) {
  starpu_perfmodel_arch* const arch = starpu_worker_get_perf_archtype(starpu_worker_get_id(), 0);
  const std::span<const node_access> accesses = closure.self->accesses();
  if (closure.task != nullptr && std::ranges::none_of(accesses, &node_access::is_scratch))
    return history_key_of(model, *closure.task, arch, implementation);
  starpu_task described = closure.task != nullptr ? *closure.task : blank_task;
  std::vector<starpu_data_handle_t> many;
  if (closure.task == nullptr) describe_light_task(closure, described);
  if (described.dyn_handles != nullptr) {
    many.assign(described.dyn_handles, described.dyn_handles + STARPU_TASK_GET_NBUFFERS(&described));
    described.dyn_handles = many.data();
  }
  name_scratch_copies(*closure.self, STARPU_TASK_GET_HANDLES(&described));
  return history_key_of(model, described, arch, implementation);
}

}  // namespace

std::unique_ptr<kernel_timing::sample> kernel_timing::begin(const starpu_perfmodel& model,
                                                            const work& closure, unsigned implementation) {
  node& self = *closure.self;
  if (!takes_sample(model, self, implementation)) return nullptr;
  history_key key = key_of_run(model, closure, implementation);
  if (self.place != memory_id::host) {
    note_device_run(key, self);
    return nullptr;
  }
  auto taken = std::make_unique<sample>(sample{std::move(key), closure, {}});
  taken->began = clock::now();
  return taken;
}

void kernel_timing::record(const sample& taken) {
  const nanoseconds took = std::max(clock::now() - taken.began, nanoseconds(1));
  own_sampler().earn(took / time_worth_a_run);
  if (taken.closure.task != nullptr && taken.closure.task->failed != 0) return;
  add_to_history(taken.key, memory_id::host, std::chrono::duration<double, std::micro>(took).count());
}

}  // namespace sidus::detail::capi
