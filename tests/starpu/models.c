/* Performance models, as a policy would ask them. */
#include <math.h>

#include "crew.h"

static void do_nothing(void** buffers, void* argument) { (void)buffers, (void)argument; }

static double length_of(struct starpu_task* task, unsigned implementation) {
  return starpu_vector_get_nx(task->handles[0]) + implementation;
}

static double twice_the_length(struct starpu_task* task, struct starpu_perfmodel_arch* arch,
                               unsigned implementation) {
  CHECK(arch->ndevices == 1 && arch->devices[0].type == STARPU_CPU_WORKER && arch->devices[0].ncores == 1);
  return 2 * length_of(task, implementation);
}

static uint32_t priority_as_footprint(struct starpu_task* task) { return (uint32_t)task->priority; }

static struct starpu_codelet codelet = {.cpu_funcs = {do_nothing}, .nbuffers = 1, .modes = {STARPU_R}};
static char bytes[3][100];
static const uint32_t lengths[3] = {10, 10, 100};
static struct starpu_task tasks[3];
static struct starpu_perfmodel_arch* cpu;

static void start_models(struct starpu_conf conf) {
  start_with(conf);
  cpu = starpu_worker_get_perf_archtype(0, STARPU_NMAX_SCHED_CTXS);
  for (int index = 0; index != 3; ++index) {
    starpu_task_init(&tasks[index]);
    tasks[index].cl = &codelet;
    starpu_vector_data_register(&tasks[index].handles[0], STARPU_MAIN_RAM, (uintptr_t)bytes[index],
                                lengths[index], 1);
  }
}

static void stop_models(void) {
  for (int index = 0; index != 3; ++index) {
    starpu_data_unregister(tasks[index].handles[0]);
    starpu_task_clean(&tasks[index]);
  }
  starpu_shutdown();
}

static double expected(struct starpu_perfmodel* model, int task, unsigned implementation) {
  codelet.model = model;
  return starpu_task_expected_length(&tasks[task], cpu, implementation);
}

static void functions_give_costs(void) {
  static struct starpu_perfmodel common = {.type = STARPU_COMMON, .cost_function = length_of};
  static struct starpu_perfmodel per_arch = {.type = STARPU_PER_ARCH, .arch_cost_function = twice_the_length};
  static struct starpu_perfmodel per_device = {.type = STARPU_PER_ARCH};
  start_models(conf_for(2));
  CHECK(expected(NULL, 0, 0) == 0);
  CHECK(expected(&common, 0, 0) == 10 && expected(&common, 2, 1) == 101);
  CHECK(expected(&per_arch, 2, 0) == 200);
  CHECK(expected(&starpu_perfmodel_nop, 2, 0) < 1);
  codelet.energy_model = &common;
  CHECK(starpu_task_expected_energy(&tasks[2], cpu, 0) == 100);
  codelet.energy_model = NULL;

  starpu_perfmodel_init(&per_device);
  CHECK(starpu_perfmodel_set_per_devices_cost_function(&per_device, 0, twice_the_length, STARPU_CPU_WORKER, 0,
                                                       1, -1) == 0);
  CHECK(starpu_perfmodel_get_model_per_devices(&per_device, 0, STARPU_CPU_WORKER, 0, 1, -1)->cost_function ==
        twice_the_length);
#if SIDUS_ONLY
  CHECK(expected(&per_device, 0, 0) == 20 && isnan(expected(&per_device, 0, 1)));
  CHECK(fabs(starpu_task_expected_length_average(&tasks[0], 0) - 20) < 1e-9);
  CHECK(starpu_perfmodel_deinit(&per_device) == 0 && isnan(expected(&per_device, 0, 0)));
#endif
  CHECK(starpu_worker_get_relative_speedup(cpu) == 1);
  CHECK(starpu_task_expected_data_transfer_time(STARPU_MAIN_RAM, &tasks[0]) == 0);
  stop_models();
}

static void footprints_tell_sizes_apart(void) {
  static struct starpu_perfmodel own = {.type = STARPU_HISTORY_BASED, .footprint = priority_as_footprint};
  start_models(conf_for(1));
  CHECK(starpu_task_data_footprint(&tasks[0]) == starpu_task_data_footprint(&tasks[1]));
  CHECK(starpu_task_data_footprint(&tasks[0]) != starpu_task_data_footprint(&tasks[2]));
  tasks[0].priority = 77;
  CHECK(starpu_task_footprint(&own, &tasks[0], cpu, 0) == 77);
  stop_models();
}

#if SIDUS_ONLY
static void history_is_kept_by_size_and_footprint(void) {
  static struct starpu_perfmodel history = {.type = STARPU_HISTORY_BASED, .symbol = "history"};
  static struct starpu_perfmodel own = {
      .type = STARPU_HISTORY_BASED, .symbol = "own", .footprint = priority_as_footprint};
  static struct starpu_perfmodel energy = {.type = STARPU_HISTORY_BASED, .symbol = "energy"};
  start_models(conf_for(1));
  CHECK(isnan(expected(&history, 0, 0)));
  starpu_perfmodel_update_history(&history, &tasks[0], cpu, 0, 0, 250);
  CHECK(expected(&history, 1, 0) == 250);
  CHECK(isnan(expected(&history, 2, 0)) && isnan(expected(&history, 0, 1)));

  tasks[0].priority = 1;
  starpu_perfmodel_update_history(&own, &tasks[0], cpu, 0, 0, 30);
  CHECK(expected(&own, 0, 0) == 30 && isnan(expected(&own, 1, 0)));

  codelet.energy_model = &energy;
  starpu_perfmodel_update_history(&energy, &tasks[0], cpu, 0, 0, 4);
  CHECK(starpu_task_worker_expected_energy(&tasks[1], 0, 0, 0) == 4);
  codelet.energy_model = NULL;
  stop_models();
}

static int push_to_worker_0(struct starpu_task* task) { return starpu_push_local_task(0, task, 1); }

static void runs_teach_a_policy(void) {
  static struct starpu_perfmodel history = {.type = STARPU_HISTORY_BASED, .symbol = "taught"};
  static struct starpu_sched_policy policy = {.push_task = push_to_worker_0};
  struct starpu_conf conf = conf_for(1);
  conf.sched_policy = &policy;
  start_models(conf);
  CHECK(isnan(expected(&history, 1, 0)));
  submit(&tasks[0]);
  wait_for_all();
  CHECK(expected(&history, 1, 0) > 0);
  stop_models();
}

static void ask_a_model_without_its_function(void) {
  static struct starpu_perfmodel empty = {.type = STARPU_COMMON};
  start_models(conf_for(1));
  (void)expected(&empty, 0, 0);
}
#endif

int main(void) {
#if SIDUS_ONLY
  CHECK(setenv("SIDUS_STORE_MODELS", "0", 1) == 0);
  CHECK_REFUSES(ask_a_model_without_its_function, "lacks its type's function");
  history_is_kept_by_size_and_footprint();
  runs_teach_a_policy();
#endif
  functions_give_costs();
  footprints_tell_sizes_apart();
  return 0;
}
