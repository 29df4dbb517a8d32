/* How much memory rank 1 takes for the values of rank 0.
 *
 * usage: mpirun -np 2 starpu_mpi_budgets NAME */
#include <semaphore.h>

#include "ranks.h"

enum { mebibyte = 1 << 20 };

static int64_t* first_word(void* buffer) { return (int64_t*)STARPU_VECTOR_GET_PTR(buffer); }

static size_t most_used;

static void add_first_word(void** buffers, void* argument) {
  (void)argument;
  WORD(0) += *first_word(buffers[1]);
  const size_t used = starpu_memory_get_used(STARPU_MAIN_RAM);
  if (used > most_used) most_used = used;
}
static struct starpu_codelet add_tile = {
    .cpu_funcs = {add_first_word}, .nbuffers = 2, .modes = {STARPU_RW, STARPU_R}};

static void set_first_word(void** buffers, void* argument) {
  (void)argument;
  *first_word(buffers[0]) = 1;
}
static struct starpu_codelet set_tile = {.cpu_funcs = {set_first_word}, .nbuffers = 1, .modes = {STARPU_W}};

/* Rank 1 has a budget of so many MiB, or with NULL the default one. */
static void start_with_budget(const char* budget) {
  CHECK(rank == 0 || budget == NULL || setenv("STARPU_LIMIT_CPU_MEM", budget, 1) == 0);
  use_one_cpu();
  CHECK(starpu_mpi_init_conf(NULL, NULL, 0, WORLD, NULL) == 0);
}

/* Rank 0 owns it, and its first word is 1. */
static starpu_data_handle_t new_tile(int tag, size_t bytes) {
  starpu_data_handle_t tile = NULL;
  starpu_vector_data_register(&tile, -1, 0, (uint32_t)(bytes / sizeof(int64_t)), sizeof(int64_t));
  starpu_mpi_data_register(tile, tag, 0);
  INSERT(&set_tile, STARPU_W, tile);
  return tile;
}

/* Rank 0 begins only once rank 1 has inserted everything. So rank 1 plans to evict copies that turn out to be
 * pushed, and gives their room to tiles that fill its budget. */
static void copies_that_are_pushed_late_fail_no_task(void) {
  enum { pushed = 4, count = 12, sweeps = 3 };
  int64_t sum = 0;
  starpu_data_handle_t tiles[count];
  start_with_budget("2");
  starpu_data_handle_t total = owned_word(&sum, count, 1);
  for (int index = 0; index != count; ++index) tiles[index] = new_tile(index, mebibyte / 4);
  if (rank == 0) MPI_Barrier(WORLD);
  for (int index = 0; index != pushed; ++index) {
    if (rank == 0) starpu_mpi_get_data_on_node_detached(WORLD, tiles[index], 1, NULL, NULL);
    if (rank == 1) INSERT(&add_tile, STARPU_RW, total, STARPU_R, tiles[index]);
  }
  for (int sweep = 0; sweep != sweeps; ++sweep) {
    for (int index = pushed; index != count; ++index)
      INSERT(&add_tile, STARPU_RW, total, STARPU_R, tiles[index]);
  }
  if (rank == 1) INSERT(&add_tile, STARPU_RW, total, STARPU_R, tiles[0]);
  if (rank == 1) MPI_Barrier(WORLD);
  end_word(total, pushed + sweeps * (count - pushed) + 1);
  for (int index = 0; index != count; ++index) starpu_data_unregister(tiles[index]);
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0 && starpu_memory_get_used(STARPU_MAIN_RAM) == 0);
}

static sem_t may_end;

static void wait_until_told(void** buffers, void* argument) {
  (void)buffers, (void)argument;
  while (sem_wait(&may_end) != 0) {
  }
}

static void small_values_that_come_early_keep_to_a_smaller_budget_than_their_senders(void) {
  enum { count = 500, last_tag = count + 1 };
  static struct starpu_codelet stay_busy = {.cpu_funcs = {wait_until_told}};
  int64_t word = 0;
  start_with_budget("1");
  starpu_data_handle_t tile = new_tile(0, 4096), last = word_at(&word);
  CHECK(starpu_task_wait_for_all() == 0 && sem_init(&may_end, 0, 0) == 0);
  /* Ranks on which nothing runs would take their wait for a deadlock, and allow themselves more. */
  CHECK(starpu_task_insert(&stay_busy, 0) == 0);
  for (int tag = 1; rank == 0 && tag <= count; ++tag)
    CHECK(starpu_mpi_isend_detached(tile, 1, tag, WORLD, NULL, NULL) == 0);
  CHECK((rank == 0 ? starpu_mpi_send(last, 1, last_tag, WORLD)
                   : starpu_mpi_recv(last, 0, last_tag, WORLD, MPI_STATUS_IGNORE)) == 0);
  CHECK(starpu_memory_get_used(STARPU_MAIN_RAM) <= mebibyte);
  CHECK(sem_post(&may_end) == 0);
  for (int tag = 1; rank == 1 && tag <= count; ++tag)
    CHECK(starpu_mpi_irecv_detached(tile, 0, tag, WORLD, NULL, NULL) == 0);
  starpu_data_unregister(tile);
  starpu_data_unregister(last);
}

/* Each round has a temporary, and a tile that is written again. Nothing is flushed. */
static void a_long_loop_takes_no_more_than_a_short_one_under_the_default_budget(void) {
  enum { rounds = 400 };
  int64_t sum = 0;
  start_with_budget(NULL);
  starpu_data_handle_t total = owned_word(&sum, 0, 1), lasting = new_tile(1, mebibyte);
  for (int round = 0; round != rounds; ++round) {
    starpu_data_handle_t temporary = new_tile(2 + round, mebibyte);
    INSERT(&set_tile, STARPU_W, lasting);
    INSERT(&add_tile, STARPU_RW, total, STARPU_R, temporary);
    INSERT(&add_tile, STARPU_RW, total, STARPU_R, lasting);
    starpu_data_unregister_submit(temporary);
  }
  end_word(total, 2L * rounds);
  starpu_data_unregister(lasting);
  CHECK(most_used <= 128L * mebibyte);
}

/* As on StarPU, the program may use a copy when its owner could no longer send it again. */
static void copies_outlast_their_owner_under_the_default_budget(void) {
  enum { count = 80 };
  int64_t sum = 0;
  starpu_data_handle_t tiles[count];
  start_with_budget(NULL);
  starpu_data_handle_t total = owned_word(&sum, count, 1);
  for (int index = 0; index != count; ++index) {
    tiles[index] = new_tile(index, mebibyte);
    INSERT(&add_tile, STARPU_RW, total, STARPU_R, tiles[index]);
  }
  for (int index = 0; rank == 0 && index != count; ++index) starpu_data_unregister(tiles[index]);
  MPI_Barrier(WORLD);
  for (int index = 0; rank == 1 && index != count; ++index) {
    CHECK(starpu_task_insert(&add_tile, STARPU_RW, total, STARPU_R, tiles[index], 0) == 0);
    starpu_data_unregister(tiles[index]);
  }
  end_word(total, 2L * count);
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } tests[] = {{"late-pushes", copies_that_are_pushed_late_fail_no_task},
               {"first-credit", small_values_that_come_early_keep_to_a_smaller_budget_than_their_senders},
               {"long-loop", a_long_loop_takes_no_more_than_a_short_one_under_the_default_budget},
               {"kept-copies", copies_outlast_their_owner_under_the_default_budget}};
  int level = 0;
  CHECK(argc == 2);
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  find_ranks();
  for (size_t index = 0; index != sizeof tests / sizeof *tests; ++index) {
    if (strcmp(argv[1], tests[index].name) == 0) tests[index].run();
  }
  CHECK(starpu_mpi_shutdown() == 0);
  return MPI_Finalize();
}
