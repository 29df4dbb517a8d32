/* A C program with each way of ordering two tasks, and with a message if it is built for MPI. The script
 * `c_trace` reads its trace. */

#ifdef WITH_MPI
#include <starpu_mpi.h>
#else
#include <starpu.h>
#endif

#include "starpu/check.h"

static void increment(void* buffers[], void* argument) {
  (void)argument;
  ++*(int*)STARPU_VARIABLE_GET_PTR(buffers[0]);
}

static void idle(void* buffers[], void* argument) { (void)buffers, (void)argument; }

static struct starpu_codelet produce = {
    .cpu_funcs = {increment}, .nbuffers = 1, .modes = {STARPU_RW}, .name = "produce"};
static struct starpu_codelet consume = {
    .cpu_funcs = {increment}, .nbuffers = 1, .modes = {STARPU_RW}, .name = "consume"};
static struct starpu_codelet nothing = {.cpu_funcs = {idle}};

static struct starpu_task* create(const char* name, starpu_tag_t tag) {
  struct starpu_task* task = starpu_task_create();
  task->cl = &nothing;
  task->name = name;
  task->use_tag = tag != 0;
  task->tag_id = tag;
  return task;
}

/* One successor of each kind waits for its predecessor, and one comes when that is over. */
static void declare_edges(void) {
  struct starpu_task* first = create("first", 1);
  first->destroy = first->detach = 0;
  struct starpu_task* early = create("early", 0);
  starpu_task_declare_deps(early, 1, first);
  starpu_tag_declare_deps(2, 1, (starpu_tag_t)1);
  CHECK(starpu_task_submit(early) == 0 && starpu_task_submit(create("early by tag", 2)) == 0);
  CHECK(starpu_task_submit(first) == 0 && starpu_task_wait(first) == 0);

  struct starpu_task* late = create("late", 0);
  starpu_task_declare_deps(late, 1, first);
  starpu_tag_declare_deps(3, 1, (starpu_tag_t)1);
  CHECK(starpu_task_submit(late) == 0 && starpu_task_submit(create("late by tag", 3)) == 0);
  CHECK(starpu_task_wait_for_all() == 0);
  starpu_task_destroy(first);
}

int main(void) {
  int rank = 0, last = 0, value = 0;
#ifdef WITH_MPI
  CHECK(starpu_mpi_init_conf(NULL, NULL, 1, MPI_COMM_WORLD, NULL) == 0);
  starpu_mpi_comm_rank(MPI_COMM_WORLD, &rank);
  last = 1;
#else
  CHECK(starpu_init(NULL) == 0);
#endif
  starpu_data_handle_t handle;
  starpu_variable_data_register(&handle, STARPU_MAIN_RAM, (uintptr_t)&value, sizeof value);
  if (rank == 0) {
    declare_edges();
    CHECK(starpu_task_insert(&produce, STARPU_RW, handle, 0) == 0);
  }
#ifdef WITH_MPI
  CHECK((rank == 0 ? starpu_mpi_isend_detached(handle, 1, 42, MPI_COMM_WORLD, NULL, NULL)
                   : starpu_mpi_irecv_detached(handle, 0, 42, MPI_COMM_WORLD, NULL, NULL)) == 0);
#endif
  if (rank == last) CHECK(starpu_task_insert(&consume, STARPU_RW, handle, 0) == 0);
  starpu_data_unregister(handle);
  CHECK(rank != last || value == 2);
#ifdef WITH_MPI
  starpu_mpi_shutdown();
#else
  starpu_shutdown();
#endif
  return 0;
}
