/* Performance models. They only steer scheduling. Times are in microseconds. */
#include <starpu.h>

#ifndef SIDUS_STARPU_PERFMODEL_H
#define SIDUS_STARPU_PERFMODEL_H

SIDUS_BEGIN_C_API

struct starpu_perfmodel_device {
  enum starpu_worker_archtype type;
  int devid;
  int ncores;
};

struct starpu_perfmodel_arch {
  int ndevices;
  struct starpu_perfmodel_device* devices;
};

typedef double (*starpu_perfmodel_per_arch_cost_function)(struct starpu_task* task,
                                                          struct starpu_perfmodel_arch* arch,
                                                          unsigned implementation);
typedef size_t (*starpu_perfmodel_per_arch_size_base)(struct starpu_task* task,
                                                      struct starpu_perfmodel_arch* arch,
                                                      unsigned implementation);

struct starpu_perfmodel_per_arch {
  starpu_perfmodel_per_arch_cost_function cost_function;
  starpu_perfmodel_per_arch_size_base size_base;
};

enum starpu_perfmodel_type {
  STARPU_PERFMODEL_INVALID,
  STARPU_PER_WORKER,
  STARPU_PER_ARCH,
  STARPU_COMMON,
  STARPU_HISTORY_BASED,
  STARPU_REGRESSION_BASED,
  STARPU_NL_REGRESSION_BASED,
  STARPU_MULTIPLE_REGRESSION_BASED
};

/* The application's own, zero-filled at first. It may outlive starpu_shutdown. */
struct starpu_perfmodel {
  enum starpu_perfmodel_type type;
  double (*cost_function)(struct starpu_task* task, unsigned implementation);
  double (*arch_cost_function)(struct starpu_task* task, struct starpu_perfmodel_arch* arch,
                               unsigned implementation);
  double (*worker_cost_function)(struct starpu_task* task, unsigned worker, unsigned implementation);
  size_t (*size_base)(struct starpu_task* task, unsigned implementation);
  uint32_t (*footprint)(struct starpu_task* task);
  const char* symbol;
  unsigned is_loaded;
  unsigned benchmarking;
  unsigned is_init;
  void (*parameters)(struct starpu_task* task, double* parameters);
  const char** parameters_names;
  unsigned nparameters;
  unsigned** combinations;
  unsigned ncombinations;
  void* state;
};

/* Costs next to nothing anywhere. */
extern struct starpu_perfmodel starpu_perfmodel_nop;

void starpu_perfmodel_init(struct starpu_perfmodel* model);
/* These two forget the functions that were set for particular devices. */
int starpu_perfmodel_deinit(struct starpu_perfmodel* model);
int starpu_perfmodel_unload_model(struct starpu_perfmodel* model);

struct starpu_perfmodel_arch* starpu_worker_get_perf_archtype(int worker, unsigned sched_ctx_id);
const char* starpu_perfmodel_get_archtype_name(enum starpu_worker_archtype type);
void starpu_perfmodel_get_arch_name(struct starpu_perfmodel_arch* arch, char* name, size_t size,
                                    unsigned implementation);

struct starpu_perfmodel_per_arch* starpu_perfmodel_get_model_per_arch(struct starpu_perfmodel* model,
                                                                      struct starpu_perfmodel_arch* arch,
                                                                      unsigned implementation);
/* Each device is three ints: its type, its devid and its number of cores. The list ends with -1. */
struct starpu_perfmodel_per_arch* starpu_perfmodel_get_model_per_devices(struct starpu_perfmodel* model,
                                                                         int implementation, ...);
int starpu_perfmodel_set_per_devices_cost_function(struct starpu_perfmodel* model, int implementation,
                                                   starpu_perfmodel_per_arch_cost_function function, ...);
int starpu_perfmodel_set_per_devices_size_base(struct starpu_perfmodel* model, int implementation,
                                               starpu_perfmodel_per_arch_size_base function, ...);

/* Adds a duration that the application measured. */
void starpu_perfmodel_update_history(struct starpu_perfmodel* model, struct starpu_task* task,
                                     struct starpu_perfmodel_arch* arch, unsigned worker,
                                     unsigned implementation, double measured);
/* The same, for the mean of `count` runs. */
void starpu_perfmodel_update_history_n(struct starpu_perfmodel* model, struct starpu_task* task,
                                       struct starpu_perfmodel_arch* arch, unsigned worker,
                                       unsigned implementation, double measured, unsigned count);

/* Architectures are numbered from 0, the workers' first. Looking up an unknown one gives -1. */
int starpu_perfmodel_get_narch_combs(void);
int starpu_perfmodel_arch_comb_add(int ndevices, struct starpu_perfmodel_device* devices);
int starpu_perfmodel_arch_comb_get(int ndevices, struct starpu_perfmodel_device* devices);
struct starpu_perfmodel_arch* starpu_perfmodel_arch_comb_fetch(int comb);

/* The rest tell what this run has measured and what is stored, and need no starpu_init. The store is read
 * once; these two make the next call read it again. */
void starpu_perfmodel_initialize(void);
void starpu_perfmodel_free_sampling(void);
/* Fills a zeroed model. Gives 1 if nothing is known of the symbol. */
int starpu_perfmodel_load_symbol(const char* symbol, struct starpu_perfmodel* model);
/* NaN if no task with this footprint was measured there. */
double starpu_perfmodel_history_based_expected_perf(struct starpu_perfmodel* model,
                                                    struct starpu_perfmodel_arch* arch, uint32_t footprint);
int starpu_perfmodel_list(FILE* output);
int starpu_perfmodel_list_combs(FILE* output, struct starpu_perfmodel* model);
void starpu_perfmodel_directory(FILE* output);
/* `parameter` is "mean", "stddev", or NULL for a table. A NULL `footprint` means all. */
void starpu_perfmodel_print(struct starpu_perfmodel* model, struct starpu_perfmodel_arch* arch,
                            unsigned implementation, const char* parameter, const uint32_t* footprint,
                            FILE* output);
/* `arch` is "cpu", "cuda" or "opencl", perhaps with a number as in "cuda_1", or NULL for all. Others give -1.
 */
int starpu_perfmodel_print_all(struct starpu_perfmodel* model, const char* arch, const char* parameter,
                               const uint32_t* footprint, FILE* output);
/* One time for each worker. */
int starpu_perfmodel_print_estimations(struct starpu_perfmodel* model, uint32_t footprint, FILE* output);
void starpu_perfmodel_dump_xml(FILE* output, struct starpu_perfmodel* model);

/* Between memory nodes: bytes in a microsecond, and microseconds. */
double starpu_transfer_bandwidth(unsigned from, unsigned to);
double starpu_transfer_latency(unsigned from, unsigned to);
double starpu_transfer_predict(unsigned from, unsigned to, size_t size);
void starpu_bus_print_bandwidth(FILE* output);

SIDUS_END_C_API

#endif
