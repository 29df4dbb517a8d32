// A context's workers, as a policy walks them. Both types are a list in the order of arrival, but a tree can
// also be walked outwards from one of its nodes.

#include <algorithm>

#include "starpu/core/combined_workers.hpp"
#include "starpu/sched/nesting.hpp"
#include "starpu/sched/worker_collection.hpp"

namespace sidus::detail::capi {
namespace {

using walked_collection = starpu_worker_collection;
using worker_iterator = starpu_sched_ctx_iterator;

/// The nearest to the iterator's node that it has not visited. The node moves there.
int* next_in_tree(walked_collection& workers, worker_iterator& at) {
  starpu_tree* leaf = starpu_tree_get_neighbour(
      starpu_workers_get_tree(), static_cast<starpu_tree*>(at.value), at.visited, workers.present);
  if (leaf == nullptr) return nullptr;
  at.value = leaf;
  int* on_leaf = nullptr;
  const int count = starpu_bindid_get_workerids(leaf->id, &on_leaf);
  int* found = std::find_if(on_leaf, on_leaf + count,
                            [&](int id) { return workers.present[id] != 0 && at.visited[id] == 0; });
  return found != on_leaf + count ? found : nullptr;
}

int* next_in_list(walked_collection& workers, worker_iterator& at) {
  for (; static_cast<unsigned>(at.cursor) < workers.nworkers; ++at.cursor) {
    int& id = workers.workerids[at.cursor];
    if (id >= STARPU_NMAXWORKERS || at.visited[id] == 0) return &id;
  }
  return nullptr;
}

unsigned has_next_worker(walked_collection* workers, worker_iterator* at) {
  const bool follows_tree = workers->type == STARPU_WORKER_TREE && at->value != nullptr;
  at->possible_value = follows_tree ? next_in_tree(*workers, *at) : next_in_list(*workers, *at);
  return at->possible_value != nullptr ? 1 : 0;
}

int get_next_worker(walked_collection* workers, worker_iterator* at) {
  if (at->possible_value == nullptr && has_next_worker(workers, at) == 0)
    refuse("get_next", "the worker collection has no next worker");
  const int id = *static_cast<int*>(std::exchange(at->possible_value, nullptr));
  if (id < STARPU_NMAXWORKERS) at->visited[id] = 1;
  ++at->cursor;
  return id;
}

int add_to_collection(walked_collection* workers, int id) {
  if (combined_members(id).empty()) (void)worker_at(id, "starpu_worker_collection::add");
  if (std::exchange(workers->present[id], 1) != 0) return -1;
  workers->workerids[workers->nworkers] = id;
  ++workers->nworkers;
  return id;
}

int remove_from_collection(walked_collection* workers, int id) {
  int* const end = workers->workerids + workers->nworkers;
  if (std::remove(workers->workerids, end, id) == end) return -1;
  --workers->nworkers;
  workers->present[id] = 0;
  return id;
}

void clear_collection(walked_collection* workers) {
  workers->nworkers = 0;
  std::ranges::fill(workers->present, 0);
}

template <starpu_worker_collection_type Type>
constexpr walked_collection describe_collection() {
  walked_collection made{};
  made.type = Type;
  made.has_next = has_next_worker;
  made.get_next = get_next_worker;
  made.add = add_to_collection;
  made.remove = remove_from_collection;
  made.init = [](walked_collection* workers) {
    workers->type = Type;
    workers->workerids = new int[collection_capacity];
    workers->collection_private = Type == STARPU_WORKER_TREE ? starpu_workers_get_tree() : nullptr;
    clear_collection(workers);
  };
  made.deinit = [](walked_collection* workers) {
    delete[] std::exchange(workers->workerids, nullptr);
    clear_collection(workers);
  };
  made.init_iterator = [](walked_collection* /*workers*/, worker_iterator* at) {
    *at = {};
    at->possibly_parallel = -1;
  };
  made.init_iterator_for_parallel_tasks = [](walked_collection* /*workers*/, worker_iterator* at,
                                             starpu_task* task) {
    *at = {};
    at->possibly_parallel = static_cast<int>(task->possibly_parallel);
    for (const int id : ids_in(blocked_workers())) at->visited[id] = 1;
  };
  return made;
}

}  // namespace

starpu_worker_collection empty_collection(std::span<int, collection_capacity> ids,
                                          starpu_worker_collection_type type) {
  walked_collection made = describe_collection<STARPU_WORKER_LIST>();
  made.workerids = ids.data();
  made.type = type;
  made.collection_private = type == STARPU_WORKER_TREE ? starpu_workers_get_tree() : nullptr;
  made.init = made.deinit = clear_collection;
  return made;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

constinit starpu_worker_collection starpu_worker_list = describe_collection<STARPU_WORKER_LIST>();
constinit starpu_worker_collection starpu_worker_tree = describe_collection<STARPU_WORKER_TREE>();
