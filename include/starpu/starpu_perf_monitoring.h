/* Performance counters, and listeners that are called when they change. */
#include <starpu.h>

#ifndef SIDUS_STARPU_PERF_MONITORING_H
#define SIDUS_STARPU_PERF_MONITORING_H

SIDUS_BEGIN_C_API

enum starpu_perf_counter_scope {
  starpu_perf_counter_scope_undefined = 0,
  starpu_perf_counter_scope_global = 2,
  starpu_perf_counter_scope_per_worker = 4,
  starpu_perf_counter_scope_per_codelet = 6
};

enum starpu_perf_counter_type {
  starpu_perf_counter_type_undefined,
  starpu_perf_counter_type_int32,
  starpu_perf_counter_type_int64,
  starpu_perf_counter_type_float,
  starpu_perf_counter_type_double
};

struct starpu_perf_counter_set;
struct starpu_perf_counter_listener;
struct starpu_perf_counter_sample;

/* Collection begins stopped, unless the configuration sets start_perf_counter_collection. Calls nest. It
 * covers the tasks that are submitted meanwhile. */
void starpu_perf_counter_collection_start(void);
void starpu_perf_counter_collection_stop(void);

/* Scopes are "global", "per_worker" and "per_codelet"; types are "int32", "int64", "float" and "double". What
 * is unknown gives -1 or NULL, here and below. */
int starpu_perf_counter_scope_name_to_id(const char* name);
const char* starpu_perf_counter_scope_id_to_name(enum starpu_perf_counter_scope scope);
int starpu_perf_counter_type_name_to_id(const char* name);
const char* starpu_perf_counter_type_id_to_name(enum starpu_perf_counter_type type);

int starpu_perf_counter_nb(enum starpu_perf_counter_scope scope);
int starpu_perf_counter_name_to_id(enum starpu_perf_counter_scope scope, const char* name);
int starpu_perf_counter_nth_to_id(enum starpu_perf_counter_scope scope, int nth);
const char* starpu_perf_counter_id_to_name(int id);
int starpu_perf_counter_get_type_id(int id);
const char* starpu_perf_counter_get_help_string(int id);
/* To stdout. */
void starpu_perf_counter_list_avail(enum starpu_perf_counter_scope scope);
void starpu_perf_counter_list_all_avail(void);

/* The counters of one scope that a listener may read. A set outlives its listeners. */
struct starpu_perf_counter_set* starpu_perf_counter_set_alloc(enum starpu_perf_counter_scope scope);
void starpu_perf_counter_set_free(struct starpu_perf_counter_set* set);
void starpu_perf_counter_set_enable_id(struct starpu_perf_counter_set* set, int id);
void starpu_perf_counter_set_disable_id(struct starpu_perf_counter_set* set, int id);

/* Callbacks may not block. Those of one worker, one codelet or the global scope run one at a time, and
 * changes that come meanwhile share the next call. `context` is the codelet for a codelet's listener, and
 * otherwise `argument`. */
struct starpu_perf_counter_listener* starpu_perf_counter_listener_init(
    struct starpu_perf_counter_set* set,
    void (*callback)(struct starpu_perf_counter_listener* listener, struct starpu_perf_counter_sample* sample,
                     void* context),
    void* argument);
void starpu_perf_counter_listener_exit(struct starpu_perf_counter_listener* listener);

/* A listener stays until it is unset, or until starpu_shutdown. A codelet is counted only while it has one.
 */
void starpu_perf_counter_set_global_listener(struct starpu_perf_counter_listener* listener);
void starpu_perf_counter_set_per_worker_listener(unsigned worker,
                                                 struct starpu_perf_counter_listener* listener);
void starpu_perf_counter_set_all_per_worker_listeners(struct starpu_perf_counter_listener* listener);
void starpu_perf_counter_set_per_codelet_listener(struct starpu_codelet* cl,
                                                  struct starpu_perf_counter_listener* listener);
void starpu_perf_counter_unset_global_listener(void);
void starpu_perf_counter_unset_per_worker_listener(unsigned worker);
void starpu_perf_counter_unset_all_per_worker_listeners(void);
void starpu_perf_counter_unset_per_codelet_listener(struct starpu_codelet* cl);

/* For a callback. The counter must be enabled in the listener's set, and have that type. */
int32_t starpu_perf_counter_sample_get_int32_value(struct starpu_perf_counter_sample* sample, int id);
int64_t starpu_perf_counter_sample_get_int64_value(struct starpu_perf_counter_sample* sample, int id);
float starpu_perf_counter_sample_get_float_value(struct starpu_perf_counter_sample* sample, int id);
double starpu_perf_counter_sample_get_double_value(struct starpu_perf_counter_sample* sample, int id);

SIDUS_END_C_API

#endif
