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

static void pass_round_the_world(int64_t offset) {
  int64_t mine = offset + rank;
  starpu_data_handle_t out = word_at(&mine), in = word_at(NULL);
  CHECK(starpu_mpi_isend_detached(out, next_rank, 1, WORLD, NULL, NULL) == 0);
  CHECK(starpu_mpi_recv(in, previous_rank, 1, WORLD, MPI_STATUS_IGNORE) == 0);
  CHECK(value_of(in) == offset + previous_rank);
  starpu_data_unregister(out);
  starpu_data_unregister(in);
}

/* Each rank starts only once the one before it has sent it a word and stopped. */
static void ranks_start_and_stop_in_turn(void) {
  int64_t word = 0;
  if (rank != 0) MPI_Recv(NULL, 0, MPI_BYTE, previous_rank, 0, WORLD, MPI_STATUS_IGNORE);
  CHECK(starpu_mpi_init_conf(NULL, NULL, 0, WORLD, NULL) == 0);
  starpu_data_handle_t handle = word_at(&word);
  if (rank != 0) CHECK(starpu_mpi_recv(handle, previous_rank, 1, WORLD, MPI_STATUS_IGNORE) == 0);
  CHECK(starpu_task_insert(&increment, STARPU_RW, handle, 0) == 0);
  if (rank != last_rank) CHECK(starpu_mpi_send(handle, next_rank, 1, WORLD) == 0);
  starpu_data_unregister(handle);
  CHECK(starpu_mpi_shutdown() == 0 && word == rank + 1);
  if (rank != last_rank) MPI_Send(NULL, 0, MPI_BYTE, next_rank, 0, WORLD);
}

static void exchange_word_from(int source, int sender, int receiver, int64_t expected) {
  int64_t word = rank == sender ? expected : 0;
  if (rank != sender && rank != receiver) return;
  starpu_data_handle_t handle = word_at(&word);
  CHECK((rank == sender ? starpu_mpi_send(handle, receiver, 1, WORLD)
                        : starpu_mpi_recv(handle, source, 1, WORLD, MPI_STATUS_IGNORE)) == 0);
  starpu_data_unregister(handle);
  CHECK(word == expected);
}

static void exchange_word(int sender, int receiver, int64_t expected) {
  exchange_word_from(sender, sender, receiver, expected);
}

/* Rank 1 names rank 2 as `source` in its first start. */
static void a_message_waits_for_the_start_that_it_is_for(int source) {
  if (ranks < 3) return;
  CHECK(starpu_init(NULL) == 0 && starpu_mpi_init(NULL, NULL, 0) == 0);
  if (rank == 0) CHECK(starpu_mpi_shutdown() == 0 && starpu_mpi_init(NULL, NULL, 0) == 0);
  if (rank == 0) exchange_word(0, 1, 11);
  /* Rank 1 is kept polling in its first start until that has been sent. */
  if (rank == 0) MPI_Send(NULL, 0, MPI_BYTE, 2, 0, WORLD);
  if (rank == 2) MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
  exchange_word_from(source, 2, 1, 12);
  if (rank != 0) CHECK(starpu_mpi_shutdown() == 0 && starpu_mpi_init(NULL, NULL, 0) == 0);
  if (rank == 1) exchange_word(0, 1, 11);
  CHECK(starpu_mpi_shutdown() == 0);
  starpu_shutdown();
}

static void one_rank_may_start_more_often_than_another(void) {
  if (ranks == 1) return;
  CHECK(starpu_init(NULL) == 0 && starpu_mpi_init(NULL, NULL, 0) == 0);
  for (int round = 0; round != 3; ++round) {
    if (rank == 0) CHECK(starpu_mpi_shutdown() == 0 && starpu_mpi_init(NULL, NULL, 0) == 0);
    exchange_word(0, 1, 20 + round);
    exchange_word(1, 0, 30 + round);
  }
  CHECK(starpu_mpi_shutdown() == 0);
  starpu_shutdown();
}

static void add_first_word(void** buffers, void* argument) {
  (void)argument;
  *(int64_t*)STARPU_VECTOR_GET_PTR(buffers[0]) += *(int64_t*)STARPU_VECTOR_GET_PTR(buffers[1]);
}

/* The last rank alone has a budget, of a third of rank 0's tiles, and nothing is flushed. Rank 0 adds 1 to
 * each tile after every other sweep, which the last rank skips the second time.
 *
 * With `pushes`, rank 0 pushes four of the tiles, as Chameleon does, and skips the tasks that read them: two
 * from the start, and two after their first task. It pushes a fifth that the last rank does not read again.
 */
static void copies_are_evicted_and_fetched_again(int pushes) {
  enum { tile_count = 24, tile_words = 1 << 15, sweeps = 6 };
  static struct starpu_codelet add_tile = {
      .cpu_funcs = {add_first_word}, .nbuffers = 2, .modes = {STARPU_RW, STARPU_R}};
  if (ranks == 1) return;
  CHECK(rank != last_rank || setenv("STARPU_LIMIT_CPU_MEM", "2", 1) == 0);
  CHECK(starpu_mpi_init_conf(NULL, NULL, 0, WORLD, NULL) == 0 && unsetenv("STARPU_LIMIT_CPU_MEM") == 0);
  int64_t* const home = calloc((size_t)tile_count * tile_words, sizeof *home);
  int64_t sum = 0, one = 1, expected = 0;
  starpu_data_handle_t tiles[tile_count], total = NULL, unit = NULL;
  starpu_vector_data_register(&total, STARPU_MAIN_RAM, (uintptr_t)&sum, 1, sizeof sum);
  starpu_vector_data_register(&unit, STARPU_MAIN_RAM, (uintptr_t)&one, 1, sizeof one);
  starpu_mpi_data_register(total, tile_count, last_rank);
  starpu_mpi_data_register(unit, tile_count + 1, 0);
  for (size_t index = 0; index != tile_count; ++index) {
    home[index * tile_words] = (int64_t)index;
    starpu_vector_data_register(&tiles[index], rank == 0 ? STARPU_MAIN_RAM : -1,
                                rank == 0 ? (uintptr_t)&home[index * tile_words] : 0, tile_words,
                                sizeof *home);
    starpu_mpi_data_register(tiles[index], (starpu_mpi_tag_t)index, 0);
  }
  CHECK(starpu_mpi_barrier(WORLD) == 0);
  for (int sweep = 0; sweep != sweeps; ++sweep) {
    for (int index = 0; index != tile_count; ++index) {
      const int is_pushed = pushes && (index < 2 || (index < 5 && sweep % 2 == 1));
      const int is_read = !is_pushed || index != 4;
      for (int again = 0; is_pushed && rank == 0 && again <= index; ++again)
        starpu_mpi_get_data_on_node_detached(WORLD, tiles[index], last_rank, NULL, NULL);
      if (is_read && (!is_pushed || rank != 0)) INSERT(&add_tile, STARPU_RW, total, STARPU_R, tiles[index]);
      if (is_read) expected += index + sweep / 2;
      if (sweep == 1 || (sweep == 3 && (rank == 0 || (pushes && index < 5))))
        INSERT(&add_tile, STARPU_RW, tiles[index], STARPU_R, unit);
    }
  }
  for (int index = 0; index != tile_count; ++index) starpu_data_unregister(tiles[index]);
  starpu_data_unregister(total);
  starpu_data_unregister(unit);
  CHECK(rank != last_rank || sum == expected);
  CHECK(starpu_mpi_shutdown() == 0);
  free(home);
}

static int choose_the_last_rank(int me, int count, struct starpu_data_descr* buffers, int buffer_count) {
  (void)me, (void)buffers, (void)buffer_count;
  return count - 1;
}

static void some_calls_may_come_before_the_start_and_after_the_end(void) {
  const int policy = starpu_mpi_node_selection_register_policy(choose_the_last_rank);
  CHECK(starpu_mpi_node_selection_set_current_policy(policy) == 0 && starpu_mpi_tags_allocate(4) == 0);
  CHECK(starpu_init(NULL) == 0 && starpu_mpi_init(NULL, NULL, 0) == 0 && starpu_mpi_tags_allocate(1) == 4);
  INSERT(&visit);
  CHECK(take_visits() == (rank == last_rank) && starpu_mpi_shutdown() == 0);
  starpu_mpi_cache_flush_all_data(WORLD);
  CHECK(starpu_mpi_node_selection_unregister_policy(policy) == 0);
  starpu_shutdown();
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
  pass_round_the_world(7);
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
  copies_are_evicted_and_fetched_again(0);
  copies_are_evicted_and_fetched_again(1);
  ranks_start_and_stop_in_turn();
  a_message_waits_for_the_start_that_it_is_for(2);
  a_message_waits_for_the_start_that_it_is_for(MPI_ANY_SOURCE);
  some_calls_may_come_before_the_start_and_after_the_end();
  one_rank_may_start_more_often_than_another();
#endif
  return MPI_Finalize();
}
