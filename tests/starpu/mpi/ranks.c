#include "ranks.h"

enum { most_ranks = 64 };

int rank, ranks, next_rank, previous_rank, last_rank;
static int visits;

void use_one_cpu(void) {
  CHECK(setenv("STARPU_NCPU", "1", 1) == 0 && setenv("STARPU_NCUDA", "0", 1) == 0 &&
        setenv("STARPU_NOPENCL", "0", 1) == 0);
}

void find_ranks(void) {
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  CHECK(ranks <= most_ranks);
  last_rank = ranks - 1;
  next_rank = (rank + 1) % ranks;
  previous_rank = (rank + last_rank) % ranks;
}

static void run_increment(void** buffers, void* argument) {
  (void)argument;
  ++WORD(0);
}

static void run_add(void** buffers, void* argument) {
  (void)argument;
  WORD(0) = (int64_t)((uint64_t)WORD(0) + (uint64_t)WORD(1));
}

static void run_mix_in(void** buffers, void* argument) {
  (void)argument;
  WORD(0) = (int64_t)(3 * (uint64_t)WORD(0) + (uint64_t)WORD(1));
}

static void run_sign(void** buffers, void* argument) {
  (void)argument;
  WORD(0) = rank;
}

static void run_visit(void** buffers, void* argument) {
  (void)buffers, (void)argument;
  count_call(&visits);
}

struct starpu_codelet increment = {.cpu_funcs = {run_increment}, .nbuffers = 1, .modes = {STARPU_RW}};
struct starpu_codelet add = {.cpu_funcs = {run_add}, .nbuffers = STARPU_VARIABLE_NBUFFERS};
struct starpu_codelet mix_in = {.cpu_funcs = {run_mix_in}, .nbuffers = 2, .modes = {STARPU_RW, STARPU_R}};
struct starpu_codelet sign = {.cpu_funcs = {run_sign}, .nbuffers = 1, .modes = {STARPU_W}};
struct starpu_codelet visit = {.cpu_funcs = {run_visit}, .nbuffers = STARPU_VARIABLE_NBUFFERS};

int take_visits(void) {
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0);
  return __atomic_exchange_n(&visits, 0, __ATOMIC_SEQ_CST);
}

void count_call(void* counter) { __atomic_add_fetch((int*)counter, 1, __ATOMIC_SEQ_CST); }

int calls_in(int* counter) { return __atomic_load_n(counter, __ATOMIC_SEQ_CST); }

int was_called(int* counter, int times) {
  /* The waits of StarPU 1.3 may return before a transfer's callback. */
  while (!SINCE_1_4 && calls_in(counter) < times) usleep(100);
  return calls_in(counter) == times;
}

starpu_data_handle_t word_at(int64_t* home) {
  starpu_data_handle_t word = NULL;
  starpu_variable_data_register(&word, home != NULL ? STARPU_MAIN_RAM : -1, (uintptr_t)home, sizeof *home);
  return word;
}

starpu_data_handle_t owned_word(int64_t* home, starpu_mpi_tag_t tag, int owner) {
  starpu_data_handle_t word = word_at(owner == rank || owner == STARPU_MPI_PER_NODE ? home : NULL);
  starpu_mpi_data_register(word, tag, owner);
  return word;
}

int64_t value_of(starpu_data_handle_t word) {
  CHECK(starpu_data_acquire(word, STARPU_R) == 0);
  const int64_t value = *(int64_t*)starpu_data_handle_to_pointer(word, STARPU_MAIN_RAM);
  starpu_data_release(word);
  return value;
}

void end_word(starpu_data_handle_t word, int64_t expected) {
  const int owner = starpu_mpi_data_get_rank(word);
  const int64_t value = owner == rank || owner == STARPU_MPI_PER_NODE ? value_of(word) : expected;
  if (value != expected)
    fprintf(stderr, "rank %d: %lld, not %lld\n", rank, (long long)value, (long long)expected);
  CHECK(value == expected);
  starpu_data_unregister(word);
}

size_t take_bytes_sent(int peer) {
  static size_t before[most_ranks];
  size_t now[most_ranks] = {0};
  CHECK(starpu_mpi_wait_for_all(WORLD) == 0);
  starpu_mpi_comm_amounts_retrieve(now);
  const size_t fresh = now[peer] - before[peer];
  for (int other = 0; other != ranks; ++other) before[other] = now[other];
  return fresh;
}
