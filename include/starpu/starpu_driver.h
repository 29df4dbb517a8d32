/* Workers whose kernels run on a thread of the program's. starpu_conf's not_launched_drivers names them. */
#include <starpu.h>

#ifndef SIDUS_STARPU_DRIVER_H
#define SIDUS_STARPU_DRIVER_H

SIDUS_BEGIN_C_API

struct starpu_driver {
  enum starpu_worker_archtype type;
  union {
    unsigned cpu_id;
    unsigned cuda_id;
    unsigned hip_id;
#if defined(STARPU_USE_OPENCL) && !defined(__CUDACC__)
    cl_device_id opencl_id;
#else
    void* opencl_id;
#endif
  } id;
};

/* These give -EINVAL for a driver that is not among the not_launched_drivers, or that has no worker. */

/* Runs tasks until starpu_drivers_request_termination or starpu_shutdown, and until none is ready. */
int starpu_driver_run(struct starpu_driver* driver);
/* The same in steps. From the first to the last, the calling thread is the worker and has its device. */
int starpu_driver_init(struct starpu_driver* driver);
/* Runs one task, if one is ready. */
int starpu_driver_run_once(struct starpu_driver* driver);
int starpu_driver_deinit(struct starpu_driver* driver);

void starpu_drivers_request_termination(void);

SIDUS_END_C_API

#endif
