/* Objects that the modules work on, but that only C can make. */
#include <starpu.h>

/* A task that can be waited for. */
struct starpu_task* joinable_task(void (*callback)(void*), void* argument) {
  struct starpu_task* task = starpu_task_create();
  task->detach = 0;
  task->callback_func = callback;
  task->callback_arg = argument;
  return task;
}

static uint32_t columns[] = {0, 1};
static uint32_t row_starts[] = {0, 1, 2};

/* Two integers on a diagonal. */
starpu_data_handle_t diagonal_of_numbers(int* numbers) {
  starpu_data_handle_t handle = NULL;
  starpu_csr_data_register(&handle, STARPU_MAIN_RAM, 2, 2, (uintptr_t)numbers, columns, row_starts, 0,
                           sizeof(int));
  return handle;
}

/* Two blocks of 3 x 3 integers on a diagonal. */
starpu_data_handle_t diagonal_of_blocks(int* numbers) {
  starpu_data_handle_t handle = NULL;
  starpu_bcsr_data_register(&handle, STARPU_MAIN_RAM, 2, 2, (uintptr_t)numbers, columns, row_starts, 0, 3, 3,
                            sizeof(int));
  return handle;
}
