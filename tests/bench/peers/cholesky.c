/* Dense Cholesky without a task runtime, and the rate that bounds it.
 * usage: cholesky lapack ORDER, on OpenBLAS's threads; mpirun cholesky dgemm|scalapack ORDER, with a rank for
 * each core. Prints "name value GFLOP/s". */
#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <mpi.h>

#include "../probes/probe.h"

static double entry(long i, long j, long order) {
  return i == j ? (double)order : 1.0 / (double)(1 + labs(i - j));
}

static double* numbers(size_t count) {
  double* made = calloc(count, sizeof *made);
  CHECK(made != NULL);
  return made;
}

/* All ranks multiply at once, so that each core has the clock and the bandwidth that it would in a solver. */
static double summed_dgemm_rate(void) {
  const int n = 1024, rounds = 20;
  const size_t tile = (size_t)n * n;
  double* a = numbers(3 * tile);
  for (size_t i = 0; i < 2 * tile; i++) a[i] = 1;
  double start = 0;
  for (int round = -1; round < rounds; round++) {
    if (round == 0) MPI_Barrier(MPI_COMM_WORLD), start = now();
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, n, n, n, 1, a, n, a + tile, n, 1, a + 2 * tile, n);
  }
  double rate = 2.0 * n * n * n * rounds / (now() - start);
  CHECK(a[3 * tile - 1] == (double)n * (rounds + 1));
  free(a);
  MPI_Allreduce(MPI_IN_PLACE, &rate, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return rate;
}

/* Both check that the squares of the factor's entries add up to the matrix's trace. */
static void check_squares(double sum, int order) {
  const double trace = (double)order * order;
  CHECK(fabs(sum - trace) < 1e-11 * trace);
}

static double lapack_seconds(int order) {
  double* a = numbers((size_t)order * order);
  for (long j = 0; j < order; j++)
    for (long i = j; i < order; i++) a[j * order + i] = entry(i, j, order);
  const double start = now();
  CHECK(LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', order, a, order) == 0);
  const double elapsed = now() - start;
  double sum = 0;
  for (long j = 0; j < order; j++) sum += cblas_ddot(order, a + j * order, 1, a + j * order, 1);
  check_squares(sum, order);
  free(a);
  return elapsed;
}

#ifdef HAVE_SCALAPACK
void Cblacs_get(int context, int what, int* value);
void Cblacs_gridinit(int* context, const char* order, int rows, int columns);
void Cblacs_gridinfo(int context, int* rows, int* columns, int* row, int* column);
int numroc_(const int* n, const int* block, const int* me, const int* first, const int* count);
void pdpotrf_(const char* half, const int* n, double* a, const int* i, const int* j, const int* shape,
              int* status, size_t half_length);

static double scalapack_seconds(int order, int ranks) {
  const int block = 256, zero = 0, one = 1;
  int grid[2] = {0, 0}, context, row, column, status;
  MPI_Dims_create(ranks, 2, grid);
  Cblacs_get(0, 0, &context);
  Cblacs_gridinit(&context, "R", grid[0], grid[1]);
  Cblacs_gridinfo(context, &grid[0], &grid[1], &row, &column);
  const int height = numroc_(&order, &block, &row, &zero, &grid[0]),
            width = numroc_(&order, &block, &column, &zero, &grid[1]);
  const int shape[] = {1, context, order, order, block, block, 0, 0, height > 0 ? height : 1};
  double* a = numbers((size_t)height * width + 1);
  for (long j = 0; j < width; j++) {
    for (long i = 0; i < height; i++) {
      const long whole_i = (i / block * grid[0] + row) * block + i % block;
      const long whole_j = (j / block * grid[1] + column) * block + j % block;
      a[j * height + i] = whole_i >= whole_j ? entry(whole_i, whole_j, order) : 0;
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = now();
  pdpotrf_("L", &order, a, &one, &one, shape, &status, 1);
  MPI_Barrier(MPI_COMM_WORLD);
  const double elapsed = now() - start;
  CHECK(status == 0);
  double sum = 0;
  for (long j = 0; j < width; j++) sum += cblas_ddot(height, a + j * height, 1, a + j * height, 1);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  check_squares(sum, order);
  free(a);
  return elapsed;
}
#endif

int main(int argc, char** argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  CHECK(argc == 3);
  const int order = (int)strtol(argv[2], NULL, 10);
  const double operations = (double)order * order * order / 3;
  double rate = 0;
  if (strcmp(argv[1], "dgemm") == 0) rate = summed_dgemm_rate();
  if (strcmp(argv[1], "lapack") == 0) rate = operations / lapack_seconds(order);
#ifdef HAVE_SCALAPACK
  if (strcmp(argv[1], "scalapack") == 0) rate = operations / scalapack_seconds(order, ranks);
#endif
  CHECK(rate > 0);
  if (rank == 0) printf("%s %.1f GFLOP/s\n", argv[1], 1e-9 * rate);
  MPI_Finalize();
  return 0;
}
