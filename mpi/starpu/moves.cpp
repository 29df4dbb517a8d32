// Values that the program moves by their owners and tags: fetches, migrations, copies, scatters and gathers.

#include <optional>

#include "distribution.hpp"

namespace sidus::detail::capi {
namespace {

task_ref fetch(const mpi_call& call, distribution& shared, int reader, c_callback done = {}) {
  call.ranks.require_rank(reader, call.function);
  settle(call.now, shared, call.function);
  return crosses(call, shared, reader) ? bring(call, shared, {reader, read_kind::fetch, 0, false, done})
                                       : task_ref{};
}

int copy_across(const mpi_call& call, starpu_data_handle_t to, starpu_data_handle_t from, bool waits,
                c_callback done, int priority) {
  distribution& source = owned(call, from);
  distribution& target = owned(call, to);
  settle(call.now, source, call.function);
  settle(call.now, target, call.function);
  if (to != from) forget_copies(call.now, target);

  const int me = call.ranks.rank;
  const bool is_everywhere = target.owner == STARPU_MPI_PER_NODE;
  const bool has_source = source.owner == me || source.owner == STARPU_MPI_PER_NODE;
  std::vector<task_ref> posted;
  for (int rank = 0; source.owner == me && rank != call.ranks.size; ++rank) {
    if (rank != me && (is_everywhere || rank == target.owner))
      posted.push_back(post(call, {from, true, rank, tag_of(call, target), priority}));
  }
  int result = 0;
  if ((is_everywhere || target.owner == me) && has_source) {
    result = starpu_data_cpy_priority(to, from, waits ? 0 : 1, done.function, done.argument, priority);
  } else if (is_everywhere || target.owner == me) {
    posted.push_back(post(call, {to, false, source.owner, tag_of(call, target), priority, done}));
  }
  if (!waits) return result;
  for (const task_ref each : posted) wait_for_request(call.now, each, call.function);
  return result;
}

int exchange_with_root(const mpi_call& call, bool scatters, starpu_data_handle_t* handles, int count,
                       int root, c_callback on_root, c_callback elsewhere) {
  call.ranks.require_rank(root, call.function);
  const bool is_root = call.ranks.rank == root;
  const c_callback last = is_root ? on_root : elsewhere;
  std::optional<countdown> all;
  for (int index = 0; index < count; ++index) {
    if (handles[index] == nullptr) continue;
    distribution& shared = owned(call, handles[index]);
    settle(call.now, shared, call.function);
    if (!crosses(call, shared, root)) continue;
    if (last.function != nullptr && !all) all.emplace(last);
    if (is_root) {
      shared.holds_owners_value = true;
      keep_value(call.now, shared);
    }
    post(call, {handles[index], is_root == scatters, is_root ? shared.owner : root, tag_of(call, shared), 0,
                all ? all->one_more() : c_callback{}});
  }
  return 0;
}

}  // namespace

SIDUS_BEGIN_C_API

int starpu_mpi_get_data_on_node(MPI_Comm comm, starpu_data_handle_t handle, int rank) {
  const mpi_call call(comm);
  require_may_wait_for_ranks();
  const task_ref posted = fetch(call, owned(call, handle), rank);
  if (posted.block != nullptr) wait_for_request(call.now, posted, __func__);
  return 0;
}

int starpu_mpi_get_data_on_node_detached(MPI_Comm comm, starpu_data_handle_t handle, int rank,
                                         void (*callback)(void*), void* argument) {
  const mpi_call call(comm);
  fetch(call, owned(call, handle), rank, {callback, argument});
  return 0;
}

void starpu_mpi_get_data_on_all_nodes_detached(MPI_Comm comm, starpu_data_handle_t handle) {
  const mpi_call call(comm);
  distribution& shared = owned(call, handle);
  for (int rank = 0; rank != call.ranks.size; ++rank) fetch(call, shared, rank);
}

void starpu_mpi_data_migrate(MPI_Comm comm, starpu_data_handle_t handle, int rank) {
  const mpi_call call(comm);
  distribution& shared = owned(call, handle);
  if (rank == shared.owner) return;
  fetch(call, shared, rank);
  if (shared.owner == call.ranks.rank) shared.holds_owners_value = true;
  keep_value(call.now, shared);
  shared.owner = rank;
  shared.registered_on = comm;
  flush(call, shared);
}

int starpu_mpi_data_cpy(starpu_data_handle_t to, starpu_data_handle_t from, MPI_Comm comm, int asynchronous,
                        void (*callback)(void*), void* argument) {
  return copy_across(mpi_call(comm), to, from, asynchronous == 0, {callback, argument}, 0);
}

int starpu_mpi_data_cpy_priority(starpu_data_handle_t to, starpu_data_handle_t from, MPI_Comm comm,
                                 int asynchronous, void (*callback)(void*), void* argument, int priority) {
  return copy_across(mpi_call(comm), to, from, asynchronous == 0, {callback, argument}, priority);
}

int starpu_mpi_scatter_detached(starpu_data_handle_t* handles, int count, int root, MPI_Comm comm,
                                void (*root_callback)(void*), void* root_argument,
                                void (*other_callback)(void*), void* other_argument) {
  return exchange_with_root(mpi_call(comm), true, handles, count, root, {root_callback, root_argument},
                            {other_callback, other_argument});
}

int starpu_mpi_gather_detached(starpu_data_handle_t* handles, int count, int root, MPI_Comm comm,
                               void (*root_callback)(void*), void* root_argument,
                               void (*other_callback)(void*), void* other_argument) {
  return exchange_with_root(mpi_call(comm), false, handles, count, root, {root_callback, root_argument},
                            {other_callback, other_argument});
}

SIDUS_END_C_API

}  // namespace sidus::detail::capi
