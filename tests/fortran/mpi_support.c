/* What ranks.f90 needs of MPI itself, so that the tests need no Fortran build of MPI. */
#include <starpu_mpi.h>

/* Gives the world, as Fortran names it. */
int start_own_mpi(void) {
  int provided = 0;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
  return MPI_Comm_c2f(MPI_COMM_WORLD);
}

void stop_own_mpi(void) { MPI_Finalize(); }

/* A communicator with the world's ranks in the reverse order. */
int reversed_world(void) {
  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -starpu_mpi_world_rank(), &reversed);
  return MPI_Comm_c2f(reversed);
}

int source_in(const MPI_Status* status) { return status->MPI_SOURCE; }
