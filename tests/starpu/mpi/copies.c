/* The cache of copies, and the calls that move a value by its owner and tag. */
#include "ranks.h"

/* Whether rank 0 has sent the last rank so many words since the last call. */
static int has_sent(size_t words) {
  const size_t bytes = take_bytes_sent(last_rank);
  return rank != 0 || bytes == (ranks > 1 ? words * sizeof(int64_t) : 0);
}

static int is_cached_at_both_ends(starpu_data_handle_t word, int expected) {
  return starpu_mpi_cached_send(word, last_rank) == (expected && rank == 0 && ranks > 1) &&
         starpu_mpi_cached_receive(word) == (expected && rank == last_rank && ranks > 1);
}

static void add_twice(starpu_data_handle_t total, starpu_data_handle_t term) {
  INSERT(&add, STARPU_RW, total, STARPU_R, term);
  INSERT(&add, STARPU_RW, total, STARPU_R, term);
}

static void a_value_travels_once_until_it_is_written_or_flushed(void) {
  int64_t first = 1, second = 0;
  starpu_data_handle_t x = owned_word(&first, 1, 0), y = owned_word(&second, 2, last_rank);
  take_bytes_sent(0);
  CHECK(starpu_mpi_cache_is_enabled() == 1 && is_cached_at_both_ends(x, 0));
  add_twice(y, x);
  CHECK(is_cached_at_both_ends(x, 1) && has_sent(1));
  INSERT(&increment, STARPU_RW, x);
  CHECK(is_cached_at_both_ends(x, 0));
  add_twice(y, x);
  CHECK(has_sent(1));

  /* A plain task leaves the records alone, so the reader keeps the old value. */
  if (rank == 0 && ranks > 1) CHECK(starpu_task_insert(&increment, STARPU_RW, x, 0) == 0);
  add_twice(y, x);
  CHECK(has_sent(0));
  if (ranks == 1) INSERT(&increment, STARPU_RW, x);
  starpu_mpi_cache_flush(WORLD, x);
  CHECK(is_cached_at_both_ends(x, 0));
  add_twice(y, x);
  CHECK(has_sent(1));
  starpu_mpi_cache_flush_all_data(WORLD);
  add_twice(y, x);
  CHECK(has_sent(1));
  end_word(x, 3);
  end_word(y, 2L * (1 + 2 + 2 + 3 + 3));
}

#if SINCE_1_4 /* StarPU 1.3 crashes once its cache has been switched off and on. */
static void without_the_cache_every_read_travels(void) {
  int64_t first = 1, second = 0;
  starpu_data_handle_t x = owned_word(&first, 1, 0), y = owned_word(&second, 2, last_rank);
  add_twice(y, x);
  take_bytes_sent(0);
  CHECK(starpu_mpi_cache_set(0) == 0 && starpu_mpi_cache_is_enabled() == 0 && is_cached_at_both_ends(x, 0));
  add_twice(y, x);
  CHECK(has_sent(2));
  for (int again = 0; again != 2; ++again)
    CHECK(starpu_mpi_cached_receive_set(x) == 0 && starpu_mpi_cached_send_set(x, 0) == 0);
  CHECK(starpu_mpi_cache_set(1) == 0);
  add_twice(y, x);
  CHECK(has_sent(1));
  end_word(x, 1);
  end_word(y, 6);
}

static void a_program_marks_its_own_transfers(void) {
  if (ranks == 1) return;
  int64_t first = 4, second = 0;
  starpu_data_handle_t x = owned_word(&first, 1, 0), y = owned_word(&second, 2, last_rank);
  take_bytes_sent(0);
  for (int again = 0; again != 2; ++again) {
    if (rank == 0) CHECK(starpu_mpi_cached_send_set(x, last_rank) == again);
    if (rank == last_rank) CHECK(starpu_mpi_cached_receive_set(x) == again);
  }
  if (rank == 0) CHECK(starpu_mpi_isend_detached(x, last_rank, 1, WORLD, NULL, NULL) == 0);
  if (rank == last_rank) CHECK(starpu_mpi_irecv_detached(x, 0, 1, WORLD, NULL, NULL) == 0);
  add_twice(y, x);
  CHECK(has_sent(1));
  starpu_mpi_cached_send_clear(x);
  starpu_mpi_cached_receive_clear(x);
  CHECK(is_cached_at_both_ends(x, 0));
  add_twice(y, x);
  CHECK(has_sent(1));
  end_word(x, 4);
  end_word(y, 16);
}

static void a_flush_frees_the_readers_copy(void) {
  enum { bytes = 1 << 20 };
  char* home = rank == 0 ? calloc(bytes, 1) : NULL;
  starpu_data_handle_t handle = NULL;
  starpu_vector_data_register(&handle, rank == 0 ? STARPU_MAIN_RAM : -1, (uintptr_t)home, bytes, 1);
  starpu_mpi_data_register(handle, 1, 0);
  CHECK(starpu_mpi_get_data_on_node(WORLD, handle, last_rank) == 0);
  CHECK((starpu_data_test_if_allocated_on_node(handle, STARPU_MAIN_RAM) != 0) ==
        (rank == 0 || rank == last_rank));
  starpu_mpi_cache_flush(WORLD, handle);
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0);
  CHECK((starpu_data_test_if_allocated_on_node(handle, STARPU_MAIN_RAM) != 0) == (rank == 0));
  starpu_data_unregister(handle);
  free(home);
}

static void a_copy_crosses_ranks_or_stays_on_one(void) {
  int64_t words[] = {11, 0, 0};
  starpu_data_handle_t source = owned_word(&words[0], 1, 0), near = owned_word(&words[1], 2, 0),
                       far = owned_word(&words[2], 3, last_rank);
  int calls = 0;
  INSERT(&add, STARPU_RW, near, STARPU_R, far);
  CHECK(starpu_mpi_data_cpy(near, source, WORLD, 0, NULL, NULL) == 0 && (rank != 0 || words[1] == 11));
  CHECK(starpu_mpi_data_cpy_priority(far, source, WORLD, 1, count_call, &calls, 2) == 0);
  /* The copy has outdated what rank 0 had of it. */
  INSERT(&add, STARPU_RW, near, STARPU_R, far);
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0 && was_called(&calls, rank == last_rank));
  end_word(source, 11);
  end_word(near, 22);
  end_word(far, 11);
}
#endif

static void fetches_go_through_the_cache(void) {
  int64_t first = 9;
  starpu_data_handle_t x = owned_word(&first, 1, 0);
  int calls = 0;
  take_bytes_sent(0);
  starpu_mpi_get_data_on_node_detached(WORLD, x, last_rank, count_call, &calls);
  starpu_mpi_get_data_on_node_detached(WORLD, x, last_rank, count_call, &calls);
  starpu_mpi_get_data_on_node(WORLD, x, last_rank);
  CHECK(has_sent(1) && was_called(&calls, rank == last_rank && ranks > 1));
  INSERT(&increment, STARPU_RW, x);
  starpu_mpi_get_data_on_node(WORLD, x, last_rank);
  CHECK(rank != last_rank || value_of(x) == 10);
  starpu_mpi_get_data_on_all_nodes_detached(WORLD, x);
  CHECK(value_of(x) == 10 && has_sent(1));
  end_word(x, 10);
}

static void a_value_migrates_with_its_tasks(void) {
  int64_t first = 0;
  starpu_data_handle_t x = owned_word(&first, 1, 0);
  for (int step = 1; step <= 2 * ranks; ++step) {
    if (step == 2) starpu_mpi_get_data_on_all_nodes_detached(WORLD, x);
    starpu_mpi_data_migrate(WORLD, x, step % ranks);
    CHECK(starpu_mpi_data_get_rank(x) == step % ranks);
    INSERT(&increment, STARPU_RW, x);
    INSERT(&visit, STARPU_RW, x);
  }
  CHECK(take_visits() == 2);
  end_word(x, 2L * ranks);
}

static void a_root_scatters_and_gathers(void) {
  enum { count = 7 };
  int64_t words[count];
  starpu_data_handle_t handles[count];
  for (int index = 0; index != count; ++index) {
    words[index] = 10L * index;
    const int owner = index % ranks;
    handles[index] = rank == last_rank ? word_at(&words[index]) : rank == owner ? word_at(NULL) : NULL;
    if (handles[index] != NULL) starpu_mpi_data_register(handles[index], index, owner);
  }
  int as_root = 0, as_other = 0;
  CHECK(starpu_mpi_scatter_detached(handles, count, last_rank, WORLD, count_call, &as_root, count_call,
                                    &as_other) == 0);
  for (int index = rank; index < count; index += ranks)
    CHECK(starpu_task_insert(&increment, STARPU_RW, handles[index], 0) == 0);
  CHECK(starpu_mpi_gather_detached(handles, count, last_rank, WORLD, count_call, &as_root, count_call,
                                   &as_other) == 0);
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0);
  CHECK(was_called(&as_root, rank == last_rank && ranks > 1 ? 2 : 0));
  CHECK(was_called(&as_other, rank != last_rank ? 2 : 0));
  for (int index = 0; index != count; ++index) {
    if (handles[index] != NULL) starpu_data_unregister(handles[index]);
    CHECK(rank != last_rank || words[index] == 10L * index + 1);
  }
}

#if SINCE_1_4 /* Sidus checks copies. On StarPU, a rank that skips a write reads the old value. */
static void a_rank_that_skips_writes_reads_the_new_values(void) {
  int64_t first = 0, second = 0, expected = 0;
  starpu_data_handle_t x = owned_word(&first, 1, 0), y = owned_word(&second, 2, last_rank);
  for (int round = 1; round <= 30; ++round) {
    if (rank == 0 || round % 4 == 0) INSERT(&increment, STARPU_RW, x);
    for (int read = 0; read != round % 3; ++read) {
      INSERT(&mix_in, STARPU_RW, y, STARPU_R, x);
      expected = (int64_t)(3 * (uint64_t)expected + (uint64_t)round);
    }
  }
  end_word(x, 30);
  end_word(y, expected);
}

static void a_fetch_after_a_skipped_write_gets_the_new_value(void) {
  int64_t first = 0;
  starpu_data_handle_t x = owned_word(&first, 1, 0);
  for (int round = 1; round != 4; ++round) {
    if (rank == 0) INSERT(&increment, STARPU_RW, x);
    for (int again = 0; again != round; ++again) starpu_mpi_get_data_on_all_nodes_detached(WORLD, x);
    CHECK(value_of(x) == round);
    INSERT(&visit, STARPU_R, x, STARPU_EXECUTE_ON_NODE, last_rank);
  }
  CHECK(take_visits() == (rank == last_rank ? 3 : 0));
  end_word(x, 3);
}

/* More reads wait for their owner than one search looks at, and only the last few copies are stale. */
static void stale_copies_are_found_behind_many_that_wait(void) {
  enum { count = 100, first_stale = 90 };
  int64_t words[count] = {0};
  starpu_data_handle_t handles[count];
  if (ranks == 1) return;
  for (int index = 0; index != count; ++index) {
    handles[index] = owned_word(&words[index], index, 0);
    starpu_mpi_get_data_on_node(WORLD, handles[index], last_rank);
    if (rank == 0 && index >= first_stale) INSERT(&increment, STARPU_RW, handles[index]);
    if (rank != 0 || index >= first_stale)
      starpu_mpi_get_data_on_node_detached(WORLD, handles[index], last_rank, NULL, NULL);
  }
  for (int index = first_stale; rank == last_rank && index != count; ++index)
    CHECK(value_of(handles[index]) == 1);
  CHECK(starpu_mpi_barrier(WORLD) == 0);
  for (int index = 0; rank == 0 && index != first_stale; ++index)
    starpu_mpi_get_data_on_node_detached(WORLD, handles[index], last_rank, NULL, NULL);
  for (int index = 0; index != count; ++index) end_word(handles[index], index >= first_stale);
}

static void a_stale_copy_stays_until_its_readers_have_ended(void) {
  if (ranks == 1) return;
  int64_t first = 1, second = 0;
  starpu_data_handle_t x = owned_word(&first, 1, 0), y = owned_word(&second, 2, last_rank);
  if (rank == last_rank) CHECK(starpu_data_acquire(y, STARPU_RW) == 0);
  add_twice(y, x);
  if (rank == 0) INSERT(&increment, STARPU_RW, x);
  add_twice(y, x);
  if (rank == 0) CHECK(starpu_mpi_wait_for_all(WORLD) == 0);
  CHECK(starpu_mpi_barrier(WORLD) == 0);
  if (rank == last_rank) starpu_data_release(y);
  end_word(x, 2);
  end_word(y, 6);
}
#endif

/* As in Chameleon's LU factorisation. The copy has come with a task first in every other round. */
static void an_owner_pushes_a_value_and_skips_its_readers_tasks(void) {
  if (ranks == 1) return;
  int64_t first = 0, second = 0, expected = 0;
  starpu_data_handle_t x = owned_word(&first, 1, 0), y = owned_word(&second, 2, last_rank);
  for (int round = 1; round != 7; ++round) {
    INSERT(&increment, STARPU_RW, x);
    if (round % 2 == 0) INSERT(&add, STARPU_RW, y, STARPU_R, x);
    if (rank == 0) starpu_mpi_get_data_on_node_detached(WORLD, x, last_rank, NULL, NULL);
    for (int read = 0; rank == last_rank && read != round; ++read) INSERT(&add, STARPU_RW, y, STARPU_R, x);
    expected += (int64_t)round * (round + (round % 2 == 0));
  }
  end_word(x, 6);
  end_word(y, expected);
}

void test_copies(void) {
  an_owner_pushes_a_value_and_skips_its_readers_tasks();
  a_value_travels_once_until_it_is_written_or_flushed();
  fetches_go_through_the_cache();
  a_value_migrates_with_its_tasks();
  a_root_scatters_and_gathers();
#if SINCE_1_4
  without_the_cache_every_read_travels();
  a_program_marks_its_own_transfers();
  a_flush_frees_the_readers_copy();
  a_copy_crosses_ranks_or_stays_on_one();
  a_rank_that_skips_writes_reads_the_new_values();
  a_fetch_after_a_skipped_write_gets_the_new_value();
  stale_copies_are_found_behind_many_that_wait();
  a_stale_copy_stays_until_its_readers_have_ended();
#endif
}
