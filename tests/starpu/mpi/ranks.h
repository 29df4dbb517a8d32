/* What the tests of the MPI layer share. Every rank calls each test, and any number of ranks will do. */
#ifndef SIDUS_TESTS_STARPU_MPI_RANKS_H
#define SIDUS_TESTS_STARPU_MPI_RANKS_H

#include <starpu_mpi.h>

#include "../check.h"

#define SINCE_1_4 (STARPU_MINOR_VERSION >= 4)
#define WORLD MPI_COMM_WORLD
#define WORD(index) (*(int64_t*)STARPU_VARIABLE_GET_PTR(buffers[index]))
#define INSERT(...) CHECK(starpu_mpi_task_insert(WORLD, __VA_ARGS__, 0) == 0)

extern int rank, ranks, next_rank, previous_rank, last_rank;
/* Sets those, once MPI has started. */
void find_ranks(void);
/* Comes before the start. */
void use_one_cpu(void);

/* Buffer 0 becomes itself plus 1; itself plus buffer 1; 3 times itself plus buffer 1; the rank that ran it.
 */
extern struct starpu_codelet increment, add, mix_in, sign;
/* Takes any buffers, and only counts its runs on this rank. */
extern struct starpu_codelet visit;
/* Waits for this rank's work, and gives the runs of `visit` since the last call. */
int take_visits(void);
/* A callback that adds 1 to an int. */
void count_call(void* counter);
int calls_in(int* counter);
/* For after a wait that covers the calls. */
int was_called(int* counter, int times);

/* With NULL, the runtime allocates it. */
starpu_data_handle_t word_at(int64_t* home);
/* Only the owner gives it a home. */
starpu_data_handle_t owned_word(int64_t* home, starpu_mpi_tag_t tag, int owner);
/* Sets its reduction to a sum. */
void make_summable(starpu_data_handle_t word);
int64_t value_of(starpu_data_handle_t word);
/* Unregisters a word, which must have that value on its owner. */
void end_word(starpu_data_handle_t word, int64_t expected);
/* The payload bytes that this rank has sent to another since the last call, once its work has ended. */
size_t take_bytes_sent(int peer);

void test_messages(void);
void test_layouts(void);
void test_tasks(void);
void test_copies(void);
void test_reductions(void);
void test_communicators(void);
void test_random_programs(void);

#endif
