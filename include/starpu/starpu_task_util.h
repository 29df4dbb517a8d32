/* Building and submitting a task in one variadic call. */
#include <starpu.h>

#ifndef SIDUS_STARPU_TASK_UTIL_H
#define SIDUS_STARPU_TASK_UTIL_H

SIDUS_BEGIN_C_API

/* The keywords, each with the arguments that follow it. An access mode is followed by a handle, and 0 ends
 * the list. The runtime frees an argument given by a keyword that has an _NFREE twin. */
#define STARPU_MODE_SHIFT 17
#define STARPU_VALUE (1 << STARPU_MODE_SHIFT)                            /* void *, size_t; copied */
#define STARPU_CALLBACK (2 << STARPU_MODE_SHIFT)                         /* function */
#define STARPU_CALLBACK_WITH_ARG (3 << STARPU_MODE_SHIFT)                /* function, void * */
#define STARPU_CALLBACK_ARG (4 << STARPU_MODE_SHIFT)                     /* void * */
#define STARPU_PRIORITY (5 << STARPU_MODE_SHIFT)                         /* int */
#define STARPU_EXECUTE_ON_NODE (6 << STARPU_MODE_SHIFT)                  /* int, or -1 */
#define STARPU_EXECUTE_ON_DATA (7 << STARPU_MODE_SHIFT)                  /* handle */
#define STARPU_DATA_ARRAY (8 << STARPU_MODE_SHIFT)                       /* handle *, int */
#define STARPU_DATA_MODE_ARRAY (9 << STARPU_MODE_SHIFT)                  /* starpu_data_descr *, int */
#define STARPU_TAG (10 << STARPU_MODE_SHIFT)                             /* starpu_tag_t */
#define STARPU_HYPERVISOR_TAG (11 << STARPU_MODE_SHIFT)                  /* int */
#define STARPU_FLOPS (12 << STARPU_MODE_SHIFT)                           /* double */
#define STARPU_SCHED_CTX (13 << STARPU_MODE_SHIFT)                       /* unsigned */
#define STARPU_PROLOGUE_CALLBACK (14 << STARPU_MODE_SHIFT)               /* function */
#define STARPU_PROLOGUE_CALLBACK_ARG (15 << STARPU_MODE_SHIFT)           /* void * */
#define STARPU_PROLOGUE_CALLBACK_POP (16 << STARPU_MODE_SHIFT)           /* function */
#define STARPU_PROLOGUE_CALLBACK_POP_ARG (17 << STARPU_MODE_SHIFT)       /* void * */
#define STARPU_EXECUTE_ON_WORKER (18 << STARPU_MODE_SHIFT)               /* int, or -1 */
#define STARPU_EXECUTE_WHERE (19 << STARPU_MODE_SHIFT)                   /* unsigned long long */
#define STARPU_TAG_ONLY (20 << STARPU_MODE_SHIFT)                        /* starpu_tag_t */
#define STARPU_POSSIBLY_PARALLEL (21 << STARPU_MODE_SHIFT)               /* unsigned */
#define STARPU_WORKER_ORDER (22 << STARPU_MODE_SHIFT)                    /* unsigned */
#define STARPU_NODE_SELECTION_POLICY (23 << STARPU_MODE_SHIFT)           /* int */
#define STARPU_NAME (24 << STARPU_MODE_SHIFT)                            /* const char * */
#define STARPU_CL_ARGS (25 << STARPU_MODE_SHIFT)                         /* void *, size_t */
#define STARPU_CL_ARGS_NFREE (26 << STARPU_MODE_SHIFT)                   /* void *, size_t */
#define STARPU_TASK_DEPS_ARRAY (27 << STARPU_MODE_SHIFT)                 /* unsigned, starpu_task ** */
#define STARPU_TASK_COLOR (28 << STARPU_MODE_SHIFT)                      /* int */
#define STARPU_HANDLES_SEQUENTIAL_CONSISTENCY (29 << STARPU_MODE_SHIFT)  /* unsigned char * */
#define STARPU_TASK_SYNCHRONOUS (30 << STARPU_MODE_SHIFT)                /* int */
#define STARPU_TASK_END_DEPS_ARRAY (31 << STARPU_MODE_SHIFT)             /* unsigned, starpu_task ** */
#define STARPU_TASK_END_DEP (32 << STARPU_MODE_SHIFT)                    /* int */
#define STARPU_TASK_WORKERIDS (33 << STARPU_MODE_SHIFT)                  /* unsigned, uint32_t * */
#define STARPU_SEQUENTIAL_CONSISTENCY (34 << STARPU_MODE_SHIFT)          /* unsigned */
#define STARPU_TASK_PROFILING_INFO (35 << STARPU_MODE_SHIFT)             /* starpu_profiling_task_info * */
#define STARPU_TASK_NO_SUBMITORDER (36 << STARPU_MODE_SHIFT)             /* unsigned */
#define STARPU_CALLBACK_ARG_NFREE (37 << STARPU_MODE_SHIFT)              /* void * */
#define STARPU_CALLBACK_WITH_ARG_NFREE (38 << STARPU_MODE_SHIFT)         /* function, void * */
#define STARPU_PROLOGUE_CALLBACK_ARG_NFREE (39 << STARPU_MODE_SHIFT)     /* void * */
#define STARPU_PROLOGUE_CALLBACK_POP_ARG_NFREE (40 << STARPU_MODE_SHIFT) /* void * */
#define STARPU_TASK_SCHED_DATA (41 << STARPU_MODE_SHIFT)                 /* void * */
#define STARPU_TASK_FILE (42 << STARPU_MODE_SHIFT)                       /* const char * */
#define STARPU_TASK_LINE (43 << STARPU_MODE_SHIFT)                       /* int */
#define STARPU_EPILOGUE_CALLBACK (44 << STARPU_MODE_SHIFT)               /* function */
#define STARPU_EPILOGUE_CALLBACK_ARG (45 << STARPU_MODE_SHIFT)           /* void *; freed */
#define STARPU_TRANSACTION (46 << STARPU_MODE_SHIFT)                     /* starpu_transaction * */
#define STARPU_SHIFTED_MODE_MAX (47 << STARPU_MODE_SHIFT)

int starpu_task_insert(struct starpu_codelet* cl, ...);
int starpu_insert_task(struct starpu_codelet* cl, ...);
int starpu_task_insert_line(const char* file, int line, struct starpu_codelet* cl, ...);
/* These take the same arguments, and do not submit. */
struct starpu_task* starpu_task_build(struct starpu_codelet* cl, ...);
int starpu_task_set(struct starpu_task* task, struct starpu_codelet* cl, ...);

/* Errors and traces name the line of the call. Define SIDUS_NO_CALL_SITES to do without these macros. */
#ifndef SIDUS_NO_CALL_SITES
#define starpu_task_insert(...) starpu_task_insert_line(__FILE__, __LINE__, __VA_ARGS__)
#define starpu_insert_task(...) starpu_task_insert_line(__FILE__, __LINE__, __VA_ARGS__)
#endif

/* For programs that parse argument lists of their own. */
void starpu_task_insert_data_make_room(struct starpu_codelet* cl, struct starpu_task* task,
                                       int* allocated_buffers, int current_buffer, int room);
void starpu_task_insert_data_process_arg(struct starpu_codelet* cl, struct starpu_task* task,
                                         int* allocated_buffers, int* current_buffer, int mode,
                                         starpu_data_handle_t handle);
void starpu_task_insert_data_process_array_arg(struct starpu_codelet* cl, struct starpu_task* task,
                                               int* allocated_buffers, int* current_buffer, int count,
                                               starpu_data_handle_t* handles);
void starpu_task_insert_data_process_mode_array_arg(struct starpu_codelet* cl, struct starpu_task* task,
                                                    int* allocated_buffers, int* current_buffer, int count,
                                                    struct starpu_data_descr* descrs);

/* Packed values, from malloc and unpadded: an int count, then a size_t length and the bytes of each. */
void starpu_codelet_pack_args(void** cl_arg, size_t* cl_arg_size, ...);
/* Copies each value to the next pointer, and stops after the last value or at a NULL pointer. */
void starpu_codelet_unpack_args(void* cl_arg, ...);
void starpu_codelet_unpack_args_and_copyleft(void* cl_arg, void* rest, size_t rest_size, ...);

/* The same, one value at a time. */
struct starpu_codelet_pack_arg_data {
  char* arg_buffer;
  size_t arg_buffer_size;
  size_t arg_buffer_used;
  size_t current_offset;
  int nargs;
};
void starpu_codelet_pack_arg_init(struct starpu_codelet_pack_arg_data* state);
void starpu_codelet_pack_arg(struct starpu_codelet_pack_arg_data* state, const void* value, size_t bytes);
void starpu_codelet_pack_arg_fini(struct starpu_codelet_pack_arg_data* state, void** cl_arg,
                                  size_t* cl_arg_size);
void starpu_codelet_unpack_arg_init(struct starpu_codelet_pack_arg_data* state, void* cl_arg,
                                    size_t cl_arg_size);
void starpu_codelet_unpack_arg(struct starpu_codelet_pack_arg_data* state, void* value, size_t bytes);
void starpu_codelet_dup_arg(struct starpu_codelet_pack_arg_data* state, void** value, size_t* bytes);
void starpu_codelet_pick_arg(struct starpu_codelet_pack_arg_data* state, void** value, size_t* bytes);
void starpu_codelet_unpack_discard_arg(struct starpu_codelet_pack_arg_data* state);
void starpu_codelet_unpack_arg_fini(struct starpu_codelet_pack_arg_data* state);

SIDUS_END_C_API

#endif
