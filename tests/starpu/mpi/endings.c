/* Programs that go wrong, and must say how.
 *
 * usage: starpu_mpi_endings                    misuse on one rank, each in a process of its own
 *        mpirun -np 2 starpu_mpi_endings NAME  a mistake between two ranks */
#include "ranks.h"

static starpu_data_handle_t start_with_word(void) {
  static int64_t home;
  use_one_cpu();
  CHECK(starpu_mpi_init_conf(NULL, NULL, 1, WORLD, NULL) == 0);
  find_ranks();
  starpu_data_handle_t word = word_at(&home);
  starpu_data_set_name(word, "word");
  return word;
}

static void start_before_the_core(void) { starpu_mpi_init(NULL, NULL, 1); }

static void start_before_mpi(void) { starpu_mpi_init_conf(NULL, NULL, 0, WORLD, NULL); }

static void wait_before_the_start(void) { starpu_mpi_wait_for_all(WORLD); }

static void send_to_nobody(void) { starpu_mpi_send(start_with_word(), 1, 0, WORLD); }

static void send_to_anybody(void) { starpu_mpi_send(start_with_word(), MPI_ANY_SOURCE, 0, WORLD); }

static void insert_without_an_owner(void) { INSERT(&increment, STARPU_RW, start_with_word()); }

static void send_again(void* word) { starpu_mpi_send(word, 0, 1, WORLD); }

static void wait_in_a_callback(void) {
  starpu_data_handle_t word = start_with_word();
  starpu_mpi_isend_detached(word, 0, 0, WORLD, send_again, word);
  starpu_mpi_wait_for_all(WORLD);
}

static void mistake_the_tag(void) {
  starpu_data_handle_t word = start_with_word();
  if (rank == 0) starpu_mpi_send(word, 1, 5000000000, WORLD);
  if (rank == 1) starpu_mpi_irecv_detached(word, 0, 6, WORLD, NULL, NULL);
  if (rank == 1) starpu_task_insert(&increment, STARPU_RW, word, STARPU_NAME, "consumer", 0);
  starpu_mpi_wait_for_all(WORLD);
  MPI_Barrier(WORLD);
}

static void send_in_vain(void) {
  starpu_data_handle_t word = start_with_word();
  if (rank == 0) starpu_mpi_issend_detached(word, 1, 7, WORLD, NULL, NULL);
  starpu_mpi_wait_for_all(WORLD);
  MPI_Barrier(WORLD);
}

static void miss_the_barrier(void) {
  start_with_word();
  if (rank == 0) starpu_mpi_barrier(WORLD);
  pause();
}

static void mistake_the_size(void) {
  starpu_data_handle_t word = start_with_word(), pair = NULL;
  starpu_vector_data_register(&pair, -1, 0, 2, sizeof(int64_t));
  if (rank == 0) starpu_task_insert(&visit, STARPU_W, pair, 0);
  if (rank == 0) starpu_mpi_send(pair, 1, 5, WORLD);
  if (rank == 1) starpu_mpi_irecv_detached(word, 0, 5, WORLD, NULL, NULL);
}

static void leave_out_the_receive(void) {
  starpu_data_handle_t word = start_with_word();
  if (rank == 0) starpu_mpi_send(word, 1, 5, WORLD);
  /* The shutdown names only the messages that have come. */
  rank == 0 ? starpu_mpi_send(word, 1, 6, WORLD) : starpu_mpi_recv(word, 0, 6, WORLD, MPI_STATUS_IGNORE);
}

static void leave_early(void) {
  starpu_data_handle_t word = start_with_word();
  if (rank == 0) exit(7);
  starpu_mpi_recv(word, 0, 5, WORLD, MPI_STATUS_IGNORE);
}

static void ask_for_checkpoints(void) {
  starpu_data_handle_t word = start_with_word();
  starpu_mpi_checkpoint_template_t contents;
  CHECK(starpu_mpi_checkpoint_init() == 0 && starpu_mpi_get_thread_cpuid() == -1);
  CHECK(starpu_mpi_checkpoint_template_register(&contents, 1, 0, STARPU_R, word, 1 - rank, 0) == 0);
  CHECK(starpu_mpi_checkpoint_template_submit(contents, 0) == 0 && starpu_mpi_checkpoint_shutdown() == 0);
}

static void leave_out_the_tag(void) {
  starpu_data_handle_t word = start_with_word();
  starpu_mpi_data_set_rank(word, 0);
  INSERT(&increment, STARPU_RW, word, STARPU_EXECUTE_ON_NODE, 1, STARPU_NAME, "step");
}

static void insert_different_tasks(void) {
  static int64_t homes[3];
  CHECK(setenv("SIDUS_CHECK", "1", 1) == 0);
  start_with_word();
  starpu_data_handle_t a = owned_word(&homes[0], 1, 0), b = owned_word(&homes[1], 2, 0);
  starpu_data_handle_t sum = owned_word(&homes[2], 3, 1);
  INSERT(&add, STARPU_RW, sum, STARPU_R, rank == 0 ? a : b, STARPU_NAME, "sum");
  INSERT(&add, STARPU_RW, sum, STARPU_R, rank == 0 ? b : a, STARPU_NAME, "sum");
}

/* The owner pushes two values, in another order than the reader's tasks have, and sees neither task. */
static void push_under_the_check(void) {
  static int64_t homes[3];
  CHECK(setenv("SIDUS_CHECK", "1", 1) == 0);
  start_with_word();
  starpu_data_handle_t terms[] = {owned_word(&homes[0], 1, 0), owned_word(&homes[1], 2, 0)};
  starpu_data_handle_t sum = owned_word(&homes[2], 3, 1);
  for (int index = 0; index != 2; ++index) {
    if (rank == 0) starpu_mpi_get_data_on_node_detached(WORLD, terms[1 - index], 1, NULL, NULL);
    if (rank == 1) INSERT(&add, STARPU_RW, sum, STARPU_R, terms[index]);
  }
  FILE* const warnings = tmpfile();
  const int original = dup(STDERR_FILENO);
  CHECK(warnings != NULL && dup2(fileno(warnings), STDERR_FILENO) >= 0 && starpu_mpi_shutdown() == 0);
  CHECK(dup2(original, STDERR_FILENO) >= 0 && lseek(fileno(warnings), 0, SEEK_END) == 0);
  puts("no difference");
  exit(0);
}

static void start_under_an_unknown_launcher(int* argc, char*** argv) {
  int level = 0;
  MPI_Init_thread(argc, argv, MPI_THREAD_MULTIPLE, &level);
  CHECK(unsetenv("OMPI_COMM_WORLD_LOCAL_RANK") == 0 && unsetenv("MPI_LOCALRANKID") == 0 &&
        unsetenv("SLURM_LOCALID") == 0);
  CHECK(setenv("STARPU_NCUDA", "0", 1) == 0 && setenv("STARPU_NOPENCL", "0", 1) == 0);
  find_ranks();
  /* Rank 1 starts only once rank 0 has its share. */
  if (rank == 1) MPI_Barrier(WORLD);
  CHECK(starpu_init(NULL) == 0);
  const starpu_ssize_t whole = starpu_memory_get_total(STARPU_MAIN_RAM);
  CHECK(starpu_mpi_init(NULL, NULL, 0) == 0);
  CHECK(whole > 0 && labs(starpu_memory_get_total(STARPU_MAIN_RAM) - whole / 2) <= 3);
  if (rank == 0) MPI_Barrier(WORLD);
  CHECK(starpu_mpi_shutdown() == 0);
  starpu_shutdown();
  puts("the ranks share the host");
  exit(MPI_Finalize());
}

static void get_killed(void) {
  starpu_data_handle_t word = start_with_word();
  if (rank == 1) raise(SIGKILL);
  starpu_mpi_recv(word, 1, 5, WORLD, MPI_STATUS_IGNORE);
}

static void read_on_rank_1(starpu_data_handle_t word, int times) {
  starpu_mpi_data_register(word, 1, 0);
  while (times-- != 0) INSERT(&visit, STARPU_R, word, STARPU_EXECUTE_ON_NODE, 1);
}

static void read_an_outdated_copy(void) {
  starpu_data_handle_t word = start_with_word();
  read_on_rank_1(word, 1);
  INSERT(&increment, STARPU_RW, word);
  value_of(word);
}

static void read_behind_the_owners_back(void) {
  starpu_data_handle_t word = start_with_word();
  read_on_rank_1(word, 1 + rank);
  starpu_mpi_wait_for_all(WORLD);
  MPI_Barrier(WORLD);
}

/* The owner skips the second read, and then writes the value. */
static void prune_a_read(int checks) {
  static int64_t homes[] = {5, 0};
  CHECK(!checks || setenv("SIDUS_CHECK", "1", 1) == 0);
  start_with_word();
  starpu_data_handle_t term = owned_word(&homes[0], 1, 0), sum = owned_word(&homes[1], 2, 1);
  for (int read = 0; read <= rank; ++read) INSERT(&add, STARPU_RW, sum, STARPU_R, term);
  INSERT(&increment, STARPU_RW, term);
  CHECK(starpu_mpi_shutdown() == 0);
  if (rank == 1) printf("the sum is %d\n", (int)homes[1]);
  exit(0);
}

/* The reader has a budget, and leaves out the second read, for which the owner keeps the value. */
static void leave_a_hold_unanswered(void) {
  CHECK(setenv("STARPU_LIMIT_CPU_MEM", "2", 1) == 0);
  starpu_data_handle_t word = start_with_word();
  read_on_rank_1(word, 2 - rank);
  CHECK(starpu_mpi_shutdown() == 0);
  if (rank == 0) puts("the owner has ended");
  exit(0);
}

/* Rank 1 frees the communicator before rank 0 shuts down and sends its last notice. Open MPI would give that
 * to the next communicator, in place of one of the program's messages. */
static void free_the_communicator_early(int* argc, char*** argv) {
  int level = 0;
  MPI_Init_thread(argc, argv, MPI_THREAD_SERIALIZED, &level);
  find_ranks();
  use_one_cpu();
  for (int round = 0; round != 3; ++round) {
    MPI_Comm own = MPI_COMM_NULL;
    int64_t home = 0;
    MPI_Comm_dup(WORLD, &own);
    CHECK(starpu_mpi_init_conf(NULL, NULL, 0, own, NULL) == 0);
    starpu_data_handle_t word = word_at(&home);
    starpu_mpi_data_register_comm(word, 1, 0, own);
    CHECK(starpu_mpi_task_insert(own, &visit, STARPU_R, word, STARPU_EXECUTE_ON_NODE, 1, 0) == 0);
    starpu_data_unregister(word);
    CHECK(starpu_mpi_wait_for_all(own) == 0);
    if (rank == 0) MPI_Barrier(WORLD);
    CHECK(starpu_mpi_shutdown() == 0);
    MPI_Comm_free(&own);
    if (rank == 1) MPI_Barrier(WORLD);
    MPI_Barrier(WORLD); /* The notice has arrived. */
    MPI_Comm_dup(WORLD, &own);
    for (int sent = 0, got = 0; sent != 100; ++sent) {
      if (rank == 0) MPI_Send(&sent, 1, MPI_INT, 1, 0, own);
      if (rank == 1) MPI_Recv(&got, 1, MPI_INT, 0, MPI_ANY_TAG, own, MPI_STATUS_IGNORE);
      CHECK(rank == 0 || got == sent);
    }
    MPI_Comm_free(&own);
  }
  puts("no message was lost");
  exit(MPI_Finalize());
}

int main(int argc, char** argv) {
  if (argc == 1) {
    CHECK(setenv("OMPI_MCA_ess_singleton_isolated", "1", 1) == 0); /* An abort leaves no daemon behind. */
    CHECK_REFUSES(start_before_the_core, "starpu_mpi_init: call starpu_init first");
    CHECK_REFUSES(start_before_mpi, "MPI is not initialised");
    CHECK_REFUSES(wait_before_the_start, "starpu_mpi_wait_for_all: call starpu_mpi_init first");
    CHECK_REFUSES(send_to_nobody, "starpu_mpi_send: rank 1 was named");
    CHECK_REFUSES(send_to_anybody, "was named, but the communicator's ranks are 0 to 0");
    CHECK_REFUSES(insert_without_an_owner, "\"word\" has no owner");
    CHECK_REFUSES(wait_in_a_callback, "the callback of a transfer may not wait");
    return 0;
  }
  if (strcmp(argv[1], "wrong-tag") == 0) mistake_the_tag();
  if (strcmp(argv[1], "unanswered-send") == 0) send_in_vain();
  if (strcmp(argv[1], "missed-barrier") == 0) miss_the_barrier();
  if (strcmp(argv[1], "wrong-size") == 0) mistake_the_size();
  if (strcmp(argv[1], "never-received") == 0) leave_out_the_receive();
  if (strcmp(argv[1], "different-tasks") == 0) insert_different_tasks();
  if (strcmp(argv[1], "checked-push") == 0) push_under_the_check();
  if (strcmp(argv[1], "unknown-launcher") == 0) start_under_an_unknown_launcher(&argc, &argv);
  if (strcmp(argv[1], "early-exit") == 0) leave_early();
  if (strcmp(argv[1], "checkpoints") == 0) ask_for_checkpoints();
  if (strcmp(argv[1], "killed") == 0) get_killed();
  if (strcmp(argv[1], "no-tag") == 0) leave_out_the_tag();
  if (strcmp(argv[1], "outdated-copy") == 0) read_an_outdated_copy();
  if (strcmp(argv[1], "counted") == 0) read_on_rank_1(start_with_word(), 4);
  if (strcmp(argv[1], "unseen-read") == 0) read_behind_the_owners_back();
  if (strcmp(argv[1], "pruned-read") == 0) prune_a_read(0);
  if (strcmp(argv[1], "checked-pruned-read") == 0) prune_a_read(1);
  if (strcmp(argv[1], "unanswered-hold") == 0) leave_a_hold_unanswered();
  if (strcmp(argv[1], "freed-communicator") == 0) free_the_communicator_early(&argc, &argv);
  return starpu_mpi_shutdown();
}
