// The C half of fstarpu_mpi_mod: the calls that take a communicator, which Fortran holds as an integer. The
// module's interfaces are their only declarations.

#include <fmt/core.h>

#include <span>

#include "layer.hpp"
#include "starpu/fortran/calls.hpp"
#include "starpu/fortran/parameters.hpp"

namespace sidus::detail::capi::fortran {
namespace {

using transfer_callback = void (*)(void*);

bool is_mpi_initialized() {
  int is_initialized = 0;
  MPI_Initialized(&is_initialized);
  return is_initialized != 0;
}

MPI_Comm in_c(int handle, const char* function = __builtin_FUNCTION()) {
  if (running_layer == nullptr && !is_mpi_initialized()) refuse(function, "call fstarpu_mpi_init first");
  MPI_Comm comm = MPI_Comm_f2c(handle);
  if (comm == MPI_Comm{} || comm == MPI_COMM_NULL)
    refuse(function, fmt::format("{} is not a communicator", handle));
  return comm;
}

std::vector<MPI_Comm> all_in_c(const int* handles, int count, const char* function = __builtin_FUNCTION()) {
  std::vector<MPI_Comm> comms;
  for (const int each : std::span(handles, count_of(count, "array_size", function)))
    comms.push_back(in_c(each, function));
  return comms;
}

starpu_tag_t tag_at(const starpu_tag_t* tag, const char* function = __builtin_FUNCTION()) {
  if (is_small_number(tag)) refuse(function, "starpu_tag must be c_loc of a 64-bit integer");
  return *tag;
}

/// The list of a distributed task, which begins with the address of a communicator and with a codelet.
struct distributed_list {
  explicit distributed_list(void* const* arguments, const char* function = __builtin_FUNCTION())
      : codelet(static_cast<starpu_codelet*>(arguments[1])), rest{arguments + 2, function} {
    if (is_small_number(arguments[0])) refuse(function, "the list must begin with c_loc of a communicator");
    comm = in_c(*static_cast<const int*>(arguments[0]), function);
  }

  /// -EINVAL says only that this rank passed a null handle, as one that has no part in the task may.
  void check(int result) const { require_inserted(result != -EINVAL ? result : 0, codelet, rest.function); }

  MPI_Comm comm{};
  starpu_codelet* codelet;
  pointer_list rest;
};

void require_done(int result, const char* function = __builtin_FUNCTION()) {
  if (result != 0) refuse(function, std::strerror(-result));
}

}  // namespace

SIDUS_BEGIN_C_API

// Starting, and ranks.

int fstarpu_mpi_init_world(int initialize_mpi) { return starpu_mpi_init(nullptr, nullptr, initialize_mpi); }

int fstarpu_mpi_init_comm(int initialize_mpi, int comm) {
  if (is_mpi_initialized())
    return starpu_mpi_init_comm(nullptr, nullptr, initialize_mpi, in_c(comm, "fstarpu_mpi_init"));
  // A handle cannot be converted before MPI starts, so the one that is likeliest is checked afterwards.
  const int problem = fstarpu_mpi_init_world(initialize_mpi);
  if (problem == 0 && MPI_Comm_f2c(comm) != MPI_COMM_WORLD)
    refuse("fstarpu_mpi_init", "for a communicator other than MPI_COMM_WORLD, initialise MPI first");
  return problem;
}

int fstarpu_mpi_world_comm() {
  if (!is_mpi_initialized()) refuse(__func__, "call fstarpu_mpi_init first");
  return MPI_Comm_c2f(MPI_COMM_WORLD);
}
int fstarpu_mpi_comm_size(int comm, int* size) { return starpu_mpi_comm_size(in_c(comm), size); }
int fstarpu_mpi_comm_rank(int comm, int* rank) { return starpu_mpi_comm_rank(in_c(comm), rank); }
int fstarpu_mpi_barrier(int comm) { return starpu_mpi_barrier(in_c(comm)); }
int fstarpu_mpi_wait_for_all(int comm) { return starpu_mpi_wait_for_all(in_c(comm)); }

// Owners and distributed tasks.

void fstarpu_mpi_data_register(starpu_data_handle_t handle, starpu_mpi_tag_t tag, int rank) {
  starpu_mpi_data_register(handle, tag, rank);
}
void fstarpu_mpi_data_register_comm(starpu_data_handle_t handle, starpu_mpi_tag_t tag, int rank, int comm) {
  starpu_mpi_data_register_comm(handle, tag, rank, in_c(comm));
}
void fstarpu_mpi_data_set_rank(starpu_data_handle_t handle, int rank) {
  starpu_mpi_data_set_rank(handle, rank);
}
void fstarpu_mpi_data_set_rank_comm(starpu_data_handle_t handle, int rank, int comm) {
  starpu_mpi_data_set_rank_comm(handle, rank, in_c(comm));
}

void fstarpu_mpi_task_insert(void* const* arguments) {
  distributed_list list(arguments);
  list.check(starpu_mpi_task_insert(list.comm, list.codelet, pointer_list_keyword, &list.rest, 0));
}
starpu_task* fstarpu_mpi_task_build(void* const* arguments) {
  distributed_list list(arguments);
  return starpu_mpi_task_build(list.comm, list.codelet, pointer_list_keyword, &list.rest, 0);
}
void fstarpu_mpi_task_post_build(void* const* arguments) {
  distributed_list list(arguments);
  list.check(starpu_mpi_task_post_build(list.comm, list.codelet, pointer_list_keyword, &list.rest, 0));
}

// Copies, moves and reductions.

void fstarpu_mpi_cache_flush(int comm, starpu_data_handle_t handle) {
  starpu_mpi_cache_flush(in_c(comm), handle);
}
void fstarpu_mpi_cache_flush_all_data(int comm) { starpu_mpi_cache_flush_all_data(in_c(comm)); }

void fstarpu_mpi_get_data_on_node(int comm, starpu_data_handle_t handle, int rank) {
  require_done(starpu_mpi_get_data_on_node(in_c(comm), handle, rank));
}
void fstarpu_mpi_get_data_on_node_detached(int comm, starpu_data_handle_t handle, int rank,
                                           transfer_callback callback, void* argument) {
  require_done(starpu_mpi_get_data_on_node_detached(in_c(comm), handle, rank, callback, argument));
}
void fstarpu_mpi_data_migrate(int comm, starpu_data_handle_t handle, int rank) {
  starpu_mpi_data_migrate(in_c(comm), handle, rank);
}

int fstarpu_mpi_scatter_detached(starpu_data_handle_t* handles, int count, int root, int comm,
                                 transfer_callback root_callback, void* root_argument,
                                 transfer_callback other_callback, void* other_argument) {
  return starpu_mpi_scatter_detached(handles, count, root, in_c(comm), root_callback, root_argument,
                                     other_callback, other_argument);
}
int fstarpu_mpi_gather_detached(starpu_data_handle_t* handles, int count, int root, int comm,
                                transfer_callback root_callback, void* root_argument,
                                transfer_callback other_callback, void* other_argument) {
  return starpu_mpi_gather_detached(handles, count, root, in_c(comm), root_callback, root_argument,
                                    other_callback, other_argument);
}

void fstarpu_mpi_redux_data(int comm, starpu_data_handle_t handle) {
  require_done(starpu_mpi_redux_data(in_c(comm), handle));
}
void fstarpu_mpi_redux_data_prio(int comm, starpu_data_handle_t handle, int priority) {
  require_done(starpu_mpi_redux_data_prio(in_c(comm), handle, priority));
}
void fstarpu_mpi_redux_data_tree(int comm, starpu_data_handle_t handle, int arity) {
  require_done(starpu_mpi_redux_data_tree(in_c(comm), handle, arity));
}
void fstarpu_mpi_redux_data_prio_tree(int comm, starpu_data_handle_t handle, int priority, int arity) {
  require_done(starpu_mpi_redux_data_prio_tree(in_c(comm), handle, priority, arity));
}

// Sends and receives.

starpu_mpi_req* fstarpu_mpi_req_alloc() { return allocate<starpu_mpi_req>(); }
void fstarpu_mpi_req_free(starpu_mpi_req* request) { delete[] request; }
MPI_Status* fstarpu_mpi_status_alloc() { return allocate<MPI_Status>(); }
void fstarpu_mpi_status_free(MPI_Status* status) { delete[] status; }

int fstarpu_mpi_send(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, int comm) {
  return starpu_mpi_send(handle, dest, tag, in_c(comm));
}
int fstarpu_mpi_send_prio(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, int priority,
                          int comm) {
  return starpu_mpi_send_prio(handle, dest, tag, priority, in_c(comm));
}
int fstarpu_mpi_recv(starpu_data_handle_t handle, int source, starpu_mpi_tag_t tag, int comm,
                     MPI_Status* status) {
  return starpu_mpi_recv(handle, source, tag, in_c(comm), status);
}

int fstarpu_mpi_isend(starpu_data_handle_t handle, starpu_mpi_req* request, int dest, starpu_mpi_tag_t tag,
                      int comm) {
  return starpu_mpi_isend(handle, request, dest, tag, in_c(comm));
}
int fstarpu_mpi_isend_prio(starpu_data_handle_t handle, starpu_mpi_req* request, int dest,
                           starpu_mpi_tag_t tag, int priority, int comm) {
  return starpu_mpi_isend_prio(handle, request, dest, tag, priority, in_c(comm));
}
int fstarpu_mpi_issend(starpu_data_handle_t handle, starpu_mpi_req* request, int dest, starpu_mpi_tag_t tag,
                       int comm) {
  return starpu_mpi_issend(handle, request, dest, tag, in_c(comm));
}
int fstarpu_mpi_issend_prio(starpu_data_handle_t handle, starpu_mpi_req* request, int dest,
                            starpu_mpi_tag_t tag, int priority, int comm) {
  return starpu_mpi_issend_prio(handle, request, dest, tag, priority, in_c(comm));
}
int fstarpu_mpi_irecv(starpu_data_handle_t handle, starpu_mpi_req* request, int source, starpu_mpi_tag_t tag,
                      int comm) {
  return starpu_mpi_irecv(handle, request, source, tag, in_c(comm));
}

int fstarpu_mpi_isend_detached(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, int comm,
                               transfer_callback callback, void* argument) {
  return starpu_mpi_isend_detached(handle, dest, tag, in_c(comm), callback, argument);
}
int fstarpu_mpi_isend_detached_prio(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, int priority,
                                    int comm, transfer_callback callback, void* argument) {
  return starpu_mpi_isend_detached_prio(handle, dest, tag, priority, in_c(comm), callback, argument);
}
int fstarpu_mpi_issend_detached(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, int comm,
                                transfer_callback callback, void* argument) {
  return starpu_mpi_issend_detached(handle, dest, tag, in_c(comm), callback, argument);
}
int fstarpu_mpi_issend_detached_prio(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag,
                                     int priority, int comm, transfer_callback callback, void* argument) {
  return starpu_mpi_issend_detached_prio(handle, dest, tag, priority, in_c(comm), callback, argument);
}
int fstarpu_mpi_irecv_detached(starpu_data_handle_t handle, int source, starpu_mpi_tag_t tag, int comm,
                               transfer_callback callback, void* argument) {
  return starpu_mpi_irecv_detached(handle, source, tag, in_c(comm), callback, argument);
}
int fstarpu_mpi_irecv_detached_sequential_consistency(starpu_data_handle_t handle, int source,
                                                      starpu_mpi_tag_t tag, int comm,
                                                      transfer_callback callback, void* argument,
                                                      int sequential_consistency) {
  return starpu_mpi_irecv_detached_sequential_consistency(handle, source, tag, in_c(comm), callback, argument,
                                                          sequential_consistency);
}

int fstarpu_mpi_isend_detached_unlock_tag(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag,
                                          int comm, const starpu_tag_t* unlocked) {
  return starpu_mpi_isend_detached_unlock_tag(handle, dest, tag, in_c(comm), tag_at(unlocked));
}
int fstarpu_mpi_isend_detached_unlock_tag_prio(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag,
                                               int priority, int comm, const starpu_tag_t* unlocked) {
  return starpu_mpi_isend_detached_unlock_tag_prio(handle, dest, tag, priority, in_c(comm), tag_at(unlocked));
}
int fstarpu_mpi_irecv_detached_unlock_tag(starpu_data_handle_t handle, int source, starpu_mpi_tag_t tag,
                                          int comm, const starpu_tag_t* unlocked) {
  return starpu_mpi_irecv_detached_unlock_tag(handle, source, tag, in_c(comm), tag_at(unlocked));
}
int fstarpu_mpi_isend_array_detached_unlock_tag(int count, starpu_data_handle_t* handles, int* dests,
                                                starpu_mpi_tag_t* tags, const int* comms,
                                                const starpu_tag_t* unlocked) {
  return starpu_mpi_isend_array_detached_unlock_tag(static_cast<unsigned>(count), handles, dests, tags,
                                                    all_in_c(comms, count).data(), tag_at(unlocked));
}
int fstarpu_mpi_isend_array_detached_unlock_tag_prio(int count, starpu_data_handle_t* handles, int* dests,
                                                     starpu_mpi_tag_t* tags, int* priorities,
                                                     const int* comms, const starpu_tag_t* unlocked) {
  return starpu_mpi_isend_array_detached_unlock_tag_prio(static_cast<unsigned>(count), handles, dests, tags,
                                                         priorities, all_in_c(comms, count).data(),
                                                         tag_at(unlocked));
}
int fstarpu_mpi_irecv_array_detached_unlock_tag(int count, starpu_data_handle_t* handles, int* sources,
                                                starpu_mpi_tag_t* tags, const int* comms,
                                                const starpu_tag_t* unlocked) {
  return starpu_mpi_irecv_array_detached_unlock_tag(static_cast<unsigned>(count), handles, sources, tags,
                                                    all_in_c(comms, count).data(), tag_at(unlocked));
}

void fstarpu_mpi_set_communication_tag(std::int64_t tag) {
  if (!std::in_range<int>(tag)) refuse(__func__, fmt::format("{} is beyond MPI's own tags", tag));
  starpu_mpi_set_communication_tag(static_cast<int>(tag));
}

SIDUS_END_C_API

}  // namespace sidus::detail::capi::fortran
