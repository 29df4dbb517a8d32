/* Further measures of a probe's task graphs. PROBE names its source, which stays as it is.
 * usage: variations efficiency NANOSECONDS; variations peak TASKS. Prints "name value unit". */
#define main probe_main
#include PROBE
#undef main

static void print_efficiency(long nanoseconds, int workers) {
  grain_us = 1e-3 * (double)nanoseconds;
  const long tasks = 4L * workers * (1 + 50000000 / (nanoseconds + 2000) / (workers > 4 ? workers : 4));
  printf("efficiency %.1f %%\n", 100 * 1e-6 * grain_us / workers / stencil(tasks));
}

int main(int argc, char** argv) {
  CHECK(argc == 3);
  const long number = strtol(argv[2], NULL, 10);
#ifdef _OPENMP
#pragma omp parallel
#pragma omp single
  print_efficiency(number, omp_get_num_threads());
#else
  CHECK(starpu_init(NULL) == 0);
  if (strcmp(argv[1], "peak") == 0) {
    chain(number, 0);
    printf("peak %.1f MiB\n", (double)peak_bytes() / (1 << 20));
  } else {
    print_efficiency(number, (int)starpu_cpu_worker_get_count());
  }
  starpu_shutdown();
#endif
  return 0;
}
