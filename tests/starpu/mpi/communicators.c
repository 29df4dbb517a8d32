/* Communicators beside the initial one. */
#include "ranks.h"

static void enrol(MPI_Comm comm) {
#if SINCE_1_4
  CHECK(starpu_mpi_comm_register(comm) == 0);
#else
  (void)comm;
#endif
}

static void ranks_are_those_of_mpi(void) {
  int found_rank = -1, found_size = -1;
  CHECK(starpu_mpi_comm_rank(WORLD, &found_rank) == 0 && starpu_mpi_comm_size(WORLD, &found_size) == 0);
  CHECK(found_rank == rank && found_size == ranks);
  CHECK(starpu_mpi_world_rank() == rank && starpu_mpi_world_size() == ranks);
}

static void one_tag_on_three_communicators_is_three_channels(MPI_Comm* comms) {
  int64_t sent[3];
  starpu_data_handle_t out[3], in = word_at(NULL);
  for (int index = 0; index != 3; ++index) {
    sent[index] = 10L * rank + index;
    out[index] = word_at(&sent[index]);
    CHECK(starpu_mpi_isend_detached(out[index], next_rank, 1, comms[index], NULL, NULL) == 0);
  }
  for (int index = 2; index >= 0; --index) {
    CHECK(starpu_mpi_recv(in, previous_rank, 1, comms[index], MPI_STATUS_IGNORE) == 0);
    CHECK(value_of(in) == 10L * previous_rank + index);
  }
  for (int index = 0; index != 3; ++index) starpu_data_unregister(out[index]);
  starpu_data_unregister(in);
}

/* Its ranks are the world's of one parity, in reverse. */
static void tasks_run_on_a_part_of_the_world(MPI_Comm half) {
  int me = -1, size = -1;
  CHECK(starpu_mpi_comm_rank(half, &me) == 0 && starpu_mpi_comm_size(half, &size) == 0);
  CHECK(me == (last_rank - rank) / 2 && size == (ranks + 1 - rank % 2) / 2);
  int64_t word = -1;
  starpu_data_handle_t handle = word_at(me == 0 ? &word : NULL);
  starpu_mpi_data_register_comm(handle, 1, 0, half);
  CHECK(starpu_mpi_task_insert(half, &sign, STARPU_W, handle, STARPU_EXECUTE_ON_NODE, size - 1, 0) == 0);
  starpu_data_unregister(handle);
  CHECK(starpu_mpi_barrier(half) == 0 && (me != 0 || word == rank % 2));
}

#if SINCE_1_4
/* Ranks 1 and 2 are both number 1 beside the owner, and rank 2 has another number in the world. */
static void a_value_is_read_through_overlapping_communicators(void) {
  if (ranks < 3) return;
  MPI_Comm pairs[2];
  for (int other = 1; other != 3; ++other)
    MPI_Comm_split(WORLD, rank == 0 || rank == other ? 0 : MPI_UNDEFINED, rank, &pairs[other - 1]);
  int64_t word = 5;
  starpu_data_handle_t handle = owned_word(&word, 1, 0);
  for (int round = 0; round != 2; ++round) {
    for (int index = 0; index != 2; ++index) {
      if (pairs[index] == MPI_COMM_NULL) continue;
      CHECK(starpu_mpi_task_insert(pairs[index], &visit, STARPU_R, handle, STARPU_EXECUTE_ON_NODE, 1, 0) ==
            0);
    }
    INSERT(&visit, STARPU_R, handle, STARPU_EXECUTE_ON_NODE, 2);
    CHECK(rank > 2 || value_of(handle) == 5 + round);
    INSERT(&increment, STARPU_RW, handle);
  }
  CHECK(take_visits() == (rank <= 2 ? 2 * rank : 0));
  end_word(handle, 7);
  for (int index = 0; index != 2; ++index) {
    if (pairs[index] != MPI_COMM_NULL) MPI_Comm_free(&pairs[index]);
  }
}

/* Rank 0 posts its receives, from any source too, before the last rank has used either communicator. */
static void receives_keep_their_order_before_a_peer_has_registered(void) {
  enum { count = 8 };
  MPI_Comm twins[2];
  int64_t sent[count];
  starpu_data_handle_t out[count], in[count];
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0);
  for (int index = 0; index != 2; ++index) MPI_Comm_dup(WORLD, &twins[index]);
  for (int index = 0; rank == 0 && index != count; ++index) {
    const int source = index % 3 == 1 ? MPI_ANY_SOURCE : last_rank;
    CHECK(starpu_mpi_irecv_detached(in[index] = word_at(NULL), source, 1, twins[index % 2], NULL, NULL) == 0);
  }
  CHECK(starpu_mpi_barrier(WORLD) == 0);
  for (int step = 0; rank == last_rank && step != count; ++step) {
    const int index = step ^ 1;
    sent[index] = index;
    out[index] = word_at(&sent[index]);
    CHECK(starpu_mpi_isend_detached(out[index], 0, 1, twins[index % 2], NULL, NULL) == 0);
  }
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0);
  for (int index = 0; index != count; ++index) {
    CHECK(rank != 0 || value_of(in[index]) == index);
    if (rank == 0) starpu_data_unregister(in[index]);
    if (rank == last_rank) starpu_data_unregister(out[index]);
  }
  for (int index = 0; index != 2; ++index) MPI_Comm_free(&twins[index]);
}

static void a_receive_outlives_its_communicator(int source) {
  if (ranks == 1) return;
  MPI_Comm twin = MPI_COMM_NULL;
  int64_t word = rank == last_rank ? 7 : 0;
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0);
  MPI_Comm_dup(WORLD, &twin);
  starpu_data_handle_t handle = word_at(&word);
  if (rank == 0) CHECK(starpu_mpi_irecv_detached(handle, source, 1, twin, NULL, NULL) == 0);
  if (rank == 0) MPI_Comm_free(&twin);
  CHECK(starpu_mpi_barrier(WORLD) == 0);
  if (rank == last_rank) CHECK(starpu_mpi_send(handle, 0, 1, twin) == 0);
  starpu_data_unregister(handle);
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0 && (rank != 0 || word == 7));
  if (rank != 0) MPI_Comm_free(&twin);
}

static void messages_cross_an_inter_communicator(MPI_Comm half) {
  if (ranks == 1) return;
  MPI_Comm between = MPI_COMM_NULL;
  /* Each half is in reverse, so its highest rank leads it. */
  const int other_leader = last_rank % 2 != rank % 2 ? last_rank : last_rank - 1;
  int me = -1;
  MPI_Intercomm_create(half, 0, WORLD, other_leader, 9, &between);
  enrol(between);
  CHECK(starpu_mpi_comm_rank(between, &me) == 0);
  if (me == 0) {
    int64_t mine = rank;
    starpu_data_handle_t out = word_at(&mine), in = word_at(NULL);
    MPI_Status status;
    CHECK(starpu_mpi_isend_detached(out, 0, 1, between, NULL, NULL) == 0);
    CHECK(starpu_mpi_recv(in, MPI_ANY_SOURCE, 1, between, &status) == 0);
    CHECK(value_of(in) == other_leader && status.MPI_SOURCE == 0);
    starpu_data_unregister(out);
    starpu_data_unregister(in);
  }
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0);
  MPI_Comm_free(&between);
}
#endif

void test_communicators(void) {
  ranks_are_those_of_mpi();
#if SINCE_1_4
  a_value_is_read_through_overlapping_communicators();
  /* At this level a program may not call MPI while it has a receive open. */
  int level = 0;
  MPI_Query_thread(&level);
  if (level != MPI_THREAD_SERIALIZED) {
    a_receive_outlives_its_communicator(last_rank);
    a_receive_outlives_its_communicator(MPI_ANY_SOURCE);
  }
#endif
  /* The second round's communicators may have the handles of the first's. */
  for (int round = 0; round != (SINCE_1_4 ? 2 : 1); ++round) {
    MPI_Comm comms[4] = {WORLD};
    CHECK(starpu_mpi_wait_for_all(WORLD) == 0 && starpu_mpi_barrier(WORLD) == 0);
    MPI_Comm_split(WORLD, rank % 2, -rank, &comms[3]);
    MPI_Comm_dup(WORLD, &comms[1]);
    MPI_Comm_dup(WORLD, &comms[2]);
    /* Neighbours register the two that have the same ranks in opposite orders. */
    for (int index = 1; index != 4; ++index) enrol(comms[rank % 2 == 0 ? index : 4 - index]);
    one_tag_on_three_communicators_is_three_channels(comms);
    tasks_run_on_a_part_of_the_world(comms[3]);
#if SINCE_1_4
    receives_keep_their_order_before_a_peer_has_registered();
    messages_cross_an_inter_communicator(comms[3]);
#endif
    /* StarPU 1.3 listens on a communicator until it shuts down. */
    for (int index = 1; SINCE_1_4 && index != 4; ++index) MPI_Comm_free(&comms[index]);
  }
}
