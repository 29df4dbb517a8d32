// Bundles: groups of tasks whose costs a policy can ask for together.

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "starpu/core/session.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier): this is StarPU's tag.
struct _starpu_task_bundle {
  std::unordered_set<starpu_task*> tasks;
  bool is_closed = false;
};

namespace sidus::detail::capi {
namespace {

/// It keeps a bundle's tasks from being destroyed during a sum. A cost function may ask about bundles too.
std::recursive_mutex& bundles_lock() {
  static auto& lock = *new std::recursive_mutex;
  return lock;
}

void require_bundle(starpu_task_bundle_t bundle, const char* function = __builtin_FUNCTION()) {
  if (bundle == nullptr) refuse(function, "the bundle is NULL");
}

void end_if_unused(starpu_task_bundle_t bundle) {
  if (bundle->is_closed && bundle->tasks.empty()) delete bundle;
}

template <class Cost>
double sum_over_bundle(starpu_task_bundle_t bundle, Cost cost_of,
                       const char* function = __builtin_FUNCTION()) {
  require_bundle(bundle, function);
  const std::lock_guard held(bundles_lock());
  double total = 0;
  for (starpu_task* each : std::vector(bundle->tasks.begin(), bundle->tasks.end())) {
    const double cost = each->cl != nullptr ? cost_of(each) : 0;
    if (!std::isnan(cost)) total += cost;
  }
  return total;
}

}  // namespace
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_task_bundle_create(starpu_task_bundle_t* bundle) { *bundle = new _starpu_task_bundle; }

void starpu_task_bundle_close(starpu_task_bundle_t bundle) {
  require_bundle(bundle);
  const std::lock_guard held(bundles_lock());
  bundle->is_closed = true;
  end_if_unused(bundle);
}

int starpu_task_bundle_insert(starpu_task_bundle_t bundle, starpu_task* task) {
  require_bundle(bundle);
  if (task == nullptr) refuse(__func__, "the task is NULL");
  const std::lock_guard held(bundles_lock());
  if (bundle->is_closed) return -EPERM;
  if (task->status != STARPU_TASK_INIT || task->bundle != nullptr) return -EINVAL;
  bundle->tasks.insert(task);
  task->bundle = bundle;
  return 0;
}

int starpu_task_bundle_remove(starpu_task_bundle_t bundle, starpu_task* task) {
  require_bundle(bundle);
  const std::lock_guard held(bundles_lock());
  if (bundle->tasks.erase(task) == 0) return -ENOENT;
  task->bundle = nullptr;
  end_if_unused(bundle);
  return 0;
}

double starpu_task_bundle_expected_length(starpu_task_bundle_t bundle, starpu_perfmodel_arch* arch,
                                          unsigned implementation) {
  return sum_over_bundle(
      bundle, [&](starpu_task* each) { return starpu_task_expected_length(each, arch, implementation); });
}

double starpu_task_bundle_expected_energy(starpu_task_bundle_t bundle, starpu_perfmodel_arch* arch,
                                          unsigned implementation) {
  return sum_over_bundle(
      bundle, [&](starpu_task* each) { return starpu_task_expected_energy(each, arch, implementation); });
}

double starpu_task_bundle_expected_data_transfer_time(starpu_task_bundle_t bundle, unsigned node) {
  std::unordered_set<starpu_data_handle_t> counted;
  return sum_over_bundle(bundle, [&](starpu_task* each) {
    double total = 0;
    for (unsigned index = 0; index != STARPU_TASK_GET_NBUFFERS(each); ++index) {
      starpu_data_handle_t handle = STARPU_TASK_GET_HANDLE(each, index);
      if ((STARPU_TASK_GET_MODE(each, index) & STARPU_R) != 0 && counted.insert(handle).second)
        total += starpu_data_expected_transfer_time(handle, node, STARPU_R);
    }
    return total;
  });
}
