/* Programs that can never finish, and what their reports must say. With a NAME, it runs that one as it is. */
#include "counters.h"

static unsigned values[2];
static starpu_data_handle_t x, y;

static void start(void) {
  start_counters(0, NULL);
  starpu_data_set_name(x = counter(&values[0]), "x");
  starpu_data_set_name(y = counter(&values[1]), "y");
}

static struct starpu_task* named(const char* name, starpu_data_handle_t handle) {
  struct starpu_task* task = task_on(&add_1, handle, NULL);
  task->name = name;
  task->detach = 0;
  return task;
}

/* The parentheses keep this line out of the reports. */
static struct starpu_task* submitted(struct starpu_task* task) {
  CHECK((starpu_task_submit)(task) == 0);
  return task;
}

static void submit_behind_tag(const char* name, starpu_tag_t tag, starpu_tag_t earlier) {
  struct starpu_task* task = named(name, x);
  task->use_tag = 1;
  task->tag_id = tag;
  starpu_tag_declare_deps(tag, 1, earlier);
  submitted(task);
}

static void forgotten_tag(void) {
  start();
  submit_behind_tag("factor", 2, 1);
  (void)starpu_task_wait(submitted(named("solve", x)));
}

static void long_chain_of_tags(void) {
  start();
  for (starpu_tag_t tag = 1; tag <= 100; tag++) submit_behind_tag(tag == 1 ? "start" : "next", tag, tag - 1);
  starpu_task_wait_for_all();
}

static void tag_of_no_task(void) {
  start();
  starpu_tag_wait(7);
}

static void removed_tag(void) {
  start();
  submit_behind_tag("factor", 2, 1);
  starpu_tag_remove(1);
  starpu_data_unregister(x);
}

static void forgotten_task(void) {
  start();
  struct starpu_task *load = named("load", y), *solve = named("solve", x);
  starpu_task_declare_deps(solve, 1, load);
  submitted(solve);
  starpu_data_acquire(x, STARPU_R);
}

static void cycle_of_tasks(void) {
  start();
  struct starpu_task *hen = named("hen", x), *egg = named("egg", y);
  starpu_task_declare_deps(hen, 1, egg);
  starpu_task_declare_deps(egg, 1, hen);
  submitted(hen);
  egg->synchronous = 1;
  submitted(egg);
}

static void destroyed_task(void) {
  start();
  struct starpu_task *load = named("load", y), *solve = named("solve", x);
  starpu_task_declare_deps(solve, 1, load);
  starpu_task_destroy(load);
  (void)starpu_task_wait(submitted(solve));
}

static void unsubmitted_task(void) {
  start();
  (void)starpu_task_wait(named("solve", x));
}

static void held_end(void) {
  start();
  struct starpu_task* task = starpu_task_create();
  task->name = "join";
  starpu_task_end_dep_add(task, 1);
  submitted(task);
  starpu_shutdown();
}

static void held_acquire(void) {
  start();
  CHECK(starpu_data_acquire(x, STARPU_R) == 0);
  starpu_data_set_sequential_consistency_flag(x, 0);
  run(&triple, x);
  starpu_task_wait_for_all();
}

static void smooth_the_grid(void* buffers[], void* argument) { (void)buffers, (void)argument; }

static struct starpu_codelet nameless = {.cpu_funcs = {smooth_the_grid}, .nbuffers = 1, .modes = {STARPU_RW}};

static void inserted_task(void);
static void insertion_of_no_handle(void);
static void submission_of_no_handle(void);
static void submitted_task(void);

static void task_with_a_site_of_its_own(void) {
  start();
  CHECK(starpu_data_acquire(x, STARPU_R) == 0);
  CHECK(starpu_task_insert(&nameless, STARPU_RW, x, STARPU_TASK_FILE, "solver.f90", STARPU_TASK_LINE, 41,
                           0) == 0);
  starpu_task_wait_for_all();
}

static void paused(void) {
  start();
  starpu_pause();
  starpu_set_limit_min_submitted_tasks(0);
  starpu_set_limit_max_submitted_tasks(1);
  for (;;) run(&add_1, x);
}

static void empty_context(void) {
  start();
  struct starpu_task* task = named("solve", x);
  task->sched_ctx = starpu_sched_ctx_create(NULL, 0, "empty", STARPU_SCHED_CTX_POLICY_NAME, "eager", 0);
  (void)starpu_task_wait(submitted(task));
}

static void dropped_at_shutdown(void) {
  setenv("SIDUS_STALL_TIMEOUT", "0", 1);
  start();
  submit_behind_tag("factor", 2, 1);
  starpu_shutdown();
}

static void abort_after_shutdown(void) {
  dropped_at_shutdown();
  abort();
}

static void never_return(void* buffers[], void* argument) {
  (void)buffers, (void)argument;
  for (;;) pause();
}

static void kernel_that_never_returns(void) {
  static struct starpu_codelet codelet = {.cpu_funcs = {never_return}};
  start();
  CHECK(starpu_task_insert(&codelet, 0) == 0);
  never_return(NULL, NULL);
}

static void acquire_twice(void) {
  start();
  CHECK(starpu_data_acquire(x, STARPU_RW) == 0 && starpu_data_acquire(x, STARPU_RW) == 0);
}

static void notify_tag(void* tag) { starpu_tag_notify_from_apps(*(starpu_tag_t*)tag); }

static void the_watchdog_finds_any_deadlock(void) {
  setenv("STARPU_WATCHDOG_TIMEOUT", "20000", 1);
  setenv("STARPU_WATCHDOG_CRASH", "1", 1);
  CHECK_REFUSES(kernel_that_never_returns, "the watchdog has seen no task end for 0.02 s");
  CHECK_REFUSES(acquire_twice, "STARPU_WATCHDOG_CRASH is set");
  CHECK_REFUSES(forgotten_tag, "waits for tag 1, which no submitted task has");
  unsetenv("STARPU_WATCHDOG_CRASH");
  starpu_tag_t forgotten = 1;
  starpu_task_watchdog_set_hook(notify_tag, &forgotten);
  start();
  struct starpu_task* task = starpu_task_build(&triple, STARPU_RW, x, STARPU_TAG, (starpu_tag_t)2, 0);
  starpu_tag_declare_deps(2, 1, forgotten);
  run(&add_1, x);
  submitted(task);
  starpu_data_unregister(x);
  starpu_data_unregister(y);
  starpu_shutdown();
  CHECK(values[0] == 3);
}

#define STALL(function, wait, why) \
  { #function, function, "sidus: stalled in " wait ": ", why }
static const struct {
  const char* name;
  void (*run)(void);
  const char *headline, *why;
} stalls[] = {
    STALL(forgotten_tag, "starpu_task_wait",
          "task \"factor\", which updates \"x\" (tag 2) waits for tag 1, which no submitted task has\n"
          "sidus:     it holds up task \"solve\", which updates \"x\"; the wait is for this"),
    STALL(long_chain_of_tags, "starpu_task_wait_for_all", "100\nsidus:   task \"start\""),
    STALL(tag_of_no_task, "starpu_tag_wait", "a thread waits for tag 7, which no submitted task has"),
    STALL(removed_tag, "starpu_data_unregister", "(tag 2) waits for a tag that was removed"),
    STALL(forgotten_task, "starpu_data_acquire",
          "waits for task \"load\", which has not been submitted\n"
          "sidus:     it holds up the starpu_data_acquire of \"x\"; the wait is for this"),
    STALL(cycle_of_tasks, "starpu_task_submit",
          "waits for task \"hen\"; the wait is for this\n"
          "sidus:   task \"hen\", which updates \"x\" waits for task \"egg\"\n"),
    STALL(destroyed_task, "starpu_task_wait", "waits for a task that was destroyed"),
    STALL(unsubmitted_task, "starpu_task_wait", "waits for task \"solve\", which has not been submitted"),
    STALL(held_end, "starpu_shutdown", "\"join\" has run, but its end waits for starpu_task_end_dep_release"),
    STALL(held_acquire, "starpu_task_wait_for_all",
          "the starpu_data_acquire of \"x\" is still held by this thread\n"
          "sidus:     it holds up task \"triple\""),
    STALL(inserted_task, "starpu_task_wait_for_all", "task \"smooth_the_grid\" (grid.c:103)"),
    STALL(submitted_task, "starpu_task_wait_for_all", "task \"add_1\" (grid.c:110)"),
    STALL(task_with_a_site_of_its_own, "starpu_task_wait_for_all",
          "task \"smooth_the_grid\" (solver.f90:41)"),
    STALL(paused, "a submission, at the limit on submitted tasks", "the runtime is paused"),
    STALL(empty_context, "starpu_task_wait", "has 1 that none of its 0 workers can run"),
};

int main(int argc, char** argv) {
  if (argc > 1 && strcmp(argv[1], "dropped_at_shutdown") == 0) return dropped_at_shutdown(), 0;
  if (argc == 1) {
    setenv("SIDUS_STALL_TIMEOUT", "0.05", 1);
    setenv("SIDUS_ON_STALL", "abort", 1);
    CHECK_REFUSES(abort_after_shutdown, "are dropped\nsidus:   task \"factor\"");
  }
  for (size_t i = 0; i < sizeof stalls / sizeof *stalls; i++) {
    if (argc > 1 && strcmp(argv[1], stalls[i].name) == 0) stalls[i].run();
    if (argc == 1) CHECK(aborts_saying_both(stalls[i].run, stalls[i].headline, stalls[i].why));
  }
  if (argc > 1) return 2;
  unsetenv("SIDUS_STALL_TIMEOUT");
  the_watchdog_finds_any_deadlock();
  CHECK_REFUSES(insertion_of_no_handle, "grid.c:202: task \"smooth_the_grid\": starpu_task_");
  CHECK_REFUSES(submission_of_no_handle, "grid.c:207: task \"add_1\": starpu_task_submit: ");
  return 0;
}

#line 100 "grid.c"
static void inserted_task(void) {
  start();
  CHECK(starpu_data_acquire(x, STARPU_R) == 0);
  CHECK(starpu_task_insert(&nameless, STARPU_RW, x, 0) == 0);
  starpu_task_wait_for_all();
}

static void submitted_task(void) {
  start();
  CHECK(starpu_data_acquire(x, STARPU_R) == 0);
  CHECK(starpu_task_submit(task_on(&add_1, x, NULL)) == 0);
  starpu_task_wait_for_all();
}

#line 200 "grid.c"
static void insertion_of_no_handle(void) {
  start();
  (void)starpu_task_insert(&nameless, STARPU_RW, NULL, 0);
}

static void submission_of_no_handle(void) {
  start();
  (void)starpu_task_submit(task_on(&add_1, NULL, NULL));
}
