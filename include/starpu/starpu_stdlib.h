/* Allocating, pinning and counting memory. */
#include <starpu.h>

#ifndef SIDUS_STARPU_STDLIB_H
#define SIDUS_STARPU_STDLIB_H

SIDUS_BEGIN_C_API

#define STARPU_MALLOC_PINNED (1ULL << 1)
#define STARPU_MALLOC_COUNT (1ULL << 2)
#define STARPU_MALLOC_NORECLAIM (1ULL << 3) /* goes beyond the limit, unless it is to wait */
#define STARPU_MEMORY_WAIT (1ULL << 4)
#define STARPU_MEMORY_OVERFLOW (1ULL << 5)
#define STARPU_MALLOC_SIMULATION_FOLDED (1ULL << 6)
#define STARPU_MALLOC_SIMULATION_UNIQUE (1ULL << 7)

/* Allocation gives 0 or -ENOMEM. */
int starpu_malloc(void** address, size_t bytes);
int starpu_free(void* address);
int starpu_free_noflag(void* address, size_t bytes);
int starpu_malloc_flags(void** address, size_t bytes, int flags);
int starpu_free_flags(void* address, size_t bytes, int flags);
void starpu_malloc_set_align(size_t alignment);
#define starpu_data_malloc_pinned_if_possible starpu_malloc
#define starpu_data_free_pinned_if_possible starpu_free

typedef int (*starpu_malloc_hook)(unsigned node, void** address, size_t bytes, int flags);
typedef int (*starpu_free_hook)(unsigned node, void* address, size_t bytes, int flags);
void starpu_malloc_set_hooks(starpu_malloc_hook malloc_hook, starpu_free_hook free_hook);

/* These give the address, or 0. On an OpenCL node it is a cl_mem. */
uintptr_t starpu_malloc_on_node(unsigned node, size_t bytes);
uintptr_t starpu_malloc_on_node_flags(unsigned node, size_t bytes, int flags);
void starpu_free_on_node(unsigned node, uintptr_t address, size_t bytes);
void starpu_free_on_node_flags(unsigned node, uintptr_t address, size_t bytes, int flags);
void starpu_malloc_on_node_set_default_flags(unsigned node, int flags);

int starpu_memory_pin(void* address, size_t bytes);
int starpu_memory_unpin(void* address, size_t bytes);

/* -1 means that there is no limit. */
starpu_ssize_t starpu_memory_get_total(unsigned node);
starpu_ssize_t starpu_memory_get_available(unsigned node);
size_t starpu_memory_get_used(unsigned node);
starpu_ssize_t starpu_memory_get_total_all_nodes(void);
starpu_ssize_t starpu_memory_get_available_all_nodes(void);
size_t starpu_memory_get_used_all_nodes(void);

/* These only count bytes against a node's limit. */
int starpu_memory_allocate(unsigned node, size_t bytes, int flags);
void starpu_memory_deallocate(unsigned node, size_t bytes);
void starpu_memory_wait_available(unsigned node, size_t bytes);

void starpu_sleep(float seconds);
void starpu_usleep(float microseconds);

SIDUS_END_C_API

#endif
