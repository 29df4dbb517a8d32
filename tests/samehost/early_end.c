/* The ranks of a C program start and end in their own time. Rank 0 sends a large matrix with gaps, wipes it
 * and shuts the layer down, twice over. Rank 1 takes both in a single session. */

#include <starpu_mpi.h>
#include <stdlib.h>
#include <string.h>

#include "../starpu/check.h"

enum { rows = 1000, columns = 600, sessions = 2 };

static void transfer(int rank, int session) {
  const size_t ld = rows + 7 + (size_t)rank;
  int* elements = calloc(ld * columns, sizeof *elements);
  CHECK(elements != NULL);
  for (size_t at = 0; rank == 0 && at != (size_t)rows * columns; ++at)
    elements[at / rows * ld + at % rows] = (int)at + session;
  starpu_data_handle_t matrix = NULL;
  starpu_matrix_data_register(&matrix, STARPU_MAIN_RAM, (uintptr_t)elements, ld, rows, columns,
                              sizeof *elements);
  CHECK((rank == 0 ? starpu_mpi_send(matrix, 1, session, MPI_COMM_WORLD)
                   : starpu_mpi_recv(matrix, 0, session, MPI_COMM_WORLD, MPI_STATUS_IGNORE)) == 0);
  starpu_data_unregister(matrix);
  for (size_t at = 0; at != ld * columns; ++at)
    CHECK(elements[at] == (at % ld < rows ? (int)(at / ld * rows + at % ld) + session : 0));
  explicit_bzero(elements, ld * columns * sizeof *elements);
  free(elements);
}

int main(int argc, char** argv) {
  int level = 0;
  int rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int session = 0; session != sessions; ++session) {
    if (rank == 0 || session == 0) CHECK(starpu_mpi_init_conf(&argc, &argv, 0, MPI_COMM_WORLD, NULL) == 0);
    transfer(rank, session);
    if (rank == 0 || session + 1 == sessions) CHECK(starpu_mpi_shutdown() == 0);
  }
  MPI_Finalize();
  return 0;
}
