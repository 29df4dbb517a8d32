/* Acquiring, invalidating, copying and ending handles, and asking where their copies are. */
#include "counters.h"

static void an_acquire_holds_later_tasks_off(void) {
  unsigned x = 1;
  starpu_data_handle_t handle = counter(&x);
  run(&add_1, handle);
  CHECK(starpu_data_acquire(handle, STARPU_RW) == 0 && x == 2);
  run(&triple, handle);
  CHECK(starpu_data_acquire_try(handle, STARPU_R) == -EAGAIN);
  x = 10;
  starpu_data_release(handle);
  CHECK(starpu_task_wait_for_all() == 0 && starpu_data_acquire_try(handle, STARPU_R) == 0 && x == 30);
  CHECK(starpu_data_acquire(handle, STARPU_R) == 0 && starpu_task_wait_for_all() == 0);
  starpu_data_release(handle);
  starpu_data_release(handle);
  starpu_data_unregister(handle);
}

enum { CONTESTS = 3000 };
static pthread_barrier_t contest;
static int winners[CONTESTS];

/* A try that blocked would never reach the barrier at which the winner waits to release. */
static void* contend(void* handle) {
  for (int round = 0; round != CONTESTS; ++round) {
    pthread_barrier_wait(&contest);
    const int status = starpu_data_acquire_on_node_try(handle, tested_node, STARPU_RW);
    CHECK(status == 0 || status == -EAGAIN);
    if (status == 0) COUNT(winners[round]);
    pthread_barrier_wait(&contest);
    if (status == 0) starpu_data_release_on_node(handle, tested_node);
    CHECK(starpu_data_acquire_on_node(handle, tested_node, STARPU_RW) == 0);
    starpu_data_release_on_node(handle, tested_node);
  }
  return NULL;
}

static void at_most_one_of_two_tries_wins(void) {
  unsigned x = 5;
  starpu_data_handle_t handle = counter(&x);
  pthread_t rival;
  CHECK(pthread_barrier_init(&contest, NULL, 2) == 0 && pthread_create(&rival, NULL, contend, handle) == 0);
  contend(handle);
  CHECK(pthread_join(rival, NULL) == 0 && pthread_barrier_destroy(&contest) == 0);
  starpu_data_unregister(handle);
  int wins = 0;
  for (int round = 0; round != CONTESTS; ++round) {
    CHECK(winners[round] <= 1);
    wins += winners[round];
  }
  CHECK(wins != 0 && x == 5);
}

static void a_try_that_a_child_holds_off_keeps_the_value(void) {
  unsigned pair[] = {1, 2};
  starpu_data_handle_t whole, halves[2];
  struct starpu_data_filter filter = {.filter_func = starpu_vector_filter_block, .nchildren = 2};
  starpu_vector_data_register(&whole, STARPU_MAIN_RAM, (uintptr_t)pair, 2, sizeof *pair);
  starpu_data_partition_plan(whole, &filter, halves);
  run(&triple, whole);
  CHECK(starpu_data_acquire(halves[0], STARPU_R) == 0);
  CHECK(starpu_data_acquire_on_node_try(whole, tested_node, STARPU_W) == -EAGAIN);
  CHECK(starpu_task_wait_for_all() == 0 && value_of(halves[1]) == 2);
  starpu_data_release(halves[0]);
  CHECK(starpu_data_acquire(halves[0], STARPU_RW) == 0);
  CHECK(starpu_data_acquire_try(whole, STARPU_R) == -EAGAIN);
  CHECK(starpu_task_wait_for_all() == 0 && value_of(halves[1]) == 2);
  starpu_data_release(halves[0]);
  run(&add_1, halves[1]);
  starpu_data_partition_clean(whole, 2, halves);
  starpu_data_unregister(whole);
  CHECK(pair[0] == 3 && pair[1] == 3);
}

static void double_and_release(void* handle) {
  *(unsigned*)starpu_data_handle_to_pointer(handle, STARPU_MAIN_RAM) *= 2;
  starpu_data_release(handle);
}

static void callbacks_take_their_turns(void) {
  starpu_data_handle_t handle = counter(NULL);
  unsigned expected = 7;
  CHECK(starpu_data_acquire(handle, STARPU_W) == 0);
  run(&set_to_7, handle);
  for (int i = 0; i < (HAS_1_4 ? 20000 : 40); i++, expected *= 2) {
    if (i % 1000 < 20 || i % 1000 > 990) run(&add_1, handle), expected++;
    CHECK(starpu_data_acquire_cb(handle, STARPU_RW, double_and_release, handle) == 0);
  }
  starpu_data_release(handle);
  CHECK(value_of(handle) == expected);
  starpu_data_unregister(handle);
}

static void a_handle_without_a_home_is_allocated_late(void) {
  starpu_data_handle_t handle = counter(NULL);
  CHECK(starpu_data_get_home_node(handle) == -1 &&
        !starpu_data_test_if_allocated_on_node(handle, tested_node));
  run(&set_to_7, handle);
  CHECK(starpu_task_wait_for_all() == 0 && starpu_data_test_if_allocated_on_node(handle, tested_node));
  starpu_data_invalidate(handle);
  CHECK(!starpu_data_is_on_node(handle, tested_node));
  run(&set_to_0, handle);
  starpu_data_invalidate_submit(handle);
  run(&set_to_7, handle);
  run(&add_1, handle);
  CHECK(value_of(handle) == 8);
  run(&add_1, handle);
  starpu_data_unregister_submit(handle);
  CHECK(starpu_task_wait_for_all() == 0);
}

static void only_coherent_ends_bring_the_value_home(void) {
  unsigned x = 1;
  starpu_data_handle_t handle = counter(&x);
  run(&triple, handle);
  CHECK(starpu_task_wait_for_all() == 0);
  starpu_data_unregister_no_coherency(handle);
  CHECK(x == (tested_node == STARPU_MAIN_RAM ? 3 : 1));
}

static void add_1_and_go_on(void* buffers[], void* handle) {
  if (++NUMBER(buffers[0]) == 50) return;
  struct starpu_task* next = task_on(starpu_task_get_current()->cl, handle, NULL);
  next->where = STARPU_CPU;
  next->cl_arg = handle;
  CHECK(starpu_task_submit(next) == 0);
}

static void an_end_waits_for_what_kernels_submit(void) {
  static struct starpu_codelet going_on = {
      .cpu_funcs = {add_1_and_go_on}, .nbuffers = 1, .modes = {STARPU_RW}};
  unsigned x = 0;
  starpu_data_handle_t handle = counter(&x);
  CHECK(starpu_task_insert(&going_on, STARPU_RW, handle, STARPU_CL_ARGS_NFREE, handle, sizeof(void*), 0) ==
        0);
  starpu_data_unregister(handle);
  CHECK(x == 50);
}

static void a_copy_is_a_task(void) {
  unsigned x = 2;
  int calls = 0;
  starpu_data_handle_t from = counter(&x), to;
  starpu_data_register_same(&to, from);
  run(&triple, from);
  CHECK(starpu_data_cpy(to, from, 1, count_call, &calls) == 0);
  run(&set_to_0, from);
  run(&add_1, to);
  CHECK(starpu_data_cpy(from, to, 0, NULL, NULL) == 0 && starpu_task_wait_for_all() == 0 && calls == 1);
  starpu_data_unregister(to);
  starpu_data_unregister(from);
  CHECK(x == 7);
}

#if HAS_1_4
static void a_duplicate_keeps_the_value_of_its_turn(void) {
  unsigned x = 2;
  starpu_data_handle_t original = counter(&x), duplicate;
  run(&triple, original);
  CHECK(starpu_data_dup_ro(&duplicate, original, 1) == 0);
  run(&set_to_0, original);
  CHECK(value_of(duplicate) == 6);

  int allocated = 0, valid = 0, loading = 1;
  starpu_data_query_status2(duplicate, STARPU_MAIN_RAM, &allocated, &valid, &loading, NULL);
  CHECK(allocated && valid && !loading);
  char text[100] = "";
  FILE* output = fmemopen(text, sizeof text, "w");
  starpu_data_print(duplicate, STARPU_MAIN_RAM, output);
  CHECK(fclose(output) == 0 && strstr(text, "VARIABLE") != NULL);
  starpu_data_unregister(duplicate);
  starpu_data_unregister(original);
}
#endif

static void hints_move_copies_and_keep_the_value(void) {
  unsigned x = 1;
  int allocated, valid, requested;
  starpu_data_handle_t handle = counter(&x);
  CHECK(starpu_data_fetch_on_node(handle, tested_node, 0) == 0);
  starpu_data_query_status(handle, tested_node, &allocated, &valid, &requested);
  CHECK(allocated && valid && !requested);
  run(&triple, handle);
  CHECK(starpu_task_wait_for_all() == 0 &&
        starpu_data_is_on_node(handle, STARPU_MAIN_RAM) == (tested_node == STARPU_MAIN_RAM));
#if HAS_1_4
  CHECK(starpu_data_can_evict(handle, STARPU_MAIN_RAM, STARPU_FETCH) == 0);
  CHECK(starpu_data_evict_from_node(handle, tested_node) == (tested_node == STARPU_MAIN_RAM ? -1 : 0) &&
        x == 3);
  CHECK(starpu_data_test_if_allocated_on_node(handle, tested_node) == (tested_node == STARPU_MAIN_RAM));
#endif
  starpu_data_set_wt_mask(handle, 1U << STARPU_MAIN_RAM);
  run(&add_1, handle);
  CHECK(starpu_task_wait_for_all() == 0 && (!HAS_1_4 || x == 4));
  starpu_data_wont_use(handle);
  CHECK(starpu_data_idle_prefetch_on_node(handle, tested_node, 1) == 0 && value_of(handle) == 4);
  starpu_data_set_user_data(handle, &x);
  starpu_data_set_name(handle, "x");
  CHECK(starpu_data_get_user_data(handle) == &x && starpu_data_get_size(handle) == sizeof x);
  starpu_data_unregister(handle);
}

static void write_to_node(uintptr_t buffer, unsigned value) {
  CHECK(starpu_interface_copy((uintptr_t)&value, 0, STARPU_MAIN_RAM, buffer, 0, tested_node, sizeof value,
                              NULL) == 0);
}

static unsigned read_from_node(uintptr_t buffer) {
  unsigned value = 0;
  CHECK(starpu_interface_copy(buffer, 0, tested_node, (uintptr_t)&value, 0, STARPU_MAIN_RAM, sizeof value,
                              NULL) == 0);
  return value;
}

static void an_acquire_gives_a_node_s_buffer(void) {
  unsigned x = 5;
  starpu_data_handle_t handle = counter(&x);
  CHECK(starpu_data_acquire_on_node(handle, tested_node, STARPU_RW) == 0);
  const uintptr_t buffer =
      STARPU_VARIABLE_GET_DEV_HANDLE(starpu_data_get_interface_on_node(handle, tested_node));
  write_to_node(buffer, read_from_node(buffer) + 10);
  starpu_data_release_on_node(handle, tested_node);
  CHECK(starpu_data_acquire_on_node(handle, STARPU_ACQUIRE_NO_NODE, STARPU_RW) == 0);
  run(&add_1, handle);
  starpu_data_release_on_node(handle, STARPU_ACQUIRE_NO_NODE);
  starpu_data_unregister(handle);
  CHECK(x == 16);
}

static void any_node_may_be_the_home(void) {
  const uintptr_t buffer = starpu_malloc_on_node(tested_node, sizeof(unsigned));
  starpu_data_handle_t handle;
  write_to_node(buffer, 4);
  starpu_variable_data_register(&handle, tested_node, buffer, sizeof(unsigned));
  run(&triple, handle);
  CHECK(starpu_data_acquire_on_node(handle, tested_node, STARPU_RW) == 0 && read_from_node(buffer) == 12);
  write_to_node(buffer, 20);
  starpu_data_release_on_node(handle, tested_node);
  CHECK(starpu_task_insert(&add_1, STARPU_RW, handle, STARPU_EXECUTE_WHERE, STARPU_CPU, 0) == 0);
  starpu_data_unregister(handle);
  CHECK(read_from_node(buffer) == 21);
  starpu_free_on_node(tested_node, buffer, sizeof(unsigned));
}

static void double_on_the_host(void* buffers[], void* argument) {
  (void)argument;
  CHECK(starpu_task_get_current_data_node(0) == tested_node &&
        starpu_task_get_current_data_node(1) == STARPU_MAIN_RAM);
  NUMBER(buffers[1]) *= 2;
}

static void expect_3(void* number) { CHECK(*(unsigned*)number == 3); }

static void a_task_without_a_kernel_may_bring_a_value_home(void) {
  struct starpu_codelet codelet = {.where = STARPU_NOWHERE,
                                   .nbuffers = 1,
                                   .modes = {STARPU_R},
                                   .specific_nodes = 1,
                                   .nodes = {STARPU_MAIN_RAM}};
  unsigned x = 1;
  starpu_data_handle_t handle = counter(&x);
  run(&triple, handle);
  struct starpu_task* task = task_on(&codelet, handle, NULL);
  task->where = -1;
  task->callback_func = expect_3;
  task->callback_arg = &x;
  CHECK(starpu_task_submit(task) == 0 && starpu_task_wait_for_all() == 0);
  starpu_data_unregister(handle);
}

#if HAS_1_4
static void an_accessor_sees_a_buffer_that_no_kernel_has(void) {
  starpu_data_handle_t handle = counter(NULL);
  CHECK(starpu_task_submit(starpu_task_create_sync(handle, STARPU_W)) == 0 &&
        starpu_task_wait_for_all() == 0);
  const uintptr_t address = starpu_variable_get_local_ptr(handle);
  CHECK(address != 0 && address == (uintptr_t)starpu_data_get_local_ptr(handle));
  starpu_data_unregister(handle);
}
#endif

static void a_buffer_may_stay_on_the_host(void) {
  struct starpu_codelet codelet = {.cpu_funcs = {double_on_the_host},
                                   .opencl_funcs = {double_on_the_host},
                                   .nbuffers = 2,
                                   .modes = {STARPU_R, STARPU_RW},
                                   .specific_nodes = 1,
                                   .nodes = {STARPU_SPECIFIC_NODE_LOCAL, STARPU_SPECIFIC_NODE_CPU}};
  unsigned x = 0, y = 1;
  starpu_data_handle_t local = counter(&x), on_host = counter(&y);
  run(&triple, on_host);
  CHECK(starpu_task_submit(task_on(&codelet, local, on_host)) == 0);
  run(&add_1, on_host);
  starpu_data_unregister(local);
  starpu_data_unregister(on_host);
  CHECK(y == 7);
}

#if HAS_1_4
static void read_before_writing(void) {
  start_counters(0, NULL);
  run(&add_1, counter(NULL));
}

static void release_twice(void) {
  unsigned x = 0;
  start_counters(0, NULL);
  starpu_data_handle_t handle = counter(&x);
  CHECK(value_of(handle) == 0);
  starpu_data_release(handle);
}
#endif

int main(int argc, char** argv) {
#if HAS_1_4
  CHECK_REFUSES(read_before_writing, "has no value yet");
  CHECK_REFUSES(release_twice, "is not acquired");
#endif
  start_counters(argc, argv);
  an_acquire_holds_later_tasks_off();
  if (HAS_1_4) {
    at_most_one_of_two_tries_wins();
    a_try_that_a_child_holds_off_keeps_the_value();
  }
  callbacks_take_their_turns();
  a_handle_without_a_home_is_allocated_late();
  only_coherent_ends_bring_the_value_home();
  /* StarPU 1.3 may abort at such a submission. */
  if (HAS_1_4) an_end_waits_for_what_kernels_submit();
  a_copy_is_a_task();
#if HAS_1_4
  a_duplicate_keeps_the_value_of_its_turn();
#endif
  hints_move_copies_and_keep_the_value();
  /* StarPU 1.3 copies to an OpenCL node only on its worker. */
  if (HAS_1_4 || tested_node == STARPU_MAIN_RAM) {
    an_acquire_gives_a_node_s_buffer();
    any_node_may_be_the_home();
  }
  a_task_without_a_kernel_may_bring_a_value_home();
#if HAS_1_4
  an_accessor_sees_a_buffer_that_no_kernel_has();
#endif
  a_buffer_may_stay_on_the_host();
  stop_counters();
  return 0;
}
