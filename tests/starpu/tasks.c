/* A task's life: callbacks, waits, resubmission, and the choice of a worker. */
#include "counters.h"

static char events[16];
static int event_count;

static void note(void* letter) { events[COUNT(event_count) - 1] = *(char*)letter; }
static void note_kernel(void* buffers[], void* letter) {
  (void)buffers;
  CHECK(starpu_task_get_current()->cl_arg == letter && starpu_worker_get_id() >= 0);
  note(letter);
}
static struct starpu_codelet noting = {.cpu_funcs = {note_kernel}};

static void count_kernel(void* buffers[], void* calls) {
  (void)buffers;
  count_call(calls);
}
static struct starpu_codelet counting = {.cpu_func = count_kernel};

static void callbacks_come_in_order(void) {
  struct starpu_task* task = starpu_task_create();
  task->cl = &noting;
  task->cl_arg = "k";
  task->prologue_callback_func = task->prologue_callback_pop_func = task->callback_func = note;
  task->prologue_callback_arg = "r";
  task->prologue_callback_pop_arg = "p";
  task->callback_arg = "c";
#if HAS_1_4
  task->epilogue_callback_func = note;
  task->epilogue_callback_arg = "e";
#endif
  task->synchronous = 1;
  CHECK(starpu_task_submit(task) == 0);
  CHECK(strcmp(events, HAS_1_4 ? "rpkec" : "rpkc") == 0);
}

static void add_a_callback(void* buffers[], void* calls) {
  (void)buffers;
  struct starpu_task* task = starpu_task_get_current();
  CHECK(task->status == STARPU_TASK_RUNNING);
  task->callback_func = count_call;
  task->callback_arg = calls;
}

static void callbacks_need_no_kernel_and_may_come_from_one(void) {
  struct starpu_codelet codelet = {.cpu_funcs = {add_a_callback}};
  int calls = 0;
  struct starpu_task* empty = starpu_task_create();
  empty->prologue_callback_pop_func = count_call;
  empty->prologue_callback_pop_arg = &calls;
  struct starpu_task* late = starpu_task_create();
  late->cl = &codelet;
  late->cl_arg = &calls;
  CHECK(starpu_task_submit(empty) == 0 && starpu_task_submit(late) == 0);
  CHECK(starpu_task_insert(&codelet, STARPU_CL_ARGS_NFREE, &calls, sizeof calls, 0) == 0);
  CHECK(starpu_task_wait_for_all() == 0 && calls == 3);
}

static void submit_another(void* calls) {
  CHECK(starpu_task_get_current()->callback_arg == calls);
  if (LOAD(*(int*)calls) == 200) return;
  struct starpu_task* task = starpu_task_create();
  task->cl = &counting;
  task->cl_arg = task->callback_arg = calls;
  task->callback_func = submit_another;
  CHECK(starpu_task_submit(task) == 0);
}

static void waiting_covers_what_callbacks_submit(void) {
  int calls = 0;
  struct starpu_task* first = starpu_task_create();
  first->callback_func = submit_another;
  first->callback_arg = &calls;
  CHECK(starpu_task_submit(first) == 0 && starpu_task_wait_for_all() == 0);
  CHECK(calls == 200 && starpu_task_nsubmitted() == 0);
}

#if HAS_1_4
static void a_task_is_given_up_before_or_after_its_submission(void) {
  unsigned x = 1;
  starpu_data_handle_t handle = counter(&x);
  struct starpu_task* early = task_on(&add_1, handle, NULL);
  early->destroy = 0;
  starpu_task_set_destroy(early);
  struct starpu_task* late = task_on(&triple, handle, NULL);
  late->destroy = 0;
  CHECK(early->destroy && starpu_task_submit(early) == 0 && starpu_task_submit(late) == 0);
  starpu_task_set_destroy(late);
  starpu_data_unregister(handle);
  CHECK(x == 6);
}
#endif

#if HAS_1_4
static void submit_again(void* kept) {
  struct starpu_task* task = kept;
  CHECK(task->status == STARPU_TASK_FINISHED && starpu_task_submit(task) == 0);
  starpu_data_release(task->handles[0]);
}

static void a_task_has_ended_once_its_data_is_free(void) {
  unsigned x = 0;
  starpu_data_handle_t handle = counter(&x);
  struct starpu_task* task = task_on(&add_1, handle, NULL);
  task->destroy = 0;
  starpu_pause();
  CHECK(starpu_task_submit(task) == 0 && starpu_data_acquire_cb(handle, STARPU_R, submit_again, task) == 0);
  starpu_resume();
  CHECK(starpu_task_wait_for_all() == 0);
  starpu_task_destroy(task);
  starpu_data_unregister(handle);
  CHECK(x == 2);
}

static int first_calls, second_calls;
static struct starpu_codelet first_codelet, second_codelet;
static void call_first(void* unused) { (void)unused, ++first_calls; }
static void call_second(void* unused) { (void)unused, ++second_calls; }
static void submit_with_another_codelet(void* kept) {
  ((struct starpu_task*)kept)->cl = &second_codelet;
  submit_again(kept);
}

static void each_submission_calls_back_through_its_own_codelet(void) {
  enum { rounds = 200 };
  unsigned x = 0;
  starpu_data_handle_t handle = counter(&x);
  first_codelet = second_codelet = add_1;
  first_codelet.callback_func = call_first;
  second_codelet.callback_func = call_second;
  for (int round = 0; round != rounds; ++round) {
    struct starpu_task* task = task_on(&first_codelet, handle, NULL);
    task->destroy = 0;
    starpu_pause();
    CHECK(starpu_task_submit(task) == 0 &&
          starpu_data_acquire_cb(handle, STARPU_R, submit_with_another_codelet, task) == 0);
    starpu_resume();
    CHECK(starpu_task_wait_for_all() == 0);
    starpu_task_destroy(task);
  }
  starpu_data_unregister(handle);
  CHECK(first_calls == rounds && second_calls == rounds);
}

static struct starpu_codelet short_lived;
static void count_wrongly(void* calls) { *(int*)calls = -1; }
static void end_the_codelet(void* handle) {
  short_lived.callback_func = count_wrongly;
  starpu_data_release(handle);
}

/* A program often keeps a codelet on its stack, and returns as soon as it has the data back. */
static void a_codelet_may_end_once_its_data_is_free(int has_callback, int is_kept) {
  unsigned x = 0;
  int calls = 0;
  starpu_data_handle_t handle = counter(&x);
  short_lived = add_1;
  short_lived.callback_func = has_callback ? count_call : NULL;
  struct starpu_task* task = task_on(&short_lived, handle, NULL);
  task->callback_arg = &calls;
  task->destroy = !is_kept;
  starpu_pause();
  CHECK(starpu_task_submit(task) == 0);
  CHECK(starpu_data_acquire_cb(handle, STARPU_R, end_the_codelet, handle) == 0);
  starpu_resume();
  CHECK(starpu_task_wait_for_all() == 0);
  if (is_kept) starpu_task_destroy(task);
  starpu_data_unregister(handle);
  CHECK(x == 1 && calls == has_callback);
}
#endif

static void a_kept_task_runs_again(void) {
  unsigned x = 0;
  starpu_data_handle_t handle = counter(&x);
  struct starpu_task task;
  starpu_task_init(&task);
  task.cl = &add_1;
  task.handles[0] = handle;
  task.detach = 0;
  for (int round = 0; round < 5; round++) {
    CHECK(starpu_task_submit(&task) == 0 && starpu_task_wait(&task) == 0);
    CHECK(task.status == STARPU_TASK_FINISHED);
  }
  starpu_task_clean(&task);
  starpu_data_unregister(handle);
  CHECK(x == 5);
}

static void stop_at_50(void* calls) {
  if (COUNT(*(int*)calls) == 50) starpu_task_get_current()->regenerate = 0;
}

static void a_task_regenerates_until_told(void) {
  unsigned x = 0;
  int calls = 0;
  starpu_data_handle_t handle = counter(&x);
  starpu_data_set_sequential_consistency_flag(handle, 0);
  struct starpu_task* task = task_on(&add_1, handle, NULL);
  task->regenerate = 1;
  task->destroy = 0;
  task->callback_func = stop_at_50;
  task->callback_arg = &calls;
  CHECK(starpu_task_submit(task) == 0 && starpu_task_wait_for_all() == 0);
  starpu_task_destroy(task);
  starpu_data_unregister(handle);
  CHECK(x == 50 && calls == 50);
}

static void first_choice(void* buffers[], void* result) {
  (void)buffers;
  *(int*)result = 100 + starpu_worker_get_id();
}
static void second_choice(void* buffers[], void* result) {
  (void)buffers;
  *(int*)result = 200 + starpu_worker_get_id();
}
static int only_the_second_on_worker_1(unsigned worker, struct starpu_task* task, unsigned implementation) {
  (void)task;
  return worker == 1 && implementation == 1;
}

#if HAS_1_4
static void note_worker(void* worker) { *(int*)worker = starpu_worker_get_id(); }

static void the_nop_codelet_runs_on_a_worker(void) {
  int worker = -1;
  CHECK(starpu_task_insert(&starpu_codelet_nop, STARPU_EXECUTE_ON_WORKER, 1, STARPU_CALLBACK_WITH_ARG_NFREE,
                           note_worker, &worker, 0) == 0);
  CHECK(starpu_task_wait_for_all() == 0 && worker == 1);
}
#endif

static void a_task_chooses_its_worker(void) {
  struct starpu_codelet codelet = {.cpu_funcs = {first_choice}};
  int result = 0;
  for (int worker = 0; worker < 3; worker++) {
    struct starpu_task* task = starpu_task_create();
    task->cl = &codelet;
    task->cl_arg = &result;
    task->execute_on_a_specific_worker = 1;
    task->workerid = (unsigned)worker;
    CHECK(starpu_task_submit(task) == 0 && starpu_task_wait_for_all() == 0 && result == 100 + worker);
  }
  codelet = (struct starpu_codelet){.can_execute = only_the_second_on_worker_1,
                                    .cpu_funcs = {first_choice, second_choice}};
  CHECK(starpu_task_insert(&codelet, STARPU_CL_ARGS_NFREE, &result, sizeof result, 0) == 0);
  CHECK(starpu_task_wait_for_all() == 0 && result == 201);

  codelet = (struct starpu_codelet){.cuda_funcs = {first_choice}};
  struct starpu_task* task = starpu_task_create();
  task->cl = &codelet;
  CHECK(starpu_task_submit(task) == -ENODEV);
  task->destroy = 0;
  starpu_task_destroy(task);
}

static void add_all(void* buffers[], void* argument) {
  (void)argument;
  for (unsigned i = 1; i < STARPU_TASK_GET_NBUFFERS(starpu_task_get_current()); i++)
    NUMBER(buffers[0]) += NUMBER(buffers[i]);
}

static void a_codelet_s_where_counts_at_submission(void) {
  struct starpu_codelet codelet = {.where = STARPU_CPU, .cpu_funcs = {count_kernel}};
  int calls = 0;
  struct starpu_task* task = starpu_task_create();
  task->cl = &codelet;
  task->cl_arg = &calls;
  task->use_tag = 1;
  task->tag_id = 2;
  starpu_tag_declare_deps(2, 1, (starpu_tag_t)1);
  CHECK(starpu_task_submit(task) == 0);
  codelet.where = STARPU_CUDA;
  starpu_tag_notify_from_apps(1);
  CHECK(starpu_task_wait_for_all() == 0 && calls == 1);
}

static void a_task_has_many_buffers_and_repeats(void) {
  enum { many = 3 * STARPU_NMAXBUFS };
  struct starpu_codelet codelet = {.cpu_funcs = {add_all}, .nbuffers = STARPU_VARIABLE_NBUFFERS};
  unsigned numbers[3] = {0, 1, 100};
  starpu_data_handle_t handles[3] = {counter(numbers), counter(numbers + 1), counter(numbers + 2)};
  struct starpu_task* task = starpu_task_create();
  task->cl = &codelet;
  task->nbuffers = many + 1;
  task->dyn_handles = malloc(sizeof(starpu_data_handle_t[many + 1]));
  task->dyn_modes = malloc((many + 1) * sizeof *task->dyn_modes);
  for (int i = 0; i <= many; i++) {
    STARPU_TASK_SET_HANDLE(task, handles[i == 0 ? 0 : 1 + i % 2], i);
    STARPU_TASK_SET_MODE(task, i == 0 ? STARPU_RW : STARPU_R, i);
  }
#if HAS_1_4
  struct starpu_task* original = task;
  task = starpu_task_dup(original);
  starpu_task_destroy(original);
#endif
  CHECK(starpu_task_submit(task) == 0);
  for (int i = 0; i < 3; i++) starpu_data_unregister(handles[i]);
  CHECK(numbers[0] == 101 * many / 2);
}

static void count_buffers(void* buffers[], void* count) {
  for (int i = 0; i < STARPU_NMAXBUFS; i++) *(int*)count += buffers[i] != NULL;
}

static void a_kernel_s_buffers_end_with_nulls(void) {
  struct starpu_codelet codelet = {.cpu_funcs = {count_buffers}, .nbuffers = STARPU_VARIABLE_NBUFFERS};
  unsigned x = 0;
  starpu_data_handle_t handle = counter(&x);
  struct starpu_data_descr all[STARPU_NMAXBUFS];
  for (int i = 0; i < STARPU_NMAXBUFS; i++) all[i] = (struct starpu_data_descr){handle, STARPU_R};
  for (int round = 0; round < 2 * STARPU_NMAXBUFS; round++) {
    const int passed = STARPU_NMAXBUFS - round / 2;
    int found = 0;
    CHECK(starpu_task_insert(&codelet, STARPU_DATA_MODE_ARRAY, all, passed, STARPU_CL_ARGS_NFREE, &found,
                             sizeof found, STARPU_TASK_SYNCHRONOUS, round % 2, 0) == 0);
    CHECK(starpu_task_wait_for_all() == 0 && found == passed);
  }
  starpu_data_unregister(handle);
}

static void compare_interfaces(void* buffers[], void* argument) {
  (void)argument;
  struct starpu_task* task = starpu_task_get_current();
  for (unsigned i = 0; i < STARPU_TASK_GET_NBUFFERS(task); i++)
    CHECK((task->dyn_handles != NULL ? task->dyn_interfaces : task->interfaces)[i] == buffers[i]);
  NUMBER(buffers[0])++;
}

static void a_task_shows_its_interfaces(void) {
  enum { many = 2 * STARPU_NMAXBUFS + 1 };
  struct starpu_codelet codelet = {.cpu_funcs = {compare_interfaces}, .nbuffers = STARPU_VARIABLE_NBUFFERS};
  unsigned x = 0, y = 0;
  struct starpu_data_descr all[many] = {{counter(&x), STARPU_RW}, {counter(&y), STARPU_R}};
  starpu_data_handle_t scratch = counter(NULL);
  for (int i = 2; i < many; i++) all[i] = all[1];
  CHECK(starpu_task_insert(&codelet, STARPU_DATA_MODE_ARRAY, all, 2, 0) == 0);
  CHECK(starpu_task_insert(&codelet, STARPU_DATA_MODE_ARRAY, all, many, 0) == 0);
  CHECK(starpu_task_insert(&codelet, STARPU_RW, all[0].handle, STARPU_SCRATCH, scratch, 0) == 0);
  CHECK(starpu_data_acquire(all[0].handle, STARPU_RW) == 0);
  struct starpu_task* blocked = starpu_task_build(&codelet, STARPU_DATA_MODE_ARRAY, all, 2, 0);
  CHECK(starpu_task_submit(blocked) == 0 && &NUMBER(blocked->interfaces[1]) == &y);
  starpu_data_release(all[0].handle);
  for (int i = 0; i < 2; i++) starpu_data_unregister(all[i].handle);
  starpu_data_unregister(scratch);
  CHECK(x == 4);
}

static void keep_argument(void* buffers[], void* packed) {
  (void)buffers;
  void** place;
  starpu_codelet_unpack_args(packed, &place, NULL);
  CHECK(starpu_task_get_current()->cl_arg == packed);
  starpu_task_get_current()->cl_arg_free = 0;
  *place = packed;
}

static void a_kernel_takes_its_packed_values_over(void) {
  struct starpu_codelet codelet = {.cpu_funcs = {keep_argument}};
  void* kept[20];
  for (int i = 0; i < 20; i++) {
    void** place = &kept[i];
    CHECK(starpu_task_insert(&codelet, STARPU_VALUE, &place, sizeof place, STARPU_VALUE, &i, sizeof i, 0) ==
          0);
  }
  CHECK(starpu_task_wait_for_all() == 0 && codelet.where == STARPU_CPU);
  for (int i = 0; i < 20; i++) {
    void** place;
    int number;
    starpu_codelet_unpack_args(kept[i], &place, &number);
    CHECK(place == &kept[i] && number == i);
    free(kept[i]);
  }
}

static void a_codelet_s_runs_are_displayed(void) {
  struct starpu_codelet codelet = {.cpu_funcs = {count_kernel}, .name = "counted"};
  int calls = 0;
  for (int i = 0; i < 4; i++) {
    CHECK(starpu_task_insert(&codelet, STARPU_CL_ARGS_NFREE, &calls, sizeof calls, STARPU_EXECUTE_ON_WORKER,
                             i == 0 ? 2 : 1, STARPU_TASK_SYNCHRONOUS, i % 2, 0) == 0);
  }
  CHECK(starpu_task_wait_for_all() == 0);
  FILE* text = tmpfile();
  const int original = dup(STDERR_FILENO);
  CHECK(text != NULL && original >= 0 && dup2(fileno(text), STDERR_FILENO) >= 0);
  starpu_codelet_display_stats(&codelet);
  CHECK(dup2(original, STDERR_FILENO) >= 0 && close(original) == 0);
  CHECK(was_written(
      text, "codelet counted\n\tCPU 0 -> 0 / 4 (0.00 %)\n\tCPU 1 -> 3 / 4 (75.00 %)\n\tCPU 2 -> 1 / 4"));
}

static void wait_for_flag(void* buffers[], void* flag) {
  (void)buffers;
  while (!LOAD(*(int*)flag)) usleep(100);
}

static void ready_tasks_are_those_that_wait_for_none(void) {
  struct starpu_codelet waiting = {.cpu_funcs = {wait_for_flag}, .nbuffers = 1, .modes = {STARPU_RW}};
  unsigned x = 0, y = 0;
  int may_end = 0;
  starpu_data_handle_t chained = counter(&x), gated = counter(&y);
  CHECK(starpu_task_wait_for_all() == 0 && starpu_task_wait_for_no_ready() == 0 && starpu_task_nready() == 0);
  CHECK(starpu_task_insert(&waiting, STARPU_RW, chained, STARPU_CL_ARGS_NFREE, &may_end, sizeof may_end, 0) ==
        0);
  for (int i = 0; i < 50; i++) run(&add_1, chained);
  starpu_tag_declare_deps(31, 1, (starpu_tag_t)30);
  CHECK(starpu_task_insert(&add_1, STARPU_RW, gated, STARPU_TAG, (starpu_tag_t)31, 0) == 0);
  run(&add_1, gated);
  CHECK(starpu_task_nready() == 1);
  STORE(may_end, 1);
  CHECK(starpu_task_wait_for_no_ready() == 0 && starpu_task_nready() == 0 && x == 50 && y == 0);
  starpu_tag_notify_from_apps(30);
  starpu_data_unregister(chained);
  starpu_data_unregister(gated);
  CHECK(y == 2);
}

#if HAS_1_4
static void successors_come_by_data_tags_and_declarations(void) {
  unsigned x = 1;
  starpu_data_handle_t handle = counter(&x);
  struct starpu_task *first = task_on(&add_1, handle, NULL), *empty = starpu_task_create(), *found[4];
  const int value = 42;
  struct starpu_codelet reading = {.cpu_funcs = {wait_for_flag}, .nbuffers = 1, .modes = {STARPU_R}};
  starpu_pause();
  CHECK(starpu_task_submit(first) == 0 && starpu_task_get_task_succs(first, 0, NULL) == 0);
  CHECK(starpu_task_insert(&reading, STARPU_R, handle, STARPU_VALUE, &value, sizeof value, STARPU_NAME,
                           "reader", 0) == 0);
  run(&triple, handle);
  starpu_task_declare_deps(empty, 1, first);
  CHECK(starpu_task_get_task_succs(first, 0, NULL) == 2 && starpu_task_get_task_succs(first, 1, found) == 1);
  CHECK(starpu_task_get_task_scheduled_succs(first, 4, found) == 1 && strcmp(found[0]->name, "reader") == 0);
  int unpacked = 0;
  starpu_codelet_unpack_args(found[0]->cl_arg, &unpacked);
  CHECK(unpacked == value && starpu_task_get_task_succs(found[0], 4, found) == 1 && found[0]->cl == &triple);
  CHECK(starpu_task_get_job_id(first) != starpu_task_get_job_id(empty));
  CHECK(starpu_task_get_job_id(first) == starpu_task_get_job_id(first));

  struct starpu_task* tagged = starpu_task_build(NULL, STARPU_TAG, (starpu_tag_t)41, 0);
  empty->use_tag = 1;
  empty->tag_id = 40;
  starpu_tag_declare_deps(41, 1, (starpu_tag_t)40);
  CHECK(starpu_task_submit(tagged) == 0 && starpu_task_submit(empty) == 0);
  CHECK(starpu_task_get_task_succs(empty, 4, found) == 1 && found[0] == tagged);
  starpu_resume();
  starpu_data_unregister(handle);
  CHECK(starpu_task_wait_for_all() == 0 && x == 6);
}

static void succeed_at_the_third_attempt(void* buffers[], void* attempts) {
  const int attempt = COUNT(*(int*)attempts);
  NUMBER(buffers[0]) = attempt == 3 ? NUMBER(buffers[1]) + 1 : 1000;
  if (attempt != 3) starpu_task_ft_failed(starpu_task_get_current());
}

static void give_up_after_two(void* meta_task) {
  struct starpu_task* attempt = starpu_task_get_current();
  CHECK(attempt != meta_task && attempt->failed);
  if (*(int*)attempt->cl_arg == 2) {
    starpu_task_ft_success(meta_task);
  } else {
    CHECK(starpu_task_submit_nodeps(starpu_task_ft_create_retry(meta_task, attempt, give_up_after_two)) == 0);
  }
}

static void a_failed_task_is_retried(void (*check)(void*), int expected_attempts, unsigned expected) {
  struct starpu_codelet flaky = {
      .cpu_funcs = {succeed_at_the_third_attempt}, .nbuffers = 2, .modes = {STARPU_W, STARPU_R}};
  unsigned x = 1;
  int attempts = 0, calls = 0;
  starpu_data_handle_t input = counter(&x), output = counter(NULL);
  run(&triple, input);
  CHECK(starpu_task_insert(&flaky, STARPU_W, output, STARPU_R, input, STARPU_CL_ARGS_NFREE, &attempts,
                           sizeof attempts, STARPU_PROLOGUE_CALLBACK, starpu_task_ft_prologue,
                           STARPU_PROLOGUE_CALLBACK_ARG_NFREE, check, STARPU_CALLBACK_WITH_ARG_NFREE,
                           count_call, &calls, 0) == 0);
  run(&set_to_0, input);
  starpu_data_unregister_submit(input);
  run(&triple, output);
  CHECK(value_of(output) == 3 * expected && starpu_task_wait_for_all() == 0);
  CHECK(attempts == expected_attempts && calls == 1);
  starpu_data_unregister(output);
}

static void a_task_without_dependencies_waits_for_nothing(void) {
  unsigned x = 1;
  starpu_data_handle_t handle = counter(&x);
  CHECK(starpu_data_acquire(handle, STARPU_RW) == 0);
  struct starpu_task* task = task_on(&triple, handle, NULL);
  task->synchronous = task->use_tag = 1;
  task->tag_id = 51;
  starpu_tag_declare_deps(51, 1, (starpu_tag_t)50);
  CHECK(starpu_task_submit_nodeps(task) == 0 && x == 3 && starpu_tag_wait(51) == 0);
  starpu_data_release(handle);
  starpu_data_unregister(handle);
}

static int is_below_10(void* buffer, void* number) {
  (void)buffer;
  return *(unsigned*)number < 10;
}

static void an_epoch_is_decided_once_the_last_has_ended(void) {
  unsigned x = 0;
  int calls = 0;
  starpu_data_handle_t handle = counter(&x);
  struct starpu_transaction* transaction = starpu_transaction_open(is_below_10, &x);
  CHECK(transaction != NULL);
  for (int epoch = 0; epoch < 8; epoch++) {
    if (epoch != 0) starpu_transaction_next_epoch(transaction, &x);
    for (int i = 0; i < 4; i++) {
      CHECK(starpu_task_insert(&add_1, STARPU_RW, handle, STARPU_TRANSACTION, transaction,
                               STARPU_CALLBACK_WITH_ARG_NFREE, count_call, &calls, 0) == 0);
    }
  }
  starpu_transaction_close(transaction);
  CHECK(starpu_task_wait_for_all() == 0 && x == 12 && calls == 32);
  starpu_data_unregister(handle);
}
#endif

static void a_prefetch_from_nowhere_needs_no_worker(void) {
  unsigned x = 0;
  starpu_data_handle_t handle = counter(&x);
  CHECK(starpu_task_wait_for_all() == 0);
  starpu_pause();
  CHECK(starpu_data_prefetch_on_node(handle, STARPU_MAIN_RAM, 1) == 0 && starpu_task_nsubmitted() == 0);
  starpu_data_unregister(handle);
  starpu_resume();
}

static void a_duplicate_is_another_task(void) {
  int calls = 0;
  struct starpu_task* task = starpu_task_create();
  task->cl = &counting;
  task->cl_arg = &calls;
  struct starpu_task* duplicate = starpu_task_dup(task);
  CHECK(starpu_task_submit(task) == 0 && starpu_task_submit(duplicate) == 0);
  CHECK(starpu_task_wait_for_all() == 0 && calls == 2);
}

static void paused_workers_take_nothing(void) {
  int calls = 0;
  starpu_pause();
  starpu_pause();
  for (int i = 0; i < 20; i++)
    CHECK(starpu_task_insert(&counting, STARPU_CL_ARGS_NFREE, &calls, sizeof calls, 0) == 0);
  starpu_resume();
  /* StarPU 1.3's workers may each take one more. */
  CHECK(!HAS_1_4 || (LOAD(calls) == 0 && starpu_task_nsubmitted() == 20));
  starpu_resume();
  CHECK(starpu_task_wait_for_all() == 0 && calls == 20);
}

#if HAS_1_4
static void the_limit_holds_submission_back(void) {
  unsigned x = 0;
  starpu_data_handle_t handle = counter(&x);
  starpu_set_limit_min_submitted_tasks(4);
  starpu_set_limit_max_submitted_tasks(8);
  for (int i = 0; i < 500; i++) {
    run(&add_1, handle);
    CHECK(starpu_task_nsubmitted() <= 9);
  }
  starpu_set_limit_max_submitted_tasks(-1);
  starpu_data_unregister(handle);
  CHECK(x == 500);
}

static void wait_inside(void* buffers[], void* argument) {
  (void)buffers, (void)argument;
  starpu_task_wait_for_all();
}

static void wait_in_a_kernel(void) {
  struct starpu_codelet codelet = {.cpu_funcs = {wait_inside}};
  start_counters(0, NULL);
  CHECK(starpu_task_insert(&codelet, 0) == 0 && starpu_task_wait_for_all() == 0);
}

static void submit_too_early(void) { CHECK(starpu_task_submit(starpu_task_create()) == 0); }

static void submit_without_a_handle(void) {
  start_counters(0, NULL);
  run(&add_1, NULL);
}
#endif

int main(void) {
#if HAS_1_4
  CHECK_REFUSES(wait_in_a_kernel, "a kernel or a callback may not block");
  CHECK_REFUSES(submit_too_early, "call starpu_init first");
  CHECK_REFUSES(submit_without_a_handle, "the handle is NULL");
#endif
  start_counters(0, NULL);
  callbacks_come_in_order();
  callbacks_need_no_kernel_and_may_come_from_one();
  waiting_covers_what_callbacks_submit();
#if HAS_1_4
  a_task_is_given_up_before_or_after_its_submission();
#endif
#if HAS_1_4
  a_task_has_ended_once_its_data_is_free();
  each_submission_calls_back_through_its_own_codelet();
  for (int variant = 0; variant != 4; ++variant)
    a_codelet_may_end_once_its_data_is_free(variant % 2, variant / 2);
#endif
  a_kept_task_runs_again();
  a_task_regenerates_until_told();
#if HAS_1_4
  the_nop_codelet_runs_on_a_worker();
#endif
  a_task_chooses_its_worker();
  a_codelet_s_where_counts_at_submission();
  a_task_has_many_buffers_and_repeats();
  a_kernel_s_buffers_end_with_nulls();
  a_task_shows_its_interfaces();
  a_kernel_takes_its_packed_values_over();
  a_codelet_s_runs_are_displayed();
  ready_tasks_are_those_that_wait_for_none();
#if HAS_1_4
  successors_come_by_data_tags_and_declarations();
  a_failed_task_is_retried(NULL, 3, 4);
  a_failed_task_is_retried(give_up_after_two, 2, 1000);
  a_task_without_dependencies_waits_for_nothing();
  an_epoch_is_decided_once_the_last_has_ended();
#endif
  a_prefetch_from_nowhere_needs_no_worker();
  a_duplicate_is_another_task();
  paused_workers_take_nothing();
#if HAS_1_4
  the_limit_holds_submission_back();
#endif
  stop_counters();
  return 0;
}
