/* Disks, which are memory nodes: a home for data, and room for what does not fit in main memory. */
#include <starpu.h>

#ifndef SIDUS_STARPU_DISK_H
#define SIDUS_STARPU_DISK_H

SIDUS_BEGIN_C_API

#define STARPU_DISK_SIZE_MIN (16 << 20)

/* `base` is what plug returned, and `object` what alloc or open did. Those three give NULL on failure, and
 * read and write a negative number. `bandwidth` and those after `full_write` are never called. */
struct starpu_disk_ops {
  void* (*plug)(void* parameter, starpu_ssize_t size);
  void (*unplug)(void* base);
  int (*bandwidth)(unsigned node, void* base);
  void* (*alloc)(void* base, size_t size);
  void (*free)(void* base, void* object, size_t size);
  void* (*open)(void* base, void* position, size_t size);
  void (*close)(void* base, void* object, size_t size);
  int (*read)(void* base, void* object, void* buffer, off_t offset, size_t size);
  int (*write)(void* base, void* object, const void* buffer, off_t offset, size_t size);
  int (*full_read)(void* base, void* object, void** buffer, size_t* size, unsigned node);
  int (*full_write)(void* base, void* object, void* buffer, size_t size);
  void* (*async_write)(void* base, void* object, void* buffer, off_t offset, size_t size);
  void* (*async_read)(void* base, void* object, void* buffer, off_t offset, size_t size);
  void* (*async_full_read)(void* base, void* object, void** buffer, size_t* size, unsigned node);
  void* (*async_full_write)(void* base, void* object, void* buffer, size_t size);
  void* (*copy)(void* from_base, void* from, off_t from_offset, void* to_base, void* to, off_t to_offset,
                size_t size);
  void (*wait_request)(void* request);
  int (*test_request)(void* request);
  void (*free_request)(void* request);
};

/* Their parameter is a directory, and a position is the name of a file in it. */
extern struct starpu_disk_ops starpu_disk_unistd_ops;
extern struct starpu_disk_ops starpu_disk_unistd_o_direct_ops;
extern struct starpu_disk_ops starpu_disk_stdio_ops;

/* The node that STARPU_DISK_SWAP made, or -1. */
extern int starpu_disk_swap_node;

/* Returns the new node or a negative error. A negative size means no limit. */
int starpu_disk_register(struct starpu_disk_ops* operations, void* parameter, starpu_ssize_t size);
/* The result can be registered as the pointer of data whose home is that node. */
void* starpu_disk_open(unsigned node, void* position, size_t size);
void starpu_disk_close(unsigned node, void* object, size_t size);

SIDUS_END_C_API

#endif
