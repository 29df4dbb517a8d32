/* Workers and memory nodes. Both are numbered densely from 0. */
#include <starpu.h>

#ifndef SIDUS_STARPU_WORKER_H
#define SIDUS_STARPU_WORKER_H

SIDUS_BEGIN_C_API

enum starpu_node_kind {
  STARPU_UNUSED,
  STARPU_CPU_RAM,
  STARPU_CUDA_RAM,
  STARPU_OPENCL_RAM,
  STARPU_MAX_FPGA_RAM,
  STARPU_DISK_RAM,
  STARPU_MPI_MS_RAM,
  STARPU_TCPIP_MS_RAM,
  STARPU_HIP_RAM,
  STARPU_MAX_RAM = STARPU_HIP_RAM,
  STARPU_NRAM
};

enum starpu_worker_archtype {
  STARPU_UNKNOWN_WORKER = -1,
  STARPU_CPU_WORKER = 0,
  STARPU_CUDA_WORKER = 1,
  STARPU_OPENCL_WORKER = 2,
  STARPU_MAX_FPGA_WORKER = 4,
  STARPU_MPI_MS_WORKER = 5,
  STARPU_TCPIP_MS_WORKER = 6,
  STARPU_HIP_WORKER = 7,
  STARPU_NARCH = 8,
  STARPU_ANY_WORKER = 255
};

/* Before starpu_init there are none. After starpu_shutdown, queries describe the workers that there were. */
unsigned starpu_worker_get_count(void);
unsigned starpu_cpu_worker_get_count(void);
unsigned starpu_cuda_worker_get_count(void);
unsigned starpu_opencl_worker_get_count(void);
unsigned starpu_hip_worker_get_count(void);
unsigned starpu_mpi_ms_worker_get_count(void);
unsigned starpu_tcpip_ms_worker_get_count(void);
int starpu_worker_get_count_by_type(enum starpu_worker_archtype type);

/* Outside a worker, the first gives -1 and the second aborts. */
int starpu_worker_get_id(void);
unsigned starpu_worker_get_id_check(void);

enum starpu_worker_archtype starpu_worker_get_type(int worker);
const char* starpu_worker_get_type_as_string(enum starpu_worker_archtype type);
enum starpu_worker_archtype starpu_worker_get_type_from_string(const char* name);
const char* starpu_worker_get_type_as_env_var(enum starpu_worker_archtype type);
unsigned starpu_worker_archtype_is_valid(enum starpu_worker_archtype type);
enum starpu_worker_archtype starpu_arch_mask_to_worker_archtype(unsigned mask);
void starpu_worker_get_name(int worker, char* name, size_t size);
int starpu_worker_get_devid(int worker);
/* The device's place among those of its type, and the worker's among those of its device. */
int starpu_worker_get_devnum(int worker);
int starpu_worker_get_subworkerid(int worker);
int starpu_worker_get_bindid(int worker);
/* The workers on a hardware thread. The list lasts until the next starpu_init. */
int starpu_bindid_get_workerids(int bindid, int** workers);
/* Waits for a starpu_init that another thread is in. */
void starpu_worker_wait_for_initialisation(void);
/* The caller frees the set. */
hwloc_cpuset_t starpu_worker_get_hwloc_cpuset(int worker);
hwloc_obj_t starpu_worker_get_hwloc_obj(int worker);

unsigned starpu_worker_get_ids_by_type(enum starpu_worker_archtype type, int* workers, unsigned capacity);
int starpu_worker_get_by_type(enum starpu_worker_archtype type, int index);
int starpu_worker_get_by_devid(enum starpu_worker_archtype type, int devid);
int starpu_worker_get_devids(enum starpu_worker_archtype type, int* devids, int capacity);
int starpu_worker_get_stream_workerids(unsigned devid, int* workers, enum starpu_worker_archtype type);
void starpu_worker_display_names(FILE* output, enum starpu_worker_archtype type);
void starpu_worker_display_count(FILE* output, enum starpu_worker_archtype type);
void starpu_worker_display_all(FILE* output);

unsigned starpu_worker_get_memory_node(unsigned worker);
unsigned starpu_worker_get_local_memory_node(void);
unsigned starpu_memory_nodes_get_count(void);
unsigned starpu_memory_nodes_get_count_by_kind(enum starpu_node_kind kind);
unsigned starpu_memory_nodes_get_numa_count(void);
unsigned starpu_memory_node_get_ids_by_type(enum starpu_node_kind kind, unsigned* nodes, unsigned capacity);
int starpu_memory_node_get_name(unsigned node, char* name, size_t size);
int starpu_memory_node_get_devid(unsigned node);
enum starpu_node_kind starpu_node_get_kind(unsigned node);
enum starpu_node_kind starpu_worker_get_memory_node_kind(enum starpu_worker_archtype type);
enum starpu_worker_archtype starpu_memory_node_get_worker_archtype(enum starpu_node_kind kind);

/* For the program's own threads. A bind id is hwloc's logical index of a hardware thread. */
#define STARPU_THREAD_ACTIVE (1 << 0)
/* One that no worker has and that no earlier call gave, if there is any. */
unsigned starpu_get_next_bindid(unsigned flags, unsigned* preferred, unsigned count);
/* Binds the calling thread. It gives -1 if it could not, or if a worker is bound there too. */
int starpu_bind_thread_on(int bindid, unsigned flags, const char* name);
void starpu_bind_thread_on_cpu(int bindid);
void starpu_bind_thread_on_worker(unsigned worker);
/* To the cores that the thread which called starpu_init had then. */
void starpu_bind_thread_on_main(void);
int starpu_get_pu_os_index(unsigned bindid);
int starpu_cpu_os_index(int bindid);
hwloc_topology_t starpu_get_hwloc_topology(void);
void starpu_display_bindings(void);

/* A combined worker is a set of CPU workers that runs a parallel task. Their ids follow those of the workers,
 * and a task's workerid may be one. */
#define STARPU_NMAX_COMBINEDWORKERS STARPU_NMAXWORKERS
struct starpu_task;
unsigned starpu_combined_worker_get_count(void);
/* Gives a new id, or -EINVAL unless these are different CPU workers and an id is left. */
int starpu_combined_worker_assign_workerid(int count, int workers[]);
/* Combines all the CPU workers, each half of them, and so on. */
void starpu_sched_find_all_worker_combinations(void);
/* Either pointer may be NULL. The list lasts until the next starpu_init. */
int starpu_combined_worker_get_description(int id, int* size, int** workers);
int starpu_combined_worker_can_execute_task(unsigned id, struct starpu_task* task, unsigned implementation);

/* For a policy that holds a parallel task. It then gives each member of the team either the task or a copy
 * from starpu_task_dup, by pop_task or starpu_push_local_task. The task starts when all have theirs. */
void starpu_parallel_task_barrier_init(struct starpu_task* task, int id);
void starpu_parallel_task_barrier_init_n(struct starpu_task* task, int size);

/* The team that runs the current task, which for a sequential one is its worker alone. */
int starpu_combined_worker_get_id(void);
int starpu_combined_worker_get_size(void);
int starpu_combined_worker_get_rank(void);

SIDUS_END_C_API

#endif
