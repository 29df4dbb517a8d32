/* Broadcast trees. Rank 0 owns a tile, and each other rank inserts only the tasks that involve it.
 *
 * usage: mpirun -np N starpu_mpi_trees, where N is at least 5 */
#include "ranks.h"

enum { tile_words = 1 << 15, tile_tag = 100, first_sum_tag = 200 };

/* How many tiles have left this rank, seen through MPI's profiling interface. */
static int tiles_sent;

int MPI_Isend(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request* request) {
  if (count == tile_words * sizeof(int64_t)) count_call(&tiles_sent);
  return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

static int take_tiles_sent(void) {
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0 && starpu_mpi_barrier(WORLD) == 0);
  const int sent = __atomic_exchange_n(&tiles_sent, 0, __ATOMIC_SEQ_CST);
  /* A rank passes tiles on without its program, so none may send the next before all have counted. */
  CHECK(starpu_mpi_barrier(WORLD) == 0);
  return sent;
}

static void run_raise(void** buffers, void* argument) {
  (void)argument;
  for (int index = 0; index != tile_words; ++index) ++((int64_t*)STARPU_VECTOR_GET_PTR(buffers[0]))[index];
}

static void run_note(void** buffers, void* argument) {
  (void)argument;
  const int64_t* const words = (const int64_t*)STARPU_VECTOR_GET_PTR(buffers[1]);
  for (int index = 0; index != tile_words; ++index) CHECK(words[index] == words[0]);
  WORD(0) = 10 * WORD(0) + words[0];
}

/* The first adds 1 to each word of the tile. The second appends the tile's value to a word, as a digit. */
static struct starpu_codelet raise_tile = {.cpu_funcs = {run_raise}, .nbuffers = 1, .modes = {STARPU_RW}};
static struct starpu_codelet note_tile = {
    .cpu_funcs = {run_note}, .nbuffers = 2, .modes = {STARPU_RW, STARPU_R}};

static int64_t home[tile_words], digits;
static starpu_data_handle_t tile, sums[64];

static void register_data(void) {
  memset(home, 0, sizeof home);
  digits = 0;
  starpu_vector_data_register(&tile, rank == 0 ? STARPU_MAIN_RAM : -1, rank == 0 ? (uintptr_t)home : 0,
                              tile_words, sizeof *home);
  starpu_mpi_data_register(tile, tile_tag, 0);
  for (int each = 1; each != ranks; ++each) sums[each] = owned_word(&digits, first_sum_tag + each, each);
}

static void unregister_data(int64_t expected) {
  for (int each = 1; each != ranks; ++each) end_word(sums[each], expected);
  starpu_data_unregister(tile);
}

static void read_on(int reader) {
  if (rank == 0 || rank == reader) INSERT(&note_tile, STARPU_RW, sums[reader], STARPU_R, tile);
}

/* The sends wait until `release_tile`, so that all are known when the first leaves. */
static void hold_tile(void) { CHECK(rank != 0 || starpu_data_acquire(tile, STARPU_RW) == 0); }

static void release_tile(void) {
  if (rank == 0) starpu_data_release(tile);
}

static void raise_and_broadcast(int is_seen_by_readers) {
  if (rank == 0 || is_seen_by_readers) INSERT(&raise_tile, STARPU_RW, tile);
  for (int reader = 1; reader != ranks; ++reader) read_on(reader);
}

/* An owner sends directly until a reader has answered, and the answer comes before the reader's next message.
 */
static void meet_the_readers(void) {
  register_data();
  raise_and_broadcast(1);
  for (int each = 1; each != ranks; ++each) CHECK(starpu_mpi_get_data_on_node(WORLD, sums[each], 0) == 0);
  const int sent = take_tiles_sent();
  CHECK(sent == (rank == 0 ? ranks - 1 : 0));
  unregister_data(1);
}

static void the_readers_pass_values_on_and_keep_their_order(void) {
  int depth = 0;
  while (1 << depth < ranks) ++depth;
  register_data();
  hold_tile();
  for (int round = 0; round != 4; ++round) raise_and_broadcast(round != 2);
  release_tile();
  int sent = take_tiles_sent();
  CHECK(rank != 0 || sent == 4 * depth);
  MPI_Allreduce(MPI_IN_PLACE, &sent, 1, MPI_INT, MPI_SUM, WORLD);
  CHECK(sent == 4 * (ranks - 1));
  unregister_data(1234);
}

static void a_plain_task_between_two_reads_gives_them_different_values(void) {
  register_data();
  hold_tile();
  for (int reader = 1; reader != ranks; ++reader) {
    if (rank == 0) CHECK(starpu_task_insert(&raise_tile, STARPU_RW, tile, 0) == 0);
    read_on(reader);
  }
  release_tile();
  unregister_data(rank);
}

/* Each reader inserts its task only once the one after it has had the value, so no relay's program helps. */
static void a_reader_waits_for_no_other_readers_program(void) {
  register_data();
  hold_tile();
  if (rank != 0 && rank != last_rank) MPI_Recv(NULL, 0, MPI_BYTE, next_rank, 0, WORLD, MPI_STATUS_IGNORE);
  raise_and_broadcast(1);
  release_tile();
  unregister_data(1);
  if (rank > 1) MPI_Send(NULL, 0, MPI_BYTE, previous_rank, 0, WORLD);
}

static void readers_may_restart(void) {
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0);
  if (rank % 2 == 1) CHECK(starpu_mpi_shutdown() == 0 && starpu_mpi_init(NULL, NULL, 0) == 0);
  MPI_Barrier(WORLD);
  register_data();
  hold_tile();
  raise_and_broadcast(1);
  release_tile();
  unregister_data(1);
}

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  CHECK(setenv("STARPU_NCPU", "1", 1) == 0 && setenv("STARPU_NCUDA", "0", 1) == 0 &&
        setenv("STARPU_NOPENCL", "0", 1) == 0);
  CHECK(setenv("SIDUS_SAME_HOST_COPIES", "off", 1) == 0); /* Or the readers would need no relay. */
  CHECK(starpu_init(NULL) == 0 && starpu_mpi_init(NULL, NULL, 0) == 0);
  find_ranks();
  meet_the_readers();
  the_readers_pass_values_on_and_keep_their_order();
  a_plain_task_between_two_reads_gives_them_different_values();
  a_reader_waits_for_no_other_readers_program();
  readers_may_restart();
  CHECK(starpu_mpi_shutdown() == 0);
  starpu_shutdown();
  return MPI_Finalize();
}
