/* Variadic insertion, and packed values. */
#include <starpu.h>

#include "check.h"

#define POINTER(type, address) ((type*)(address)) /* NOLINT */

enum { MANY = 40 };
static int numbers[MANY];
static starpu_data_handle_t handles[MANY];

static void register_numbers(void) {
  for (int i = 0; i < MANY; i++) {
    numbers[i] = i;
    starpu_variable_data_register(&handles[i], STARPU_MAIN_RAM, (uintptr_t)&numbers[i], sizeof(int));
  }
}

static int value_of(int index) {
  CHECK(starpu_data_acquire(handles[index], STARPU_RW) == 0);
  const int value = numbers[index];
  numbers[index] = index;
  starpu_data_release(handles[index]);
  return value;
}

static int* number_in(void* buffer) { return POINTER(int, STARPU_VARIABLE_GET_PTR(buffer)); }

/* The first buffer gets the sum of the others, each times its position. */
static void weigh(void* buffers[], void* argument) {
  CHECK(argument == NULL);
  struct starpu_task* task = starpu_task_get_current();
  CHECK(STARPU_TASK_GET_MODE(task, 0) == STARPU_RW);
  for (unsigned i = 1; i < STARPU_TASK_GET_NBUFFERS(task); i++) {
    CHECK(STARPU_TASK_GET_MODE(task, i) == STARPU_R && STARPU_TASK_GET_HANDLE(task, i) == handles[i]);
    *number_in(buffers[0]) += (int)i * *number_in(buffers[i]);
  }
}

static int weight_of(int count) { return (count - 1) * count * (2 * count - 1) / 6; }

static struct starpu_codelet weigh_any = {.cpu_funcs = {weigh}, .nbuffers = STARPU_VARIABLE_NBUFFERS};
static struct starpu_codelet weigh_three = {
    .cpu_funcs = {weigh}, .nbuffers = 3, .modes = {STARPU_RW, STARPU_R, STARPU_R}, .name = "weigh"};

static void handles_come_singly_and_in_arrays(void) {
  CHECK(starpu_task_insert(&weigh_three, STARPU_RW, handles[0], STARPU_R, handles[1], STARPU_R, handles[2],
                           0) == 0);
  CHECK(starpu_insert_task(&weigh_three, STARPU_RW, handles[0], STARPU_DATA_ARRAY, handles + 1, 2, 0) == 0);
  CHECK(starpu_task_insert(&weigh_three, STARPU_DATA_ARRAY, handles, 3, 0) == 0);
  CHECK(value_of(0) == 3 * weight_of(3));

  struct starpu_data_descr read[MANY];
  enum starpu_data_access_mode modes[MANY];
  for (int i = 0; i < MANY; i++)
    read[i] = (struct starpu_data_descr){handles[i], modes[i] = i == 0 ? STARPU_RW : STARPU_R};
  for (int count = 1; count <= MANY; count++) {
    struct starpu_codelet fixed = {.cpu_funcs = {weigh}, .nbuffers = count, .dyn_modes = modes};
    CHECK(starpu_task_insert(&weigh_any, STARPU_RW, handles[0], STARPU_DATA_MODE_ARRAY, read + 1, count - 1,
                             0) == 0);
    CHECK(starpu_task_insert(&fixed, STARPU_DATA_ARRAY, handles, count, 0) == 0);
    CHECK(starpu_task_wait_for_all() == 0 && value_of(0) == 2 * weight_of(count));
  }
}

static void a_codelet_without_modes_takes_those_of_the_call(void) {
  static struct starpu_codelet codelet = {.cpu_funcs = {weigh}, .nbuffers = 2};
  CHECK(starpu_task_insert(&codelet, STARPU_RW, handles[0], STARPU_R, handles[1], 0) == 0);
  CHECK(codelet.modes[0] == STARPU_RW && codelet.modes[1] == STARPU_R && value_of(0) == 1);
}

static void hold_and_release(struct starpu_task* task) {
  starpu_task_end_dep_add(task, 1);
  starpu_task_end_dep_release(task);
}

static void add_bytes(void* buffers[], void* argument) {
  char small;
  double middle;
  unsigned char large[1000];
  size_t length;
  starpu_codelet_unpack_args(argument, &small, &middle, &length, large);
  *number_in(buffers[0]) += small + (int)middle;
  for (size_t i = 0; i < length; i++) *number_in(buffers[0]) += large[i];
  if (length % 2 == 0) return;
  const struct starpu_task* task = starpu_task_get_current();
  const size_t used = sizeof(int) + 5 * sizeof(size_t) + 9 + length;
  CHECK(task->cl_arg_size >= used && memcmp(task->cl_arg, argument, used) == 0);
  if (length % 4 == 3) hold_and_release(starpu_task_get_current());
  CHECK(strcmp(task->name, "add") == 0 && task->flops == 2.5 && task->priority == 1);
}

static void values_of_every_size_are_copied_during_the_call(void) {
  static struct starpu_codelet codelet = {.cpu_funcs = {add_bytes}, .nbuffers = 1, .modes = {STARPU_RW}};
  int expected = 0;
  CHECK(starpu_data_acquire(handles[0], STARPU_RW) == 0);
  for (size_t length = 0; length < 1000; length += length < 600 ? 1 : 50) {
    const char small = (char)(length % 100);
    const double middle = 3;
    unsigned char large[1000];
    memset(large, small, sizeof large);
    CHECK(starpu_task_insert(&codelet, STARPU_VALUE, &small, sizeof small, STARPU_RW, handles[0],
                             STARPU_VALUE, &middle, sizeof middle, STARPU_VALUE, &length, sizeof length,
                             STARPU_VALUE, large, length, STARPU_NAME, "add", STARPU_FLOPS, 2.5,
                             STARPU_PRIORITY, 1, STARPU_CALLBACK, NULL, STARPU_EXECUTE_ON_WORKER, -1,
                             STARPU_EXECUTE_ON_NODE, 3, STARPU_EXECUTE_ON_DATA, handles[1],
                             STARPU_POSSIBLY_PARALLEL, 0U, 0) == 0);
    expected += small + 3 + small * (int)length;
  }
  starpu_data_release(handles[0]);
  CHECK(value_of(0) == expected);
}

static void add_argument(void* buffers[], void* argument) { *number_in(buffers[0]) += *(int*)argument; }
static struct starpu_codelet add_codelet = {.cpu_funcs = {add_argument}, .nbuffers = 1, .modes = {STARPU_RW}};

static int* new_number(int value) {
  int* number = malloc(sizeof value);
  CHECK(number != NULL);
  *number = value;
  return number;
}

static void a_ready_made_argument_is_passed_as_it_is(void) {
  int kept = 20;
  CHECK(starpu_task_insert(&add_codelet, STARPU_RW, handles[0], STARPU_CL_ARGS, new_number(3), sizeof(int),
                           0) == 0);
  CHECK(starpu_task_insert(&add_codelet, STARPU_RW, handles[0], STARPU_CL_ARGS_NFREE, &kept, sizeof kept,
                           0) == 0);
  CHECK(starpu_task_build(&add_codelet, STARPU_RW, handles[0], STARPU_CL_ARGS_NFREE, &kept, sizeof kept,
                          STARPU_VALUE, &kept, sizeof kept, 0) == NULL);
  CHECK(value_of(0) == 23);
}

static int steps;
static void note_step(void* digit) { steps = steps * 10 + *(int*)digit; }

static void callbacks_get_their_arguments(void) {
  int digits[] = {4, 5, 6, 7};
  CHECK(starpu_task_insert(&weigh_any, STARPU_RW, handles[0], STARPU_CALLBACK, note_step, STARPU_CALLBACK_ARG,
                           new_number(3), STARPU_PROLOGUE_CALLBACK, note_step, STARPU_PROLOGUE_CALLBACK_ARG,
                           new_number(1), STARPU_PROLOGUE_CALLBACK_POP, note_step,
                           STARPU_PROLOGUE_CALLBACK_POP_ARG, new_number(2), STARPU_TASK_SYNCHRONOUS, 1,
                           0) == 0);
  CHECK(steps == 123);
  CHECK(starpu_task_insert(&weigh_any, STARPU_RW, handles[0], STARPU_CALLBACK, note_step,
                           STARPU_CALLBACK_ARG_NFREE, &digits[2], STARPU_PROLOGUE_CALLBACK, note_step,
                           STARPU_PROLOGUE_CALLBACK_ARG_NFREE, &digits[0], STARPU_PROLOGUE_CALLBACK_POP,
                           note_step, STARPU_PROLOGUE_CALLBACK_POP_ARG_NFREE, &digits[1], 0) == 0);
  CHECK(starpu_task_wait_for_all() == 0 && steps == 123456);
  CHECK(starpu_task_insert(NULL, STARPU_CALLBACK_WITH_ARG_NFREE, note_step, &digits[3], 0) == 0);
  CHECK(starpu_task_wait_for_all() == 0 && steps == 1234567);
  CHECK(starpu_task_insert(&weigh_any, STARPU_RW, handles[0], STARPU_CALLBACK_WITH_ARG, note_step,
                           new_number(8), 0) == 0);
  CHECK(starpu_task_wait_for_all() == 0 && steps == 12345678);
}

static void discard(struct starpu_task* task) {
  task->destroy = 0;
  starpu_task_destroy(task);
}

static void keywords_set_the_tasks_fields(void) {
  unsigned char ordered[] = {1};
  uint32_t workers[] = {1};
  struct starpu_task* task = starpu_task_build(
      &weigh_any, STARPU_W, handles[4], STARPU_TAG, (starpu_tag_t)1 << 40, STARPU_EXECUTE_WHERE, STARPU_CPU,
      STARPU_SCHED_CTX, 2U, STARPU_HYPERVISOR_TAG, 3, STARPU_EXECUTE_ON_WORKER, 1, STARPU_WORKER_ORDER, 4U,
      STARPU_TASK_COLOR, 5, STARPU_POSSIBLY_PARALLEL, 1U, STARPU_SEQUENTIAL_CONSISTENCY, 0U,
      STARPU_HANDLES_SEQUENTIAL_CONSISTENCY, ordered, STARPU_TASK_WORKERIDS, 1U, workers,
      STARPU_TASK_NO_SUBMITORDER, 1U, STARPU_TASK_SCHED_DATA, &steps, STARPU_PRIORITY, -6, 0);
  CHECK(task->cl == &weigh_any && task->nbuffers == 1 && task->handles[0] == handles[4] &&
        task->modes[0] == STARPU_W);
  CHECK(task->use_tag && task->tag_id == (starpu_tag_t)1 << 40 && task->where == STARPU_CPU &&
        task->sched_ctx == 2);
  CHECK(task->hypervisor_tag == 3 && task->execute_on_a_specific_worker && task->workerid == 1 &&
        task->workerorder == 4);
  CHECK(task->color == 5 && task->possibly_parallel && !task->sequential_consistency && task->priority == -6);
  CHECK(task->handles_sequential_consistency == ordered && task->workerids == workers &&
        task->workerids_len == 1);
  CHECK(task->no_submitorder && task->sched_data == &steps && task->cl_arg == NULL && task->destroy);

  CHECK(starpu_task_set(task, &add_codelet, STARPU_RW, handles[5], STARPU_VALUE, &steps, sizeof steps, 0) ==
        0);
  CHECK(task->cl == &add_codelet && task->handles[0] == handles[5] && task->priority == -6 &&
        task->cl_arg_free);
  discard(task);

  task = starpu_task_build(NULL, STARPU_TAG_ONLY, (starpu_tag_t)7, 0);
  CHECK(task->tag_id == 7 && !task->use_tag);
  discard(task);
}

static void an_inserted_task_waits_for_the_tasks_it_names(void) {
  int digits[] = {1, 2};
  steps = 0;
  struct starpu_task* first = starpu_task_build(&weigh_any, STARPU_RW, handles[1], STARPU_PROLOGUE_CALLBACK,
                                                note_step, STARPU_PROLOGUE_CALLBACK_ARG_NFREE, &digits[0], 0);
  CHECK(starpu_task_insert(NULL, STARPU_TASK_DEPS_ARRAY, 1U, &first, STARPU_CALLBACK_WITH_ARG_NFREE,
                           note_step, &digits[1], 0) == 0);
  CHECK(steps == 0 && starpu_task_submit(first) == 0);
  CHECK(starpu_task_wait_for_all() == 0 && steps == 12);
}

static void a_task_that_no_worker_can_run_is_refused(void) {
  static struct starpu_codelet codelet = {.cuda_funcs = {weigh}, .nbuffers = 1, .modes = {STARPU_RW}};
  CHECK(starpu_task_insert(&codelet, STARPU_RW, handles[0], STARPU_VALUE, &steps, sizeof steps, 0) ==
        -ENODEV);
  CHECK(starpu_task_nsubmitted() == 0 && value_of(0) == 0);
}

static void a_program_may_parse_its_own_lists(void) {
  struct starpu_task* task = starpu_task_create();
  struct starpu_data_descr rest[] = {{handles[MANY - 2], STARPU_R}, {handles[MANY - 1], STARPU_R}};
  int room = 0, count = 0;
  task->cl = &weigh_any;
  for (int i = 0; i < MANY - 2; i++)
    starpu_task_insert_data_process_arg(task->cl, task, &room, &count, i == 0 ? STARPU_RW : STARPU_R,
                                        handles[i]);
  starpu_task_insert_data_process_mode_array_arg(task->cl, task, &room, &count, 2, rest);
  task->nbuffers = count;
  CHECK(count == MANY && room >= MANY && starpu_task_submit(task) == 0 && value_of(0) == weight_of(MANY));

  task = starpu_task_create();
  task->cl = &weigh_three;
  room = count = 0;
  starpu_task_insert_data_process_array_arg(task->cl, task, &room, &count, 3, handles);
  CHECK(count == 3 && task->dyn_handles == NULL && starpu_task_submit(task) == 0 &&
        value_of(0) == weight_of(3));
}

#define FIVE(number)                                                                                        \
  STARPU_VALUE, (number), sizeof(int), STARPU_VALUE, (number) + 1, sizeof(int), STARPU_VALUE, (number) + 2, \
      sizeof(int), STARPU_VALUE, (number) + 3, sizeof(int), STARPU_VALUE, (number) + 4, sizeof(int)

static void values_are_packed_without_padding(void) {
  const size_t stride = sizeof(size_t) + sizeof(int);
  void *at_once, *one_by_one;
  size_t size, other_size;
  starpu_codelet_pack_args(&at_once, &size, FIVE(numbers), FIVE(numbers + 5), FIVE(numbers + 10),
                           FIVE(numbers + 15), FIVE(numbers + 20), FIVE(numbers + 25), 0);
  struct starpu_codelet_pack_arg_data state;
  starpu_codelet_pack_arg_init(&state);
  for (int i = 0; i < 30; i++) starpu_codelet_pack_arg(&state, &i, sizeof i);
  starpu_codelet_pack_arg_fini(&state, &one_by_one, &other_size);
  const size_t used = sizeof(int) + 30 * stride;
  CHECK(size >= used && other_size >= used && memcmp(at_once, one_by_one, used) == 0);
  CHECK(*(int*)at_once == 30 && *(int*)((char*)at_once + used - sizeof(int)) == 29);

  int first = -1, second = -1, third = -1, rest[100];
  starpu_codelet_unpack_args(at_once, &first, NULL, &second);
  CHECK(first == 0 && second == -1);
  starpu_codelet_unpack_args_and_copyleft(at_once, rest, sizeof rest, &first, &second, NULL);
  starpu_codelet_unpack_args(rest, &third, NULL);
  CHECK(second == 1 && third == 2 && rest[0] == 28);

#if STARPU_MINOR_VERSION >= 4
  void *picked, *copied;
  starpu_codelet_unpack_arg_init(&state, at_once, size);
  starpu_codelet_unpack_discard_arg(&state);
  starpu_codelet_unpack_arg(&state, &first, sizeof first);
  starpu_codelet_pick_arg(&state, &picked, &size);
  starpu_codelet_dup_arg(&state, &copied, &other_size);
  starpu_codelet_unpack_arg_fini(&state);
  CHECK(first == 1 && picked == (char*)at_once + 3 * stride && size == 4 && *(int*)copied == 3 &&
        other_size == 4);
  free(copied);
#endif
  free(at_once);
  free(one_by_one);
  starpu_codelet_pack_args(&at_once, &size, 0);
  CHECK(at_once == NULL && size == 0);
}

static void start(void) {
  CHECK(starpu_init(NULL) == 0);
  register_numbers();
}

#if STARPU_MINOR_VERSION >= 4
static void hints_and_absent_handles_are_passed_over(void) {
  CHECK(starpu_task_insert(&weigh_three, STARPU_RW | STARPU_SSEND, handles[0], STARPU_NONE, NULL,
                           STARPU_R | STARPU_NOFOOTPRINT, handles[1], STARPU_NONE, handles[7], STARPU_R,
                           handles[2], 0) == 0);
  CHECK(value_of(0) == weight_of(3));
}

static void pass_too_few_handles(void) {
  start();
  starpu_task_insert(&weigh_three, STARPU_RW, handles[0], 0);
}

static void pass_the_wrong_mode(void) {
  start();
  starpu_task_insert(&weigh_three, STARPU_RW, handles[0], STARPU_W, handles[1], STARPU_R, handles[2], 0);
}

static void pass_an_unknown_keyword(void) {
  start();
  starpu_task_insert(&weigh_any, STARPU_SHIFTED_MODE_MAX, 0);
}

static void unpack_into_the_wrong_size(void) {
  struct starpu_codelet_pack_arg_data state;
  void* packed;
  size_t size;
  starpu_codelet_pack_args(&packed, &size, STARPU_VALUE, &steps, sizeof steps, 0);
  starpu_codelet_unpack_arg_init(&state, packed, size);
  starpu_codelet_unpack_arg(&state, &size, sizeof size);
}
#endif

int main(void) {
  setenv("STARPU_NCPU", "2", 1);
  setenv("STARPU_NCUDA", "0", 1);
  setenv("STARPU_NOPENCL", "0", 1);
#if STARPU_MINOR_VERSION >= 4
  CHECK_REFUSES(pass_too_few_handles, "\"weigh\" has 3 buffers, but 1 handles are passed");
  CHECK_REFUSES(pass_the_wrong_mode, "buffer 1 is passed with mode 2");
  CHECK_REFUSES(pass_an_unknown_keyword, "neither an access mode nor a keyword");
  CHECK_REFUSES(unpack_into_the_wrong_size, "the value has 4 bytes, not 8");
#endif
  start();
  handles_come_singly_and_in_arrays();
  a_codelet_without_modes_takes_those_of_the_call();
  values_of_every_size_are_copied_during_the_call();
  a_ready_made_argument_is_passed_as_it_is();
  callbacks_get_their_arguments();
  keywords_set_the_tasks_fields();
  an_inserted_task_waits_for_the_tasks_it_names();
  a_task_that_no_worker_can_run_is_refused();
  a_program_may_parse_its_own_lists();
  values_are_packed_without_padding();
#if STARPU_MINOR_VERSION >= 4
  hints_and_absent_handles_are_passed_over();
#endif
  for (int i = 0; i < MANY; i++) starpu_data_unregister(handles[i]);
  starpu_shutdown();
  return 0;
}
