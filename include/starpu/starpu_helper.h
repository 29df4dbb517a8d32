/* The environment, the clock, and ready-made tasks. */
#include <starpu.h>

#ifndef SIDUS_STARPU_HELPER_H
#define SIDUS_STARPU_HELPER_H

SIDUS_BEGIN_C_API

#define STARPU_MIN(a, b) ((a) < (b) ? (a) : (b))
#define STARPU_MAX(a, b) ((a) < (b) ? (b) : (a))
#define STARPU_POISON_PTR ((void*)0xdeadbeef)

/* A value that cannot be parsed aborts. Numbers must not be negative; an unset one without a default is -1.
 */
char* starpu_getenv(const char* name);
int starpu_getenv_number(const char* name);
int starpu_getenv_number_default(const char* name, int fallback);
float starpu_getenv_float_default(const char* name, float fallback);
/* Bytes, with an optional suffix B, K, M or G. A bare number is in KiB. */
int starpu_getenv_size_default(const char* name, int fallback);
/* The value's index among `choices`, which end with NULL. Case is ignored. */
int starpu_getenv_string_var_default(const char* name, const char* choices[], int fallback);
#define starpu_get_env_number starpu_getenv_number
#define starpu_get_env_number_default starpu_getenv_number_default
#define starpu_get_env_float_default starpu_getenv_float_default
#define starpu_get_env_size_default starpu_getenv_size_default
#define starpu_get_env_string_var_default starpu_getenv_string_var_default

/* Microseconds, on a monotonic clock. */
double starpu_timing_now(void);

/* These return once `function` has run on the thread of each worker named. */
void starpu_execute_on_each_worker(void (*function)(void*), void* argument, uint32_t where);
void starpu_execute_on_each_worker_ex(void (*function)(void*), void* argument, uint32_t where,
                                      const char* name);
void starpu_execute_on_specific_workers(void (*function)(void*), void* argument, unsigned count,
                                        unsigned* workers, const char* name);

/* A task that reads `from` and writes `to`. */
int starpu_data_cpy(starpu_data_handle_t to, starpu_data_handle_t from, int asynchronous,
                    void (*callback)(void*), void* argument);
int starpu_data_cpy_priority(starpu_data_handle_t to, starpu_data_handle_t from, int asynchronous,
                             void (*callback)(void*), void* argument, int priority);
/* Registers a handle without a home, and copies `from` to it. */
int starpu_data_dup_ro(starpu_data_handle_t* copy, starpu_data_handle_t from, int asynchronous);

SIDUS_END_C_API

#endif
