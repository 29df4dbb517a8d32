/* Handles and tasks across MPI ranks. */
#include <starpu.h>

#if defined(STARPU_USE_MPI) && !defined(SIDUS_STARPU_MPI_H)
#define SIDUS_STARPU_MPI_H

#include <mpi.h>
#include <starpu_mpi_ft.h>

SIDUS_BEGIN_C_API

/* Starting and stopping wait for no other rank. MPI itself is started and finalised only if initialize_mpi
 * asks. The first form starts and stops the core too. */
int starpu_mpi_init_conf(int* argc, char*** argv, int initialize_mpi, MPI_Comm comm,
                         struct starpu_conf* conf);
int starpu_mpi_init_comm(int* argc, char*** argv, int initialize_mpi, MPI_Comm comm);
int starpu_mpi_init(int* argc, char*** argv, int initialize_mpi);
int starpu_mpi_initialize(void);
int starpu_mpi_initialize_extended(int* rank, int* world_size);
int starpu_mpi_shutdown(void);
int starpu_mpi_shutdown_comm(MPI_Comm comm);

/* Not collective. Communicators with the same ranks are told apart by the order of these calls. */
int starpu_mpi_comm_register(MPI_Comm comm);
int starpu_mpi_comm_size(MPI_Comm comm, int* size);
int starpu_mpi_comm_rank(MPI_Comm comm, int* rank);
int starpu_mpi_world_rank(void);
int starpu_mpi_world_size(void);
/* -1, since no thread is bound for communication. */
int starpu_mpi_get_thread_cpuid(void);

/* Only a barrier. */
int starpu_mpi_barrier(MPI_Comm comm);
/* Only this rank's tasks, transfers and open reductions. */
int starpu_mpi_wait_for_all(MPI_Comm comm);

typedef int64_t starpu_mpi_tag_t;

/* The value of this attribute is a pointer to an int64_t. */
#define STARPU_MPI_TAG_UB MPI_TAG_UB
int starpu_mpi_comm_get_attr(MPI_Comm comm, int keyval, void* value, int* flag);
/* The start of the lowest free range, or -1 for an empty one. */
int64_t starpu_mpi_tags_allocate(int64_t count);
void starpu_mpi_tags_free(int64_t start);

/* A send is ordered as a read, and a receive as a write. They match by communicator, source and tag, in
 * order. A source may be MPI_ANY_SOURCE, and a message shorter than its receive. A kernel may wait for one.
 */
typedef void* starpu_mpi_req;

int starpu_mpi_send(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, MPI_Comm comm);
int starpu_mpi_send_prio(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, int priority,
                         MPI_Comm comm);
int starpu_mpi_recv(starpu_data_handle_t handle, int source, starpu_mpi_tag_t tag, MPI_Comm comm,
                    MPI_Status* status);
int starpu_mpi_recv_prio(starpu_data_handle_t handle, int source, starpu_mpi_tag_t tag, int priority,
                         MPI_Comm comm, MPI_Status* status);

int starpu_mpi_isend(starpu_data_handle_t handle, starpu_mpi_req* request, int dest, starpu_mpi_tag_t tag,
                     MPI_Comm comm);
int starpu_mpi_isend_prio(starpu_data_handle_t handle, starpu_mpi_req* request, int dest,
                          starpu_mpi_tag_t tag, int priority, MPI_Comm comm);
int starpu_mpi_issend(starpu_data_handle_t handle, starpu_mpi_req* request, int dest, starpu_mpi_tag_t tag,
                      MPI_Comm comm);
int starpu_mpi_issend_prio(starpu_data_handle_t handle, starpu_mpi_req* request, int dest,
                           starpu_mpi_tag_t tag, int priority, MPI_Comm comm);
int starpu_mpi_irecv(starpu_data_handle_t handle, starpu_mpi_req* request, int source, starpu_mpi_tag_t tag,
                     MPI_Comm comm);
/* A request that has ended becomes NULL. */
int starpu_mpi_wait(starpu_mpi_req* request, MPI_Status* status);
int starpu_mpi_test(starpu_mpi_req* request, int* flag, MPI_Status* status);

int starpu_mpi_isend_detached(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, MPI_Comm comm,
                              void (*callback)(void*), void* argument);
int starpu_mpi_isend_detached_prio(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, int priority,
                                   MPI_Comm comm, void (*callback)(void*), void* argument);
int starpu_mpi_issend_detached(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, MPI_Comm comm,
                               void (*callback)(void*), void* argument);
int starpu_mpi_issend_detached_prio(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, int priority,
                                    MPI_Comm comm, void (*callback)(void*), void* argument);
int starpu_mpi_irecv_detached(starpu_data_handle_t handle, int source, starpu_mpi_tag_t tag, MPI_Comm comm,
                              void (*callback)(void*), void* argument);
int starpu_mpi_irecv_detached_prio(starpu_data_handle_t handle, int source, starpu_mpi_tag_t tag,
                                   int priority, MPI_Comm comm, void (*callback)(void*), void* argument);
/* With 0, the program alone keeps other accesses away until the callback. */
int starpu_mpi_irecv_detached_sequential_consistency(starpu_data_handle_t handle, int source,
                                                     starpu_mpi_tag_t tag, MPI_Comm comm,
                                                     void (*callback)(void*), void* argument,
                                                     int sequential_consistency);

/* These notify a task tag once all their transfers have ended. */
int starpu_mpi_isend_detached_unlock_tag(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag,
                                         MPI_Comm comm, starpu_tag_t unlocked);
int starpu_mpi_isend_detached_unlock_tag_prio(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag,
                                              int priority, MPI_Comm comm, starpu_tag_t unlocked);
int starpu_mpi_irecv_detached_unlock_tag(starpu_data_handle_t handle, int source, starpu_mpi_tag_t tag,
                                         MPI_Comm comm, starpu_tag_t unlocked);
int starpu_mpi_isend_array_detached_unlock_tag(unsigned count, starpu_data_handle_t* handles, int* dests,
                                               starpu_mpi_tag_t* tags, MPI_Comm* comms,
                                               starpu_tag_t unlocked);
int starpu_mpi_isend_array_detached_unlock_tag_prio(unsigned count, starpu_data_handle_t* handles, int* dests,
                                                    starpu_mpi_tag_t* tags, int* priorities, MPI_Comm* comms,
                                                    starpu_tag_t unlocked);
int starpu_mpi_irecv_array_detached_unlock_tag(unsigned count, starpu_data_handle_t* handles, int* sources,
                                               starpu_mpi_tag_t* tags, MPI_Comm* comms,
                                               starpu_tag_t unlocked);

/* An application's layout travels packed, unless a builder gives 0 and a committed datatype, which starts at
 * starpu_data_handle_to_pointer. */
typedef int (*starpu_mpi_datatype_allocate_func_t)(starpu_data_handle_t, MPI_Datatype*);
typedef int (*starpu_mpi_datatype_node_allocate_func_t)(starpu_data_handle_t, unsigned node, MPI_Datatype*);
typedef void (*starpu_mpi_datatype_free_func_t)(MPI_Datatype*);
int starpu_mpi_datatype_register(starpu_data_handle_t handle, starpu_mpi_datatype_allocate_func_t builder,
                                 starpu_mpi_datatype_free_func_t freer);
int starpu_mpi_datatype_node_register(starpu_data_handle_t handle,
                                      starpu_mpi_datatype_node_allocate_func_t builder,
                                      starpu_mpi_datatype_free_func_t freer);
int starpu_mpi_datatype_unregister(starpu_data_handle_t handle);
int starpu_mpi_interface_datatype_register(enum starpu_data_interface_id id,
                                           starpu_mpi_datatype_allocate_func_t builder,
                                           starpu_mpi_datatype_free_func_t freer);
int starpu_mpi_interface_datatype_node_register(enum starpu_data_interface_id id,
                                                starpu_mpi_datatype_node_allocate_func_t builder,
                                                starpu_mpi_datatype_free_func_t freer);
int starpu_mpi_interface_datatype_unregister(enum starpu_data_interface_id id);

/* As an owner: every rank has its own value. A tag or a rank of -1 is left as it is. */
#define STARPU_MPI_PER_NODE (-2)
void starpu_mpi_data_register_comm(starpu_data_handle_t handle, starpu_mpi_tag_t tag, int rank,
                                   MPI_Comm comm);
void starpu_mpi_data_set_rank_comm(starpu_data_handle_t handle, int rank, MPI_Comm comm);
void starpu_mpi_data_set_tag(starpu_data_handle_t handle, starpu_mpi_tag_t tag);
int starpu_mpi_data_get_rank(starpu_data_handle_t handle);
starpu_mpi_tag_t starpu_mpi_data_get_tag(starpu_data_handle_t handle);
#define starpu_mpi_data_register(handle, tag, rank) \
  starpu_mpi_data_register_comm(handle, tag, rank, MPI_COMM_WORLD)
#define starpu_mpi_data_set_rank(handle, rank) starpu_mpi_data_set_rank_comm(handle, rank, MPI_COMM_WORLD)
#define starpu_data_set_rank starpu_mpi_data_set_rank
#define starpu_data_set_tag starpu_mpi_data_set_tag
#define starpu_data_get_rank starpu_mpi_data_get_rank
#define starpu_data_get_tag starpu_mpi_data_get_tag

/* A rank that neither runs a task nor owns any of its data may skip the call, or pass NULL handles. */
int starpu_mpi_task_insert(MPI_Comm comm, struct starpu_codelet* cl, ...);
int starpu_mpi_insert_task(MPI_Comm comm, struct starpu_codelet* cl, ...);
#ifndef SIDUS_NO_CALL_SITES
#define SIDUS_WITH_CALL_SITE(function, comm, cl, ...) \
  function(comm, cl, STARPU_TASK_FILE, __FILE__, STARPU_TASK_LINE, __LINE__, __VA_ARGS__)
#define starpu_mpi_task_insert(...) SIDUS_WITH_CALL_SITE(starpu_mpi_task_insert, __VA_ARGS__)
#define starpu_mpi_insert_task(...) SIDUS_WITH_CALL_SITE(starpu_mpi_insert_task, __VA_ARGS__)
#endif
/* The rank that runs the task gets it and submits it. Then all call post_build with the same arguments. */
struct starpu_task* starpu_mpi_task_build(MPI_Comm comm, struct starpu_codelet* cl, ...);
struct starpu_task* starpu_mpi_task_build_v(MPI_Comm comm, struct starpu_codelet* cl, va_list list);
int starpu_mpi_task_post_build(MPI_Comm comm, struct starpu_codelet* cl, ...);
int starpu_mpi_task_post_build_v(MPI_Comm comm, struct starpu_codelet* cl, va_list list);
/* The same two steps for a task built by hand. The first fills one descr for each buffer. */
struct starpu_mpi_task_exchange_params {
  int do_execute;
  int xrank;
  int priority;
};
int starpu_mpi_task_exchange_data_before_execution(MPI_Comm comm, struct starpu_task* task,
                                                   struct starpu_data_descr* descrs,
                                                   struct starpu_mpi_task_exchange_params* params);
int starpu_mpi_task_exchange_data_after_execution(MPI_Comm comm, struct starpu_data_descr* descrs,
                                                  unsigned count,
                                                  struct starpu_mpi_task_exchange_params params);
/* Sees each inserted task before it is submitted. */
int starpu_mpi_pre_submit_hook_register(void (*hook)(struct starpu_task*));
int starpu_mpi_pre_submit_hook_unregister(void);

/* A policy chooses the rank when no keyword does, and the written data has no common owner. */
#define STARPU_MPI_NODE_SELECTION_CURRENT_POLICY (-1)
#define STARPU_MPI_NODE_SELECTION_MOST_R_DATA 0
typedef int (*starpu_mpi_select_node_policy_func_t)(int me, int ranks, struct starpu_data_descr* descrs,
                                                    int count);
int starpu_mpi_node_selection_register_policy(starpu_mpi_select_node_policy_func_t function);
int starpu_mpi_node_selection_unregister_policy(int policy);
int starpu_mpi_node_selection_get_current_policy(void);
int starpu_mpi_node_selection_set_current_policy(int policy);

/* Owner and reader each remember a transfer when it is submitted, so both must flush. The _set calls give
 * the previous state. */
int starpu_mpi_cache_is_enabled(void);
int starpu_mpi_cache_set(int enabled);
void starpu_mpi_cache_flush(MPI_Comm comm, starpu_data_handle_t handle);
void starpu_mpi_cache_flush_all_data(MPI_Comm comm);
int starpu_mpi_cached_receive(starpu_data_handle_t handle);
int starpu_mpi_cached_receive_set(starpu_data_handle_t handle);
void starpu_mpi_cached_receive_clear(starpu_data_handle_t handle);
int starpu_mpi_cached_send(starpu_data_handle_t handle, int dest);
int starpu_mpi_cached_send_set(starpu_data_handle_t handle, int dest);
void starpu_mpi_cached_send_clear(starpu_data_handle_t handle);

/* These go through the cache. The callback runs only on the receiver, and only after a transfer. */
int starpu_mpi_get_data_on_node(MPI_Comm comm, starpu_data_handle_t handle, int rank);
int starpu_mpi_get_data_on_node_detached(MPI_Comm comm, starpu_data_handle_t handle, int rank,
                                         void (*callback)(void*), void* argument);
void starpu_mpi_get_data_on_all_nodes_detached(MPI_Comm comm, starpu_data_handle_t handle);
void starpu_mpi_data_migrate(MPI_Comm comm, starpu_data_handle_t handle, int rank);
int starpu_mpi_data_cpy(starpu_data_handle_t to, starpu_data_handle_t from, MPI_Comm comm, int asynchronous,
                        void (*callback)(void*), void* argument);
int starpu_mpi_data_cpy_priority(starpu_data_handle_t to, starpu_data_handle_t from, MPI_Comm comm,
                                 int asynchronous, void (*callback)(void*), void* argument, int priority);

/* Between the root and each handle's owner. A rank that has transfers calls its callback after the last. */
int starpu_mpi_scatter_detached(starpu_data_handle_t* handles, int count, int root, MPI_Comm comm,
                                void (*root_callback)(void*), void* root_argument,
                                void (*other_callback)(void*), void* other_argument);
int starpu_mpi_gather_detached(starpu_data_handle_t* handles, int count, int root, MPI_Comm comm,
                               void (*root_callback)(void*), void* root_argument,
                               void (*other_callback)(void*), void* other_argument);

/* Folds the ranks that contributed through insertion into the owner. With an arity of 2 or more, each of
 * them must have seen all the contributions. */
int starpu_mpi_redux_data(MPI_Comm comm, starpu_data_handle_t handle);
int starpu_mpi_redux_data_prio(MPI_Comm comm, starpu_data_handle_t handle, int priority);
int starpu_mpi_redux_data_tree(MPI_Comm comm, starpu_data_handle_t handle, int arity);
int starpu_mpi_redux_data_prio_tree(MPI_Comm comm, starpu_data_handle_t handle, int priority, int arity);
/* For each rank, whether it has a part in the open reduction; or NULL. It is valid until the next call. */
char* starpu_mpi_data_get_redux_map(starpu_data_handle_t handle);

/* The payload bytes sent to each rank of the initial communicator, while counting was on. */
void starpu_mpi_comm_stats_retrieve(size_t* bytes);
void starpu_mpi_comm_amounts_retrieve(size_t* bytes);
void starpu_mpi_comm_stats_enable(void);
void starpu_mpi_comm_stats_disable(void);

/* Hints that change nothing. */
void starpu_mpi_coop_sends_set_use(int use);
int starpu_mpi_coop_sends_get_use(void);
void starpu_mpi_coop_sends_data_handle_nb_sends(starpu_data_handle_t handle, int count);
void starpu_mpi_set_communication_tag(int tag);
int starpu_mpi_get_communication_tag(void);

SIDUS_END_C_API

#endif
