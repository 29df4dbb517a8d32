/* Tags, and dependencies that the program declares. */
#include "counters.h"

static struct starpu_task* tagged(struct starpu_codelet* codelet, starpu_data_handle_t handle,
                                  starpu_tag_t tag) {
  struct starpu_task* task = task_on(codelet, handle, NULL);
  task->use_tag = 1;
  task->tag_id = tag;
  return task;
}

static starpu_data_handle_t unordered_counter(unsigned* home) {
  starpu_data_handle_t handle = counter(home);
  starpu_data_set_sequential_consistency_flag(handle, 0);
  return handle;
}

static void tags_order_tasks_that_come_backwards(void) {
  const starpu_tag_t base = (starpu_tag_t)1 << 60;
  unsigned x = 1, expected = 1;
  starpu_data_handle_t handle = unordered_counter(&x);
  for (starpu_tag_t i = 15; i != (starpu_tag_t)-1; i--) {
    if (i > 0) starpu_tag_declare_deps(base + i, 1, base + i - 1);
    CHECK(starpu_task_submit(tagged(i % 2 != 0 ? &triple : &add_1, handle, base + i)) == 0);
  }
  for (int i = 0; i < 8; i++) expected = (expected + 1) * 3;
  CHECK(starpu_tag_wait(base + 15) == 0 && value_of(handle) == expected);
  starpu_data_unregister(handle);
}

static void the_program_notifies_a_tag(void) {
  unsigned x = 1;
  int calls = 0;
  starpu_tag_t both[] = {10, 11};
  starpu_data_handle_t handle = counter(&x);
  starpu_tag_declare_deps_array(12, 2, both);
  CHECK(starpu_task_submit(tagged(&triple, handle, 12)) == 0);
  run(&add_1, handle);
  starpu_tag_t after = 12;
  starpu_create_sync_task(13, 1, &after, count_call, &calls);
  starpu_tag_notify_from_apps(10);
  CHECK(starpu_data_acquire_try(handle, STARPU_R) == -EAGAIN && LOAD(calls) == 0);
  starpu_tag_notify_from_apps(11);
  CHECK(starpu_tag_wait_array(2, both) == 0 && starpu_task_wait_for_all() == 0 && calls == 1);
  starpu_data_unregister(handle);
  CHECK(x == 4);
  for (starpu_tag_t tag = 10; tag <= 13; tag++) starpu_tag_remove(tag);
#if HAS_1_4
  starpu_tag_notify_from_apps(10);
  starpu_tag_clear();
  starpu_create_sync_task(11, 1, both, count_call, &calls);
  CHECK(starpu_tag_get_task(11)->status == STARPU_TASK_BLOCKED_ON_TAG);
  starpu_tag_notify_from_apps(10);
  CHECK(starpu_task_wait_for_all() == 0 && calls == 2);
  starpu_tag_clear();
#endif
}

static void a_prefetch_does_not_wait_for_a_tag(void) {
  unsigned x = 1;
  starpu_data_handle_t handle = counter(&x);
  starpu_tag_declare_deps(921, 1, (starpu_tag_t)920);
  CHECK(starpu_task_submit(tagged(&triple, handle, 921)) == 0);
  CHECK(starpu_data_prefetch_on_node(handle, tested_node, 0) == 0);
  starpu_tag_notify_from_apps(920);
  starpu_data_unregister(handle);
  CHECK(x == 3);
}

static int rounds;

static void start_the_next_round(void* last) {
  if (COUNT(rounds) == 20) {
    ((struct starpu_task*)last)->regenerate = 0;
  } else {
    starpu_tag_notify_restart_from_apps(20);
  }
}

static void a_regenerated_task_follows_a_restarted_tag(void) {
  unsigned x = 0;
  starpu_data_handle_t handle = unordered_counter(&x);
  struct starpu_task* task = tagged(&add_1, handle, 21);
  task->regenerate = 1;
  task->destroy = 0;
  task->callback_func = start_the_next_round;
  task->callback_arg = task;
  starpu_tag_declare_deps(21, 1, (starpu_tag_t)20);
  CHECK(starpu_task_submit(task) == 0);
  starpu_tag_notify_restart_from_apps(20);
  CHECK(starpu_task_wait_for_all() == 0);
  starpu_task_destroy(task);
  starpu_data_unregister(handle);
  CHECK(x == 20);
}

static void a_predecessor_may_be_unsubmitted_or_finished(void) {
  unsigned x = 1;
  starpu_data_handle_t handle = unordered_counter(&x);
  struct starpu_task* finished = task_on(&add_1, handle, NULL);
  struct starpu_task* late = task_on(&triple, handle, NULL);
  struct starpu_task* last = task_on(&add_1, handle, NULL);
  finished->destroy = finished->detach = last->detach = 0;
  CHECK(starpu_task_submit(finished) == 0 && starpu_task_wait(finished) == 0);
  starpu_task_declare_deps(last, 2, finished, late);
  CHECK(starpu_task_submit(last) == 0 && last->status == STARPU_TASK_BLOCKED_ON_TASK);
  CHECK(starpu_task_submit(late) == 0 && starpu_task_wait(last) == 0);
  starpu_task_destroy(finished);
  starpu_data_unregister(handle);
  CHECK(x == 7);
}

static void follow_the_current_task(void* handle) {
  struct starpu_task* task = task_on(&triple, handle, NULL);
  starpu_task_declare_deps(task, 1, starpu_task_get_current());
  CHECK(starpu_task_submit(task) == 0);
}

static void a_callback_names_its_task_as_a_predecessor(void) {
  unsigned x = 1;
  starpu_data_handle_t handle = counter(&x);
  struct starpu_task* task = task_on(&add_1, handle, NULL);
  task->callback_func = follow_the_current_task;
  task->callback_arg = handle;
  CHECK(starpu_task_submit(task) == 0 && starpu_task_wait_for_all() == 0);
  starpu_data_unregister(handle);
  CHECK(x == 6);
}

/* With `is_late`, the ordered task gets the handle only after the others have asked for it. */
static void unordered_tasks_pass_one_that_waits_for_them(int is_late) {
  unsigned x = 1;
  struct starpu_task* passing[20];
  starpu_data_handle_t handle = counter(&x);
  if (is_late) CHECK(starpu_data_acquire(handle, STARPU_RW) == 0);
  for (int i = 0; i < 20; i++) {
    passing[i] = task_on(&add_1, handle, NULL);
    passing[i]->sequential_consistency = 0;
  }
  struct starpu_task* waiting = task_on(&triple, handle, NULL);
  starpu_task_declare_deps_array(waiting, 20, passing);
  CHECK(starpu_task_submit(waiting) == 0);
  run(&add_1, handle);
  for (int i = 0; i < 20; i++) CHECK(starpu_task_submit(passing[i]) == 0);
  if (is_late) starpu_data_release(handle);
  starpu_data_unregister(handle);
  CHECK(x == 64);
}

static struct starpu_task* unordered(struct starpu_task* task) {
  task->sequential_consistency = 0;
  return task;
}

static void an_unordered_task_passes_a_reader_and_what_follows_it(void) {
  unsigned x = 1, sum = 0, y = 10;
  starpu_data_handle_t read = counter(&x), total = counter(&sum), other = counter(&y);
  struct starpu_task* reader = task_on(&add_other, total, read);
  struct starpu_task* early = unordered(task_on(&add_other, read, other));
  starpu_task_declare_deps(reader, 1, early);
  CHECK(starpu_task_submit(reader) == 0);
  for (int i = 0; i < 3; i++) run(&triple, read);
  CHECK(starpu_task_submit(early) == 0 && starpu_task_wait_for_all() == 0);
  CHECK(value_of(total) == 11 && value_of(read) == 11 * 27);
  starpu_data_unregister(read);
  starpu_data_unregister(total);
  starpu_data_unregister(other);
}

static void unordered_tasks_pass_one_behind_an_acquire(void) {
  unsigned x = 1, y = 100;
  starpu_data_handle_t passed = counter(&x), held = counter(&y);
  CHECK(starpu_data_acquire(held, STARPU_RW) == 0);
  for (int i = 0; i < 100; i++) run(&add_1, passed);
  run(&triple, held);
  CHECK(starpu_task_submit(task_on(&add_other, passed, held)) == 0);
  struct starpu_task* tasks[5];
  for (int i = 0; i < 5; i++) {
    tasks[i] = unordered(task_on(&add_1, passed, NULL));
    tasks[i]->detach = 0;
    CHECK(starpu_task_submit(tasks[i]) == 0);
  }
  CHECK(starpu_task_wait_array(tasks, 5) == 0);
  /* The acquire itself cannot be passed. */
  CHECK(starpu_task_submit(unordered(task_on(&triple, held, NULL))) == 0 &&
        starpu_task_wait_for_no_ready() == 0);
  y = 0;
  starpu_data_release(held);
  CHECK(starpu_task_wait_for_all() == 0 && value_of(passed) == 106 && value_of(held) == 0);
  starpu_data_unregister(passed);
  starpu_data_unregister(held);
}

static void set_to_5_and_notify(void* handle) {
  *(unsigned*)starpu_data_get_local_ptr(handle) = 5;
  starpu_tag_notify_from_apps(80);
}

/* With `is_deep`, the task that waits for the acquire is not the one that writes its handle. */
static void an_unordered_acquire_passes_and_then_excludes(int is_deep) {
  unsigned x = 1, y = 1;
  starpu_data_handle_t passed = counter(&x), other = counter(&y);
  starpu_tag_declare_deps(81, 1, (starpu_tag_t)80);
  CHECK(starpu_task_submit(tagged(&add_1, is_deep ? other : passed, 81)) == 0);
  CHECK(starpu_task_submit(task_on(&add_other, passed, other)) == 0);
  CHECK(starpu_data_acquire_cb_sequential_consistency(passed, STARPU_RW, set_to_5_and_notify, passed, 0) ==
        0);
  CHECK(starpu_tag_wait(80) == 0 && starpu_task_wait_for_no_ready() == 0 && x == 5);
  starpu_data_release(passed);
  starpu_data_unregister(passed);
  starpu_data_unregister(other);
  CHECK(x == 7 && starpu_task_wait_for_all() == 0);
  starpu_tag_remove(80);
  starpu_tag_remove(81);
}

static void a_task_passes_its_own_successor_on_one_handle(void) {
  unsigned x = 1, y = 10;
  unsigned char only_the_first[] = {1, 0};
  starpu_data_handle_t ordered = counter(&x), loose = counter(&y);
  struct starpu_task* first = task_on(&add_other, ordered, loose);
  first->handles_sequential_consistency = only_the_first;
  CHECK(starpu_data_acquire(ordered, STARPU_RW) == 0 && starpu_task_submit(first) == 0);
  CHECK(starpu_task_submit(task_on(&add_other, loose, ordered)) == 0);
  starpu_data_release(ordered);
  CHECK(starpu_task_wait_for_all() == 0 && value_of(loose) == 21);
  starpu_data_unregister(ordered);
  starpu_data_unregister(loose);
}

/* Submits a task that waits for one that is submitted later. */
static void submit_behind(struct starpu_task* waiting, struct starpu_task* awaited) {
  starpu_task_declare_deps(waiting, 1, awaited);
  CHECK(starpu_task_submit(waiting) == 0);
}

static int kernel_may_end;

static void spin(void* buffers[], void* argument) {
  (void)buffers, (void)argument;
  while (LOAD(kernel_may_end) == 0) sched_yield();
}

static void an_unordered_task_passes_one_behind_a_kernel_that_waits_for_it(int is_kernel_ordered) {
  static struct starpu_codelet spinning = {.cpu_funcs = {spin}, .nbuffers = 1, .modes = {STARPU_RW}};
  if (starpu_worker_get_count() < 2) return;
  unsigned x = 1, ten = 10;
  starpu_data_handle_t handle = counter(&x), term = counter(&ten);
  struct starpu_task* kernel = task_on(&spinning, term, NULL);
  struct starpu_task* early = unordered(task_on(&triple, handle, NULL));
  kernel->where = STARPU_CPU;
  kernel->sequential_consistency = is_kernel_ordered != 0;
  kernel_may_end = 0;
  early->callback_func = count_call;
  early->callback_arg = &kernel_may_end;
  CHECK(starpu_task_submit(kernel) == 0 && starpu_task_submit(task_on(&add_other, handle, term)) == 0);
  CHECK(starpu_task_submit(early) == 0 && starpu_task_wait_for_all() == 0 && value_of(handle) == 13);
  starpu_data_unregister(handle);
  starpu_data_unregister(term);
}

static struct starpu_task* in_place(unsigned order, struct starpu_task* task) {
  task->execute_on_a_specific_worker = 1;
  task->workerid = 0;
  task->workerorder = order;
  return task;
}

static void an_unordered_task_passes_one_behind_a_later_workerorder(void) {
  unsigned x = 1, term = 9;
  starpu_data_handle_t handle = counter(&x), other = counter(&term);
  CHECK(starpu_task_submit(in_place(2, task_on(&add_1, other, NULL))) == 0);
  CHECK(starpu_task_submit(task_on(&add_other, handle, other)) == 0);
  CHECK(starpu_task_submit(in_place(1, unordered(task_on(&triple, handle, NULL)))) == 0);
  CHECK(starpu_task_wait_for_all() == 0 && value_of(handle) == 13);
  starpu_data_unregister(handle);
  starpu_data_unregister(other);
}

static void an_unordered_task_passes_an_invalidation(int is_written_again) {
  unsigned x = 1, sum = 0;
  starpu_data_handle_t handle = counter(&x), total = counter(&sum);
  struct starpu_task* early = unordered(task_on(&triple, handle, NULL));
  submit_behind(task_on(&add_other, total, handle), early);
  starpu_data_invalidate_submit(handle);
  if (is_written_again) run(&set_to_7, handle);
  CHECK(starpu_task_submit(early) == 0 && starpu_task_wait_for_all() == 0 && value_of(total) == 3);
  if (!is_written_again) run(&set_to_7, handle);
  CHECK(value_of(handle) == 7);
  starpu_data_unregister(handle);
  starpu_data_unregister(total);
}

static void contribute(starpu_data_handle_t sum, starpu_data_handle_t term, struct starpu_task* awaited) {
  static struct starpu_codelet contribution;
  if (contribution.nbuffers == 0) {
    contribution = (struct starpu_codelet){.cpu_funcs = {add_other_on_cpu},
                                           ON_OPENCL(add_other_on_opencl).nbuffers = 2,
                                           .modes = {STARPU_REDUX, STARPU_R}};
  }
  struct starpu_task* task = task_on(&contribution, sum, term);
  if (awaited != NULL) starpu_task_declare_deps(task, 1, awaited);
  CHECK(starpu_task_submit(task) == 0);
}

static void an_unordered_task_sees_the_finished_contributions(unsigned finished) {
  unsigned x = 1, ten = 10;
  starpu_data_handle_t sum = counter(&x), term = counter(&ten);
  starpu_data_set_reduction_methods(sum, &add_other, &set_to_0);
  for (unsigned i = 0; i < finished; i++) contribute(sum, term, NULL);
  CHECK(starpu_task_wait_for_all() == 0);
  struct starpu_task* early = unordered(task_on(&triple, sum, NULL));
  contribute(sum, term, early);
  CHECK(starpu_task_submit(early) == 0 && value_of(sum) == (1 + 10 * finished) * 3 + 10);
  starpu_data_unregister(sum);
  starpu_data_unregister(term);
}

/* The reduction has nothing left to fold once the child has seen it. */
static void an_unordered_task_sees_a_contribution_whose_end_waits_for_it(void) {
  unsigned x = 1, ten = 10;
  struct starpu_codelet contribution = add_other;
  contribution.modes[0] = STARPU_REDUX;
  starpu_data_handle_t sum = counter(&x), term = counter(&ten);
  starpu_data_set_reduction_methods(sum, &add_other, &set_to_0);
  struct starpu_task* parent = task_on(&contribution, sum, term);
  struct starpu_task* child = unordered(task_on(&triple, sum, NULL));
  starpu_task_declare_end_deps(parent, 1, child);
  CHECK(starpu_task_submit(parent) == 0);
  CHECK(starpu_task_submit(child) == 0 && starpu_task_wait_for_all() == 0 && value_of(sum) == 33);
  starpu_data_unregister(sum);
  starpu_data_unregister(term);
}

/* A vector of two numbers, and a plan that cuts it in two. The codelets work on the first number of any. */
struct halved {
  unsigned numbers[2];
  starpu_data_handle_t whole, halves[2];
};

static void triple_first(void* buffers[], void* argument) {
  (void)argument;
  *(unsigned*)STARPU_VECTOR_GET_PTR(buffers[0]) *= 3; /* NOLINT */
}

static void add_1_to_first(void* buffers[], void* argument) {
  (void)argument;
  ++*(unsigned*)STARPU_VECTOR_GET_PTR(buffers[0]); /* NOLINT */
}

static struct starpu_task* on_vector(int triples, starpu_data_handle_t vector) {
  static struct starpu_codelet codelets[] = {
      {.cpu_funcs = {add_1_to_first}, .nbuffers = 1, .modes = {STARPU_RW}},
      {.cpu_funcs = {triple_first}, .nbuffers = 1, .modes = {STARPU_RW}}};
  struct starpu_task* task = task_on(&codelets[triples], vector, NULL);
  task->where = STARPU_CPU;
  return task;
}

static void halve(struct halved* vector) {
  struct starpu_data_filter filter = {.filter_func = starpu_vector_filter_block, .nchildren = 2};
  vector->numbers[0] = vector->numbers[1] = 1;
  starpu_vector_data_register(&vector->whole, STARPU_MAIN_RAM, (uintptr_t)vector->numbers, 2,
                              sizeof(unsigned));
  starpu_data_partition_plan(vector->whole, &filter, vector->halves);
}

static int ends_as(struct halved* vector, unsigned first, unsigned second) {
  CHECK(starpu_task_wait_for_all() == 0);
  starpu_data_partition_clean(vector->whole, 2, vector->halves);
  starpu_data_unregister(vector->whole);
  return vector->numbers[0] == first && vector->numbers[1] == second;
}

static void an_unordered_task_passes_the_opening_of_a_view(void) {
  struct halved vector;
  unsigned x = 1;
  starpu_data_handle_t other = counter(&x);
  halve(&vector);
  struct starpu_task* early = unordered(on_vector(1, vector.whole));
  struct starpu_task* waiting = on_vector(0, vector.whole);
  struct starpu_codelet two_buffers = {
      .cpu_funcs = {add_1_to_first}, .nbuffers = 2, .modes = {STARPU_RW, STARPU_R}};
  waiting->cl = &two_buffers;
  waiting->handles[1] = other;
  submit_behind(task_on(&add_1, other, NULL), early);
  CHECK(starpu_task_submit(waiting) == 0 && starpu_task_submit(on_vector(0, vector.halves[0])) == 0);
  CHECK(starpu_task_submit(early) == 0 && ends_as(&vector, 5, 1));
  starpu_data_unregister(other);
}

static void an_unordered_task_passes_the_closing_of_a_view(void) {
  struct halved vector;
  halve(&vector);
  struct starpu_task* early = unordered(on_vector(1, vector.halves[1]));
  CHECK(starpu_task_submit(on_vector(0, vector.halves[1])) == 0 && starpu_task_wait_for_all() == 0);
  submit_behind(on_vector(0, vector.halves[0]), early);
  CHECK(starpu_task_submit(on_vector(1, vector.whole)) == 0);
  CHECK(starpu_task_submit(early) == 0 && ends_as(&vector, 6, 6));
}

/* StarPU aborts, since that view has no value yet. */
static void an_unordered_task_waits_for_its_own_view(int is_on_whole) {
  struct halved vector;
  halve(&vector);
  struct starpu_task* signal = starpu_task_create();
  submit_behind(on_vector(0, is_on_whole ? vector.halves[0] : vector.whole), signal);
  CHECK(starpu_task_submit(unordered(on_vector(1, is_on_whole ? vector.whole : vector.halves[0]))) == 0);
  CHECK(starpu_task_wait_for_no_ready() == 0 && vector.numbers[0] == 1);
  CHECK(starpu_task_submit(signal) == 0 && ends_as(&vector, 6, 1));
}

static void a_blocked_task_gets_further_dependencies(int is_tagged) {
  unsigned x = 1, y = 5;
  starpu_data_handle_t handle = counter(&x), other = counter(&y);
  struct starpu_task* late = task_on(&triple, handle, NULL);
  struct starpu_task* early = task_on(&add_1, other, NULL);
  late->use_tag = is_tagged;
  late->tag_id = 90;
  int started = 0;
  early->callback_func = count_call;
  early->callback_arg = &started;
  CHECK(starpu_data_acquire(handle, STARPU_RW) == 0 && starpu_task_submit(late) == 0);
  starpu_task_declare_deps(late, 1, early);
  starpu_task_end_dep_add(late, 1);
  starpu_data_release(handle);
  CHECK(starpu_task_wait_for_no_ready() == 0 && x == 1 && starpu_task_submit(early) == 0);
  while (LOAD(started) == 0) usleep(100);
  CHECK(starpu_data_acquire_try(handle, STARPU_R) == -EAGAIN);
  starpu_task_end_dep_release(late);
  starpu_data_unregister(handle);
  starpu_data_unregister(other);
  CHECK(x == 3 && y == 6);
}

static void a_long_chain_without_kernels_needs_no_stack(void) {
  const starpu_tag_t first = 1000, last = first + (HAS_1_4 ? 50000 : 100);
  int calls = 0;
  for (starpu_tag_t before = first; before != last; before++)
    starpu_create_sync_task(before + 1, 1, &before, count_call, &calls);
  starpu_tag_notify_from_apps(first);
  CHECK(starpu_task_wait_for_all() == 0 && calls == (int)(last - first));
}

static void a_held_end_keeps_successors_back(void) {
  unsigned x = 1;
  starpu_data_handle_t handle = counter(&x);
  struct starpu_task* task = task_on(&add_1, handle, NULL);
  int popped = 0;
  task->prologue_callback_pop_func = count_call;
  task->prologue_callback_pop_arg = &popped;
  starpu_task_end_dep_add(task, 1);
  CHECK(starpu_task_submit(task) == 0);
  run(&triple, handle);
  while (LOAD(popped) == 0) sched_yield();
  CHECK(starpu_data_acquire_try(handle, STARPU_R) == -EAGAIN);
  starpu_task_end_dep_release(task);
  starpu_data_unregister(handle);
  CHECK(x == 6);
}

static void release_end(void* task) { starpu_task_end_dep_release(task); }

static void a_held_end_leaves_the_data_to_unordered_tasks(unsigned is_sequential) {
  unsigned x = 1;
  starpu_data_handle_t handle = counter(&x);
  starpu_data_set_sequential_consistency_flag(handle, is_sequential);
  struct starpu_task* parent = task_on(&add_1, handle, NULL);
  struct starpu_task* child = task_on(&add_1, handle, NULL);
  starpu_task_end_dep_add(parent, 1);
  child->sequential_consistency = 0;
  child->callback_func = release_end;
  child->callback_arg = parent;
  CHECK(starpu_task_submit(parent) == 0 && starpu_task_submit(child) == 0 && starpu_task_wait_for_all() == 0);
  starpu_data_unregister(handle);
  CHECK(x == 3);
}

/* The predecessor gets its first edge at any point of its life. */
static void an_edge_races_with_its_predecessors_end(void) {
  for (int round = 0; round < 500; round++) {
    unsigned x = 1;
    starpu_data_handle_t handle = unordered_counter(&x);
    struct starpu_task *first = task_on(&add_1, handle, NULL), *second = task_on(&triple, handle, NULL);
    first->destroy = 0;
    CHECK(starpu_task_submit(first) == 0);
    for (int i = 0; i < round % 8; i++) sched_yield();
    submit_behind(second, first);
    CHECK(starpu_task_wait_for_all() == 0);
    starpu_task_destroy(first);
    starpu_data_unregister(handle);
    CHECK(x == 6);
  }
}

int main(int argc, char** argv) {
  start_counters(argc, argv);
  tags_order_tasks_that_come_backwards();
  the_program_notifies_a_tag();
  a_prefetch_does_not_wait_for_a_tag();
  a_regenerated_task_follows_a_restarted_tag();
  a_predecessor_may_be_unsubmitted_or_finished();
  a_callback_names_its_task_as_a_predecessor();
  unordered_tasks_pass_one_that_waits_for_them(0);
  unordered_tasks_pass_one_that_waits_for_them(1);
  an_unordered_task_passes_a_reader_and_what_follows_it();
  unordered_tasks_pass_one_behind_an_acquire();
  an_unordered_acquire_passes_and_then_excludes(0);
  an_unordered_acquire_passes_and_then_excludes(1);
  a_task_passes_its_own_successor_on_one_handle();
  an_unordered_task_passes_one_behind_a_kernel_that_waits_for_it(0);
  an_unordered_task_passes_one_behind_a_kernel_that_waits_for_it(1);
  an_unordered_task_passes_one_behind_a_later_workerorder();
  an_unordered_task_passes_an_invalidation(0);
  an_unordered_task_passes_an_invalidation(1);
  an_unordered_task_sees_the_finished_contributions(0);
  an_unordered_task_sees_the_finished_contributions(20);
  if (HAS_1_4) an_unordered_task_sees_a_contribution_whose_end_waits_for_it();
  an_unordered_task_passes_the_opening_of_a_view();
  an_unordered_task_passes_the_closing_of_a_view();
  if (HAS_1_4) an_unordered_task_waits_for_its_own_view(0);
  if (HAS_1_4) an_unordered_task_waits_for_its_own_view(1);
  a_blocked_task_gets_further_dependencies(0);
  a_blocked_task_gets_further_dependencies(1);
  an_edge_races_with_its_predecessors_end();
  a_long_chain_without_kernels_needs_no_stack();
  a_held_end_keeps_successors_back();
  a_held_end_leaves_the_data_to_unordered_tasks(0);
  a_held_end_leaves_the_data_to_unordered_tasks(1);
  stop_counters();
  return 0;
}
