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
static void duplicates_of_one_value_are_one_handle(void) {
  unsigned x = 2;
  starpu_data_handle_t original = counter(&x), first, second, third;
  CHECK(starpu_data_dup_ro(&first, original, 1) == 0 && starpu_data_dup_ro(&second, original, 0) == 0);
  run(&triple, original);
  CHECK(starpu_data_dup_ro(&third, original, 1) == 0 && first == second && third != first);
  starpu_data_unregister(first);
  starpu_data_unregister(original);
  CHECK(value_of(second) == 2 && value_of(third) == 6);
  starpu_data_unregister(second);
  starpu_data_unregister(third);
}

static void a_writer_may_go_on_as_a_reader(void) {
  unsigned x = 1, y = 0;
  starpu_data_handle_t handle = counter(&x), sum = counter(&y);
  CHECK(starpu_data_acquire_on_node(handle, tested_node, STARPU_RW) == 0);
  CHECK(starpu_task_submit(task_on(&add_other, sum, handle)) == 0);
  run(&triple, handle);
  const uintptr_t buffer =
      STARPU_VARIABLE_GET_DEV_HANDLE(starpu_data_get_interface_on_node(handle, tested_node));
  write_to_node(buffer, 5);
  starpu_data_release_to_on_node(handle, STARPU_RW, tested_node);
  CHECK(starpu_data_acquire_try(sum, STARPU_R) == -EAGAIN);
  starpu_data_release_to_on_node(handle, STARPU_R, tested_node);
  CHECK(value_of(sum) == 5);
  CHECK(starpu_data_acquire_try(handle, STARPU_R) == -EAGAIN && read_from_node(buffer) == 5);
  starpu_data_release_to_on_node(handle, STARPU_NONE, tested_node);
  starpu_data_unregister(handle);
  starpu_data_unregister(sum);
  CHECK(x == 15);
}

static void tasks_work_in_a_home_on_any_node(void) {
  const unsigned before[2] = {4, 5};
  unsigned after[2];
  const uintptr_t buffer = starpu_malloc_on_node(tested_node, sizeof before);
  CHECK(starpu_interface_copy((uintptr_t)before, 0, 0, buffer, 0, tested_node, sizeof before, NULL) == 0);
  starpu_data_handle_t handle;
  starpu_vector_data_register(&handle, tested_node, buffer, 2, sizeof(unsigned));
  run(&triple, handle);
  CHECK(starpu_task_wait_for_all() == 0 && read_from_node(buffer) == 12);
  CHECK(starpu_data_test_if_allocated_on_node(handle, STARPU_MAIN_RAM) == (tested_node == STARPU_MAIN_RAM));
  struct starpu_data_filter in_2 = {.filter_func = starpu_vector_filter_block, .nchildren = 2};
  starpu_data_partition(handle, &in_2);
  run(&add_1, starpu_data_get_child(handle, 1));
  CHECK(starpu_task_wait_for_all() == 0);
  CHECK(starpu_interface_copy(buffer, 0, tested_node, (uintptr_t)after, 0, 0, sizeof after, NULL) == 0);
  CHECK(after[0] == 12 && after[1] == 6);
  starpu_data_unpartition(handle, STARPU_MAIN_RAM);
  starpu_data_unregister(handle);
  starpu_free_on_node(tested_node, buffer, sizeof before);
}

static void the_program_may_give_a_node_its_buffer(int has_value) {
  const uintptr_t buffer = starpu_malloc_on_node(tested_node, sizeof(unsigned));
  starpu_data_handle_t handle = counter(NULL);
  has_value = has_value && tested_node != STARPU_MAIN_RAM;
  if (has_value)
    CHECK(starpu_task_insert(&set_to_7, STARPU_W, handle, STARPU_EXECUTE_WHERE, STARPU_CPU, 0) == 0);
  starpu_variable_ptr_register(handle, tested_node, buffer, buffer, 0);
  CHECK(starpu_data_test_if_allocated_on_node(handle, tested_node) &&
        !starpu_data_is_on_node(handle, tested_node));
  if (!has_value) run(&set_to_7, handle);
  run(&triple, handle);
  CHECK(value_of(handle) == 21 && starpu_data_evict_from_node(handle, tested_node) == -1);
  starpu_data_unregister(handle);
  CHECK(read_from_node(buffer) == 21);
  starpu_free_on_node(tested_node, buffer, sizeof(unsigned));
}

static void add_1_to_all_on_cpu(void* buffers[], void* argument) {
  (void)argument;
  for (size_t i = 0; i != STARPU_VECTOR_GET_NX(buffers[0]); ++i)
    ++((unsigned*)STARPU_VECTOR_GET_PTR(buffers[0]))[i]; /* NOLINT */
}

#ifdef STARPU_USE_OPENCL
static void add_1_to_all_on_opencl(void* buffers[], void* argument) {
  (void)argument;
  const uintptr_t buffer = STARPU_VECTOR_GET_DEV_HANDLE(buffers[0]);
  for (size_t i = 0; i != STARPU_VECTOR_GET_NX(buffers[0]); ++i)
    step_in_buffers(buffer, STARPU_VECTOR_GET_OFFSET(buffers[0]) + i * sizeof(unsigned), buffer, 0,
                    (struct step){1, 1, 1});
}
#endif

static struct starpu_codelet add_1_to_all = {
    .cpu_funcs = {add_1_to_all_on_cpu}, ON_OPENCL(add_1_to_all_on_opencl).nbuffers = 1, .modes = {STARPU_RW}};

enum family_member { A_CHILD = 1, THE_PARENT = 2 };

/* The handles have had buffers of the runtime's on the node, unless they are fresh. */
static void members_of_a_partition_may_be_given_buffers(int members, int has_home, int is_planned,
                                                        int is_fresh) {
  unsigned home[2] = {10, 20};
  const uintptr_t for_child = starpu_malloc_on_node(tested_node, sizeof(unsigned));
  const uintptr_t for_parent = starpu_malloc_on_node(tested_node, sizeof home);
  starpu_data_handle_t whole, halves[2];
  struct starpu_data_filter in_2 = {.filter_func = starpu_vector_filter_block, .nchildren = 2};
  starpu_vector_data_register(&whole, has_home ? STARPU_MAIN_RAM : -1, has_home ? (uintptr_t)home : 0, 2,
                              sizeof *home);
  CHECK(starpu_data_acquire(whole, STARPU_W) == 0);
  memmove(starpu_data_get_local_ptr(whole), home, sizeof home);
  starpu_data_release(whole);
  if (is_planned) {
    starpu_data_partition_plan(whole, &in_2, halves);
  } else {
    starpu_data_partition(whole, &in_2);
    for (unsigned i = 0; i != 2; ++i) halves[i] = starpu_data_get_child(whole, i);
  }
  const unsigned added = is_fresh ? 0 : 1;
  for (int i = 0; !is_fresh && i != 2; ++i) {
    run(&add_1_to_all, halves[i]);
    CHECK(starpu_task_wait_for_all() == 0);
    if (i == 1 && (members & A_CHILD)) CHECK(starpu_data_evict_from_node(halves[1], tested_node) == 0);
  }
  if (members & A_CHILD) starpu_vector_ptr_register(halves[1], tested_node, for_child, for_child, 0);
  if (members & THE_PARENT) starpu_vector_ptr_register(whole, tested_node, for_parent, for_parent, 0);

  for (int i = 0; i != 2; ++i) run(&add_1_to_all, halves[i]);
  CHECK(value_of(halves[1]) == 21 + added);
  if (members & A_CHILD) CHECK(read_from_node(for_child) == 21 + added);
  if (!is_planned) starpu_data_unpartition(whole, STARPU_MAIN_RAM);
  run(&add_1_to_all, whole);
  CHECK(value_of(whole) == 12 + added);
  if (members & THE_PARENT) CHECK(read_from_node(for_parent) == 12 + added);
  if (is_planned) {
    run(&add_1_to_all, halves[1]);
    CHECK(value_of(halves[1]) == 23 + added);
    starpu_data_partition_clean(whole, 2, halves);
  }
  /* Children that come later lie in their parent's buffer. */
  starpu_data_partition(whole, &in_2);
  run(&add_1_to_all, starpu_data_get_child(whole, 0));
  CHECK(value_of(starpu_data_get_child(whole, 0)) == 13 + added);
  if (members & THE_PARENT) CHECK(read_from_node(for_parent) == 13 + added);
  starpu_data_unpartition(whole, STARPU_MAIN_RAM);
  CHECK(starpu_data_acquire(whole, STARPU_R) == 0);
  CHECK(((unsigned*)starpu_data_get_local_ptr(whole))[1] == 22 + added + (is_planned ? 1 : 0));
  starpu_data_release(whole);
  starpu_data_unregister(whole);
  starpu_free_on_node(tested_node, for_child, sizeof(unsigned));
  starpu_free_on_node(tested_node, for_parent, sizeof home);
}

/* The runtime's buffers are in the way on one node, and the value is on another. */
static void a_buffer_may_be_given_on_the_host_while_a_device_has_the_value(void) {
  unsigned x = 0;
  starpu_data_handle_t handle = counter(NULL);
  run(&set_to_7, handle);
  starpu_variable_ptr_register(handle, STARPU_MAIN_RAM, (uintptr_t)&x, (uintptr_t)&x, 0);
  run(&triple, handle);
  CHECK(value_of(handle) == 21 && x == 21);
  starpu_data_unregister(handle);
}

static void buffers_come_and_go_on_request(void) {
  starpu_data_handle_t handle = counter(NULL);
  CHECK(starpu_data_request_allocation(handle, tested_node) == 0 && starpu_task_wait_for_all() == 0);
  CHECK(starpu_data_handle_to_pointer(handle, tested_node) != NULL);
  CHECK(starpu_data_test_if_allocated_on_node(handle, tested_node) &&
        !starpu_data_is_on_node(handle, tested_node));
  run(&set_to_7, handle);
  CHECK(value_of(handle) == 7 && starpu_task_wait_for_all() == 0);
  CHECK(starpu_data_evict_from_node(handle, STARPU_MAIN_RAM) == (tested_node == STARPU_MAIN_RAM ? -1 : 0));
  CHECK(starpu_data_test_if_allocated_on_node(handle, STARPU_MAIN_RAM) == (tested_node == STARPU_MAIN_RAM));
  CHECK(value_of(handle) == 7);
  starpu_data_unregister(handle);
}

static void a_fetch_does_not_wait_for_what_its_caller_holds_up(void) {
  unsigned x = 1;
  starpu_data_handle_t handle = counter(&x);
  struct starpu_task *blocked = task_on(&triple, handle, NULL), *first = starpu_task_create();
  starpu_task_declare_deps(blocked, 1, first);
  CHECK(starpu_task_submit(blocked) == 0 && starpu_data_fetch_on_node(handle, tested_node, 0) == 0 && x == 1);
  CHECK(starpu_task_submit(first) == 0 && starpu_data_fetch_on_node(handle, STARPU_MAIN_RAM, 0) == 0 &&
        x == 3);
  starpu_data_unregister(handle);
}

static void change_lengths(void* buffers[], void* argument) {
  (void)argument;
  STARPU_VECTOR_SET_NX(buffers[0], STARPU_VECTOR_GET_NX(buffers[0]) - 1);
  STARPU_MATRIX_SET_NX(buffers[1], STARPU_MATRIX_GET_NX(buffers[1]) - 1);
  STARPU_MATRIX_SET_NY(buffers[1], STARPU_MATRIX_GET_NY(buffers[1]) - 1);
}

static void lengths_follow_the_value(void) {
  static struct starpu_codelet shorten = {.cpu_funcs = {change_lengths},
                                          .opencl_funcs = {change_lengths},
                                          .nbuffers = 2,
                                          .modes = {STARPU_RW, STARPU_RW}};
  unsigned numbers[9] = {0}, cells[8][10] = {{0}};
  starpu_data_handle_t vector, matrix;
  starpu_vector_data_register(&vector, STARPU_MAIN_RAM, (uintptr_t)numbers, 9, sizeof(unsigned));
  starpu_matrix_data_register(&matrix, STARPU_MAIN_RAM, (uintptr_t)cells, 10, 7, 8, sizeof(unsigned));
  for (int turn = 0; turn < 5; turn++) {
    struct starpu_task* task = task_on(&shorten, vector, matrix);
    if (turn % 3 == 0) task->where = STARPU_CPU;
    CHECK(starpu_task_submit(task) == 0);
  }
  CHECK(starpu_task_wait_for_all() == 0 && starpu_vector_get_nx(vector) == 4);
  CHECK(starpu_matrix_get_nx(matrix) == 2 && starpu_matrix_get_ny(matrix) == 3);
  CHECK(starpu_matrix_get_local_ld(matrix) == 10);
  struct starpu_data_filter in_2 = {.filter_func = starpu_vector_filter_block, .nchildren = 2};
  starpu_data_partition(vector, &in_2);
  CHECK(starpu_vector_get_nx(starpu_data_get_child(vector, 1)) == 2);
  starpu_data_unpartition(vector, STARPU_MAIN_RAM);
  starpu_data_unregister(vector);
  starpu_data_unregister(matrix);
}

static void add_host_to_local(void* buffers[], void* argument) {
  (void)argument;
  (tested_node == STARPU_MAIN_RAM ? step_on_cpu : step_on_opencl)(buffers + 1,
                                                                  (struct step){1, NUMBER(buffers[0]), 1});
}

static void set_host_to_9(void* buffers[], void* argument) {
  (void)argument;
  NUMBER(buffers[0]) = 9;
}

static void a_handle_may_be_both_on_the_host_and_local(void) {
  struct starpu_codelet doubling = {.cpu_funcs = {add_host_to_local},
                                    ON_OPENCL(add_host_to_local).nbuffers = 2,
                                    .modes = {STARPU_R, STARPU_RW},
                                    .specific_nodes = 1,
                                    .nodes = {STARPU_SPECIFIC_NODE_CPU, STARPU_SPECIFIC_NODE_LOCAL}};
  struct starpu_codelet setting = doubling;
  setting.cpu_funcs[0] = setting.opencl_funcs[0] = set_host_to_9;
  setting.opencl_flags[0] = 0;
  setting.modes[0] = STARPU_W;
  setting.modes[1] = STARPU_R;
  unsigned x = 1;
  starpu_data_handle_t handle = counter(&x);
  run(&triple, handle);
  CHECK(starpu_task_submit(task_on(&doubling, handle, handle)) == 0 && value_of(handle) == 6);
  CHECK(starpu_task_submit(task_on(&setting, handle, handle)) == 0);
  run(&add_1, handle);
  starpu_data_unregister(handle);
  CHECK(x == 10);
}

static void use_and_end_in_a_callback(void* argument) {
  starpu_data_handle_t handle = counter(argument);
  CHECK(starpu_data_acquire(handle, STARPU_RW) == 0 && starpu_data_acquire_try(handle, STARPU_R) == -EAGAIN);
  ++*(unsigned*)starpu_data_handle_to_pointer(handle, STARPU_MAIN_RAM);
  starpu_data_release(handle);
  starpu_data_invalidate(handle);
  starpu_data_unregister(handle);
}

static void a_callback_may_do_what_needs_no_wait(void) {
  unsigned x = 1;
  starpu_create_callback_task(use_and_end_in_a_callback, &x);
  CHECK(starpu_task_wait_for_all() == 0 && x == 2);
}

static void memory_calls_need_no_runtime(void) {
  void* block = NULL;
  CHECK(starpu_malloc_flags(&block, 100, STARPU_MALLOC_PINNED | STARPU_MALLOC_COUNT) == 0 && block != NULL);
  CHECK(starpu_memory_get_total(STARPU_MAIN_RAM) == -1 && starpu_memory_get_used_all_nodes() == 0);
  CHECK(starpu_free_flags(block, 100, STARPU_MALLOC_PINNED | STARPU_MALLOC_COUNT) == 0);
  starpu_data_set_default_sequential_consistency_flag(0);
  CHECK(starpu_data_get_default_sequential_consistency_flag() == 0);
  starpu_data_set_default_sequential_consistency_flag(1);
}

static void handles_may_come_before_a_runtime_and_outlive_it(void) {
  unsigned x = 1;
  starpu_data_handle_t early = counter(&x), unused = counter(NULL);
  starpu_data_set_name(early, "early");
  CHECK(starpu_data_get_local_ptr(early) == &x && starpu_data_is_on_node(early, STARPU_MAIN_RAM));
  starpu_data_unregister(unused);
  for (int round = 0; round < 2; round++) {
    start_counters(0, NULL);
    CHECK(starpu_task_insert(&triple, STARPU_RW, early, 0) == 0);
    starpu_shutdown();
  }
  starpu_data_unregister(early);
  CHECK(x == 9);
}

/* With a limit of 1 MiB, the host can hold two of them. */
static void host_copies_make_way_for_others(int argc, char** argv) {
  enum { HANDLES = 6, BYTES = 1 << 19 };
  setenv("STARPU_LIMIT_CPU_MEM", "1", 1);
  start_counters(argc, argv);
  uintptr_t buffers[HANDLES];
  starpu_data_handle_t handles[HANDLES];
  for (unsigned i = 0; i < HANDLES; i++) {
    write_to_node(buffers[i] = starpu_malloc_on_node(tested_node, BYTES), i);
    starpu_variable_data_register(handles + i, tested_node, buffers[i], BYTES);
  }
  for (unsigned i = 0; i < 4 * HANDLES; i++) {
    CHECK(starpu_task_insert(&triple, STARPU_RW, handles[i % HANDLES], STARPU_EXECUTE_WHERE,
                             i / HANDLES == 2 ? tested_workers : STARPU_CPU, 0) == 0);
  }
  CHECK(starpu_task_wait_for_all() == 0 && starpu_memory_get_used(STARPU_MAIN_RAM) <= 3UL * BYTES);
  for (unsigned i = 0; i < HANDLES; i++) {
    starpu_data_unregister(handles[i]);
    CHECK(read_from_node(buffers[i]) == 81 * i);
    starpu_free_on_node(tested_node, buffers[i], BYTES);
  }
  stop_counters();
  unsetenv("STARPU_LIMIT_CPU_MEM");
}

enum { ALIGNMENT = 1 << 14 };
static int hooked_blocks, hook_calls;

static int allocate_by_hook(unsigned node, void** address, size_t bytes, int flags) {
  (void)flags;
  CHECK(node == STARPU_MAIN_RAM && starpu_memory_get_used(node) >= bytes);
  COUNT(hooked_blocks), COUNT(hook_calls);
  return -posix_memalign(address, ALIGNMENT, bytes);
}

static int free_by_hook(unsigned node, void* address, size_t bytes, int flags) {
  (void)node, (void)flags;
  CHECK(bytes == sizeof(unsigned));
  __atomic_sub_fetch(&hooked_blocks, 1, __ATOMIC_SEQ_CST);
  free(address);
  return 0;
}

static void expect_aligned(void* buffers[], void* argument) {
  (void)argument;
  CHECK(STARPU_VARIABLE_GET_PTR(buffers[0]) % ALIGNMENT == 0 &&
        STARPU_VARIABLE_GET_PTR(buffers[1]) % ALIGNMENT == 0);
}

/* Neither choice can be taken back. */
static void handles_get_the_programs_alignment_and_allocator(void) {
  struct starpu_codelet looking = {
      .cpu_funcs = {expect_aligned}, .nbuffers = 2, .modes = {STARPU_W, STARPU_SCRATCH}};
  starpu_malloc_set_align(ALIGNMENT);
  start_counters(0, NULL);
  for (int round = 0; round < 2; round++) {
    starpu_data_handle_t written = counter(NULL), scratch = counter(NULL);
    if (round == 1) starpu_malloc_set_hooks(allocate_by_hook, free_by_hook);
    CHECK(starpu_task_insert(&looking, STARPU_W, written, STARPU_SCRATCH, scratch, 0) == 0);
    CHECK(starpu_task_wait_for_all() == 0);
    starpu_data_unregister(written);
    starpu_data_unregister(scratch);
  }
  starpu_shutdown();
  CHECK(hook_calls == 2 && hooked_blocks == 0);
}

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
#if HAS_1_4
  duplicates_of_one_value_are_one_handle();
  a_writer_may_go_on_as_a_reader();
  tasks_work_in_a_home_on_any_node();
  the_program_may_give_a_node_its_buffer(0);
  the_program_may_give_a_node_its_buffer(1);
  for (int choice = 8; tested_node != STARPU_MAIN_RAM && choice != 32; ++choice)
    members_of_a_partition_may_be_given_buffers(choice / 8, choice & 1, choice & 2, choice & 4);
  if (tested_node != STARPU_MAIN_RAM) a_buffer_may_be_given_on_the_host_while_a_device_has_the_value();
  buffers_come_and_go_on_request();
  a_fetch_does_not_wait_for_what_its_caller_holds_up();
  lengths_follow_the_value();
  a_handle_may_be_both_on_the_host_and_local();
  a_callback_may_do_what_needs_no_wait();
#endif
  stop_counters();
#if HAS_1_4
  memory_calls_need_no_runtime();
  handles_may_come_before_a_runtime_and_outlive_it();
  if (tested_node != STARPU_MAIN_RAM) host_copies_make_way_for_others(argc, argv);
  handles_get_the_programs_alignment_and_allocator();
#endif
  return 0;
}
