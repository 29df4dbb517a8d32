// A context's workers, as a policy walks them. Both types are a list, in the order of arrival.

#include <algorithm>

#include "starpu/scheduling/context.hpp"

namespace sidus::detail::capi {

starpu_worker_collection empty_collection(std::span<int, STARPU_NMAXWORKERS> ids,
                                          starpu_worker_collection_type type) {
  using collection = starpu_worker_collection;
  using iterator = starpu_sched_ctx_iterator;
  collection made{};
  made.workerids = ids.data();
  made.type = type;
  made.has_next = [](collection* workers, iterator* at) -> unsigned {
    return static_cast<unsigned>(at->cursor) < workers->nworkers ? 1 : 0;
  };
  made.get_next = [](collection* workers, iterator* at) {
    if (workers->has_next(workers, at) == 0) refuse("get_next", "the worker collection has no next worker");
    return workers->workerids[at->cursor++];
  };
  made.add = [](collection* workers, int id) {
    (void)worker_at(id, "starpu_worker_collection::add");
    if (std::count(workers->workerids, workers->workerids + workers->nworkers, id) != 0) return -1;
    return workers->workerids[workers->nworkers++] = id;
  };
  made.remove = [](collection* workers, int id) {
    int* const end = workers->workerids + workers->nworkers;
    if (std::remove(workers->workerids, end, id) == end) return -1;
    --workers->nworkers;
    return id;
  };
  made.init = made.deinit = [](collection* workers) { workers->nworkers = 0; };
  made.init_iterator = [](collection* /*workers*/, iterator* at) { *at = {0, nullptr, -1}; };
  made.init_iterator_for_parallel_tasks = [](collection* /*workers*/, iterator* at, starpu_task* task) {
    *at = {0, nullptr, static_cast<int>(task->possibly_parallel)};
  };
  return made;
}

}  // namespace sidus::detail::capi
