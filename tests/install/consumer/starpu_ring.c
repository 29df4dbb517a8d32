/* The same ring, as a program written for StarPU. */

#include <starpu_mpi.h>

static void increment(void* buffers[], void* argument) {
  (void)argument;
  ++*(int*)STARPU_VARIABLE_GET_PTR(buffers[0]);
}

static struct starpu_codelet next = {.cpu_funcs = {increment}, .nbuffers = 1, .modes = {STARPU_RW}};

int main(int argc, char** argv) {
  int rank = 0, size = 0, token = 0, status = 0;
  starpu_data_handle_t handle;
  if (starpu_mpi_init_conf(&argc, &argv, 1, MPI_COMM_WORLD, NULL) != 0) return 1;
  starpu_mpi_comm_rank(MPI_COMM_WORLD, &rank);
  starpu_mpi_comm_size(MPI_COMM_WORLD, &size);
  starpu_variable_data_register(&handle, STARPU_MAIN_RAM, (uintptr_t)&token, sizeof token);
  for (int hop = rank; hop < 10 * size; hop += size) {
    if (hop != 0)
      status |= starpu_mpi_irecv_detached(handle, (hop - 1) % size, hop, MPI_COMM_WORLD, NULL, NULL);
    status |= starpu_task_insert(&next, STARPU_RW, handle, 0);
    if (hop + 1 != 10 * size)
      status |= starpu_mpi_isend_detached(handle, (hop + 1) % size, hop + 1, MPI_COMM_WORLD, NULL, NULL);
  }
  starpu_mpi_wait_for_all(MPI_COMM_WORLD);
  starpu_data_unregister(handle);
  if (rank == size - 1) printf("the token made %d hops\n", token);
  starpu_mpi_shutdown();
  return status != 0;
}
