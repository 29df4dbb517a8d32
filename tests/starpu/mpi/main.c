/* The tests of the MPI layer.
 *
 * usage: mpirun -np N starpu_mpi_tests own|serialized|funneled [FAMILY]
 *
 * With `own`, the layer starts MPI. Otherwise the program does, at that thread level, and then restarts the
 * layer in its other ways. */
#include "ranks.h"

static void run_families(const char* only) {
  static const struct {
    const char* name;
    void (*run)(void);
  } families[] = {{"messages", test_messages},     {"layouts", test_layouts},
                  {"tasks", test_tasks},           {"copies", test_copies},
                  {"reductions", test_reductions}, {"communicators", test_communicators},
                  {"random", test_random_programs}};
  int found = 0;
  for (size_t index = 0; index != sizeof families / sizeof *families; ++index) {
    if (only != NULL && strcmp(only, families[index].name) != 0) continue;
    families[index].run();
    CHECK(starpu_mpi_wait_for_all(WORLD) == 0 && starpu_mpi_barrier(WORLD) == 0);
    found = 1;
  }
  CHECK(found);
}

#if SINCE_1_4
static void the_shutdown_waits_for_open_work(void) {
  int64_t mine = rank + 1, got = 0;
  CHECK(starpu_init(NULL) == 0 && starpu_mpi_init(NULL, NULL, 0) == 0);
  starpu_data_handle_t out = word_at(&mine), in = word_at(&got);
  CHECK(starpu_mpi_irecv_detached(in, previous_rank, 1, WORLD, NULL, NULL) == 0);
  CHECK(starpu_task_insert(&increment, STARPU_RW, in, 0) == 0);
  CHECK(starpu_mpi_issend_detached(out, next_rank, 1, WORLD, NULL, NULL) == 0);
  CHECK(starpu_mpi_shutdown() == 0 && got == previous_rank + 2 && starpu_is_initialized());
  starpu_data_unregister(out);
  starpu_data_unregister(in);
  starpu_shutdown();
}

static void each_start_reads_the_environment(void) {
  CHECK(setenv("STARPU_MPI_CACHE", "0", 1) == 0 && starpu_init(NULL) == 0);
  int found_rank = -1, found_size = -1;
  CHECK(starpu_mpi_initialize_extended(&found_rank, &found_size) == 0);
  CHECK(found_rank == rank && found_size == ranks && starpu_mpi_cache_is_enabled() == 0);
  CHECK(starpu_mpi_shutdown() == 0 && unsetenv("STARPU_MPI_CACHE") == 0);
  CHECK(starpu_mpi_initialize() == 0 && starpu_mpi_cache_is_enabled() == 1);
  /* Some programs stop the core first. */
  starpu_shutdown();
  CHECK(starpu_mpi_shutdown() == 0);
}

static void parts_of_the_world_start_alone(void) {
  MPI_Comm half = MPI_COMM_NULL;
  int me = 0, size = 0;
  MPI_Comm_split(WORLD, rank % 2, rank, &half);
  MPI_Comm_rank(half, &me);
  MPI_Comm_size(half, &size);
  CHECK(starpu_init(NULL) == 0 && starpu_mpi_init_comm(NULL, NULL, 0, half) == 0);
  CHECK(starpu_mpi_world_rank() == rank && starpu_mpi_world_size() == ranks);
  int64_t word = -1;
  starpu_data_handle_t handle = word_at(&word);
  starpu_mpi_data_register_comm(handle, 1, size - 1, half);
  CHECK(starpu_mpi_task_insert(half, &sign, STARPU_W, handle, STARPU_EXECUTE_ON_NODE, 0, 0) == 0);
  starpu_data_unregister(handle);
  CHECK(starpu_mpi_shutdown_comm(half) == 0 && (me != size - 1 || word == rank % 2));
  starpu_shutdown();
  MPI_Comm_free(&half);
}
#endif

int main(int argc, char** argv) {
  CHECK(argc == 2 || argc == 3);
  const int owns_mpi = strcmp(argv[1], "own") == 0;
  int level = 0;
  if (!owns_mpi)
    MPI_Init_thread(&argc, &argv,
                    strcmp(argv[1], "funneled") == 0 ? MPI_THREAD_FUNNELED : MPI_THREAD_SERIALIZED, &level);

  CHECK(setenv(SINCE_1_4 ? "STARPU_MPI_STATS" : "STARPU_COMM_STATS", "1", 1) == 0);
  CHECK(setenv("STARPU_NCUDA", "0", 1) == 0 && setenv("STARPU_NOPENCL", "0", 1) == 0);
  CHECK(setenv("STARPU_NCPU", "2", 0) == 0 && setenv("STARPU_SILENT", "1", 0) == 0);
  CHECK(starpu_mpi_init_conf(&argc, &argv, owns_mpi, WORLD, NULL) == 0);
  find_ranks();
  run_families(argc == 3 ? argv[2] : NULL);
  CHECK(starpu_mpi_shutdown() == 0 && !starpu_is_initialized());

  int finalized = 0;
  MPI_Finalized(&finalized);
  CHECK(finalized == owns_mpi);
  if (owns_mpi) return 0;
#if SINCE_1_4
  the_shutdown_waits_for_open_work();
  each_start_reads_the_environment();
  parts_of_the_world_start_alone();
#endif
  return MPI_Finalize();
}
