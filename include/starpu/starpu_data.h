/* Handles: their lifetime, access from the application, and hints. */
#include <starpu.h>

#ifndef SIDUS_STARPU_DATA_H
#define SIDUS_STARPU_DATA_H

SIDUS_BEGIN_C_API

struct _starpu_data_state;
typedef struct _starpu_data_state* starpu_data_handle_t;
struct starpu_codelet;

#define STARPU_MAIN_RAM 0

enum starpu_data_access_mode {
  STARPU_R = 1 << 0,
  STARPU_W = 1 << 1,
  STARPU_RW = STARPU_R | STARPU_W,
  STARPU_SCRATCH = 1 << 2,
  STARPU_REDUX = 1 << 3,
  STARPU_COMMUTE = 1 << 4,
  STARPU_SSEND = 1 << 5,
  STARPU_LOCALITY = 1 << 6,
  STARPU_MPI_REDUX = 1 << 7,
  STARPU_NOPLAN = 1 << 8,
  STARPU_NOFOOTPRINT = 1 << 10,
  STARPU_NONE = 1 << 11, /* in an insertion, skips the handle that follows */
  STARPU_ACCESS_MODE_MAX = 1 << 12
};

enum starpu_is_prefetch {
  STARPU_FETCH,
  STARPU_TASK_PREFETCH,
  STARPU_PREFETCH,
  STARPU_IDLEFETCH,
  STARPU_NFETCH
};

/* Waits for every earlier use, and leaves the final value at home. */
void starpu_data_unregister(starpu_data_handle_t handle);
void starpu_data_unregister_no_coherency(starpu_data_handle_t handle);
void starpu_data_unregister_submit(starpu_data_handle_t handle);

/* Ordered like a write. The next access must be write-only. */
void starpu_data_invalidate(starpu_data_handle_t handle);
void starpu_data_invalidate_submit(starpu_data_handle_t handle);
void starpu_data_deinitialize(starpu_data_handle_t handle);
void starpu_data_deinitialize_submit(starpu_data_handle_t handle);

#define STARPU_ACQUIRE_NO_NODE (-1)
#define STARPU_ACQUIRE_NO_NODE_LOCK_ALL (-2)

/* An acquisition is ordered like a task, and holds later ones off until it is released. */
int starpu_data_acquire(starpu_data_handle_t handle, enum starpu_data_access_mode mode);
int starpu_data_acquire_on_node(starpu_data_handle_t handle, int node, enum starpu_data_access_mode mode);
int starpu_data_acquire_try(starpu_data_handle_t handle, enum starpu_data_access_mode mode);
int starpu_data_acquire_on_node_try(starpu_data_handle_t handle, int node, enum starpu_data_access_mode mode);
int starpu_data_acquire_cb(starpu_data_handle_t handle, enum starpu_data_access_mode mode,
                           void (*callback)(void*), void* argument);
int starpu_data_acquire_on_node_cb(starpu_data_handle_t handle, int node, enum starpu_data_access_mode mode,
                                   void (*callback)(void*), void* argument);
int starpu_data_acquire_cb_sequential_consistency(starpu_data_handle_t handle,
                                                  enum starpu_data_access_mode mode, void (*callback)(void*),
                                                  void* argument, int sequential_consistency);
int starpu_data_acquire_on_node_cb_sequential_consistency(starpu_data_handle_t handle, int node,
                                                          enum starpu_data_access_mode mode,
                                                          void (*callback)(void*), void* argument,
                                                          int sequential_consistency);
void starpu_data_release(starpu_data_handle_t handle);
void starpu_data_release_on_node(starpu_data_handle_t handle, int node);
/* Keeps only this mode of an acquisition: STARPU_R lets readers go on, and STARPU_NONE releases it. */
void starpu_data_release_to(starpu_data_handle_t handle, enum starpu_data_access_mode mode);
void starpu_data_release_to_on_node(starpu_data_handle_t handle, enum starpu_data_access_mode mode, int node);

void starpu_data_set_sequential_consistency_flag(starpu_data_handle_t handle, unsigned flag);
unsigned starpu_data_get_sequential_consistency_flag(starpu_data_handle_t handle);
void starpu_data_set_default_sequential_consistency_flag(unsigned flag);
unsigned starpu_data_get_default_sequential_consistency_flag(void);

void starpu_data_set_reduction_methods(starpu_data_handle_t handle, struct starpu_codelet* redux_cl,
                                       struct starpu_codelet* init_cl);
void starpu_data_set_reduction_methods_with_args(starpu_data_handle_t handle, struct starpu_codelet* redux_cl,
                                                 void* redux_cl_arg, struct starpu_codelet* init_cl,
                                                 void* init_cl_arg);

int starpu_data_request_allocation(starpu_data_handle_t handle, unsigned node);
int starpu_data_fetch_on_node(starpu_data_handle_t handle, unsigned node, unsigned async);
int starpu_data_prefetch_on_node(starpu_data_handle_t handle, unsigned node, unsigned async);
int starpu_data_prefetch_on_node_prio(starpu_data_handle_t handle, unsigned node, unsigned async,
                                      int priority);
int starpu_data_idle_prefetch_on_node(starpu_data_handle_t handle, unsigned node, unsigned async);
int starpu_data_idle_prefetch_on_node_prio(starpu_data_handle_t handle, unsigned node, unsigned async,
                                           int priority);
void starpu_data_wont_use(starpu_data_handle_t handle);
int starpu_data_evict_from_node(starpu_data_handle_t handle, unsigned node);
int starpu_data_can_evict(starpu_data_handle_t handle, unsigned node, enum starpu_is_prefetch is_prefetch);
void starpu_data_advise_as_important(starpu_data_handle_t handle, unsigned is_important);
void starpu_data_set_wt_mask(starpu_data_handle_t handle, uint32_t mask);
void starpu_data_set_ooc_flag(starpu_data_handle_t handle, unsigned flag);
unsigned starpu_data_get_ooc_flag(starpu_data_handle_t handle);

unsigned starpu_data_is_on_node(starpu_data_handle_t handle, unsigned node);
unsigned starpu_data_test_if_allocated_on_node(starpu_data_handle_t handle, unsigned node);
void starpu_data_query_status(starpu_data_handle_t handle, int node, int* is_allocated, int* is_valid,
                              int* is_requested);
void starpu_data_query_status2(starpu_data_handle_t handle, int node, int* is_allocated, int* is_valid,
                               int* is_loading, int* is_requested);
/* Data is always copied between nodes and never mapped, so these give 0. */
unsigned starpu_data_test_if_mapped_on_node(starpu_data_handle_t handle, unsigned node);
int starpu_map_enabled(void);
void starpu_memchunk_tidy(unsigned node);
void starpu_data_display_memory_stats(void);

typedef struct starpu_arbiter* starpu_arbiter_t;
starpu_arbiter_t starpu_arbiter_create(void);
void starpu_data_assign_arbiter(starpu_data_handle_t handle, starpu_arbiter_t arbiter);
void starpu_arbiter_destroy(starpu_arbiter_t arbiter);

void starpu_data_set_name(starpu_data_handle_t handle, const char* name);
void starpu_data_set_coordinates(starpu_data_handle_t handle, unsigned dimensions, ...);
void starpu_data_set_coordinates_array(starpu_data_handle_t handle, unsigned dimensions, int coordinates[]);
unsigned starpu_data_get_coordinates_array(starpu_data_handle_t handle, unsigned dimensions,
                                           int coordinates[]);
void starpu_data_set_user_data(starpu_data_handle_t handle, void* user_data);
void* starpu_data_get_user_data(starpu_data_handle_t handle);
void starpu_data_set_sched_data(starpu_data_handle_t handle, void* sched_data);
void* starpu_data_get_sched_data(starpu_data_handle_t handle);

SIDUS_END_C_API

#endif
