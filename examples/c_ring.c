/* A token goes round the MPI ranks, and a kernel increments it on each. It uses StarPU's interface alone.
 *
 * usage: mpirun -np N c_ring [LAPS [WORDS]]
 *
 * Each rank takes a CUDA device if it has one, or else an OpenCL device, or else its CPUs. */
#include <starpu.h>
#include <starpu_mpi.h>

static void increment_on_cpu(void** buffers, void* argument) {
  (void)argument;
  uint32_t* token = (uint32_t*)STARPU_VECTOR_GET_PTR(buffers[0]);
  for (size_t i = 0; i != STARPU_VECTOR_GET_NX(buffers[0]); ++i) ++token[i];
}

#ifdef STARPU_USE_CUDA
void launch_increment(cudaStream_t stream, uint32_t* token, size_t words); /* In c_ring.cu. */

static void increment_on_cuda(void** buffers, void* argument) {
  (void)argument;
  launch_increment(starpu_cuda_get_local_stream(), (uint32_t*)STARPU_VECTOR_GET_PTR(buffers[0]),
                   STARPU_VECTOR_GET_NX(buffers[0]));
}
#endif

#ifdef STARPU_USE_OPENCL
static const char source[] = "kernel void increment(global uint* token) { ++token[get_global_id(0)]; }";
static struct starpu_opencl_program program;

static void require_success(cl_int status) {
  if (status != CL_SUCCESS) STARPU_OPENCL_REPORT_ERROR(status);
}

static void increment_on_opencl(void** buffers, void* argument) {
  (void)argument;
  cl_mem token = (cl_mem)STARPU_VECTOR_GET_DEV_HANDLE(buffers[0]);
  const size_t words = STARPU_VECTOR_GET_NX(buffers[0]);
  const int device = starpu_worker_get_devid(starpu_worker_get_id());
  cl_kernel kernel = NULL;
  cl_command_queue queue = NULL;
  require_success(starpu_opencl_load_kernel(&kernel, &queue, &program, "increment", device));
  require_success(clSetKernelArg(kernel, 0, sizeof(cl_mem), &token));
  require_success(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &words, NULL, 0, NULL, NULL));
  starpu_opencl_release_kernel(kernel);
}
#endif

static struct starpu_codelet increment = {
    .cpu_funcs = {increment_on_cpu},
#ifdef STARPU_USE_CUDA
    .cuda_funcs = {increment_on_cuda},
    .cuda_flags = {STARPU_CUDA_ASYNC},
#endif
#ifdef STARPU_USE_OPENCL
    .opencl_funcs = {increment_on_opencl},
    .opencl_flags = {STARPU_OPENCL_ASYNC},
#endif
    .nbuffers = 1,
    .modes = {STARPU_RW},
    .name = "increment",
};

/* Confines the codelet to the best kind of worker, and returns its name. */
static const char* choose_device(void) {
  if (starpu_cuda_worker_get_count() != 0) {
    increment.where = STARPU_CUDA;
    return "CUDA";
  }
#ifdef STARPU_USE_OPENCL
  if (starpu_opencl_worker_get_count() != 0) {
    STARPU_CHECK_RETURN_VALUE(starpu_opencl_load_opencl_from_string(source, &program, NULL), "the kernel");
    increment.where = STARPU_OPENCL;
    return "OpenCL";
  }
#endif
  increment.where = STARPU_CPU;
  return "CPUs";
}

/* Nothing here waits: the handle orders each receive, kernel and send. A hop's number is its tag. */
static void submit_hops(starpu_data_handle_t token, int64_t hops, int rank, int ranks) {
  const int previous = (rank + ranks - 1) % ranks;
  const int next = (rank + 1) % ranks;
  for (int64_t hop = rank; hop < hops; hop += ranks) {
    if (ranks > 1 && hop != 0) starpu_mpi_irecv_detached(token, previous, hop, MPI_COMM_WORLD, NULL, NULL);
    STARPU_CHECK_RETURN_VALUE(starpu_task_insert(&increment, STARPU_RW, token, 0), "starpu_task_insert");
    if (ranks > 1 && hop + 1 != hops)
      starpu_mpi_isend_detached(token, next, hop + 1, MPI_COMM_WORLD, NULL, NULL);
  }
}

/* Returns whether the token is right. The last rank has it at the end, and reports. */
static int run(uint32_t laps, uint32_t words) {
  const int rank = starpu_mpi_world_rank();
  const int ranks = starpu_mpi_world_size();
  const int64_t hops = (int64_t)laps * ranks;
  const char* device = choose_device();

  void* memory = NULL;
  STARPU_CHECK_RETURN_VALUE(starpu_malloc(&memory, words * sizeof(uint32_t)), "starpu_malloc");
  uint32_t* values = memory;
  for (uint32_t i = 0; i != words; ++i) values[i] = rank == 0 ? i : 0;
  starpu_data_handle_t token = NULL;
  starpu_vector_data_register(&token, STARPU_MAIN_RAM, (uintptr_t)values, words, sizeof *values);
  starpu_data_set_name(token, "token");

  starpu_mpi_barrier(MPI_COMM_WORLD);
  const double start = starpu_timing_now();
  submit_hops(token, hops, rank, ranks);
  starpu_mpi_wait_for_all(MPI_COMM_WORLD);
  starpu_data_unregister(token);
  const double elapsed = starpu_timing_now() - start;

  int right = 1;
  if (rank == ranks - 1) {
    for (uint32_t i = 0; i != words; ++i) right = right && values[i] == (uint32_t)(i + hops);
    printf("c_ring: %d ranks, %s, %u laps of %u words: token is %s, %.2f us per hop\n", ranks, device, laps,
           words, right ? "right" : "WRONG", elapsed / (double)hops);
  }
  starpu_free_noflag(memory, words * sizeof(uint32_t));
#ifdef STARPU_USE_OPENCL
  if (increment.where == STARPU_OPENCL) starpu_opencl_unload_opencl(&program);
#endif
  return right;
}

/* Gives 0 unless the text is a number from 1 to `most`. */
static uint32_t count_in(const char* text, long most) {
  char* end = NULL;
  const long count = strtol(text, &end, 10);
  return *end == '\0' && count > 0 && count <= most ? (uint32_t)count : 0;
}

int main(int argc, char** argv) {
  const uint32_t laps = argc > 1 ? count_in(argv[1], 1000000) : 1000;
  const uint32_t words = argc > 2 ? count_in(argv[2], 1000000000) : 1;
  if (argc > 3 || laps == 0 || words == 0) {
    fputs("usage: c_ring [LAPS [WORDS]], with 1 to 1000000 laps of 1 to 1000000000 words\n", stderr);
    return 2;
  }
  const int problem = starpu_mpi_init_conf(&argc, &argv, 1, MPI_COMM_WORLD, NULL);
  if (problem != 0) {
    fprintf(stderr, "c_ring: cannot start: %s\n", strerror(-problem));
    return 1;
  }
  const int right = run(laps, words);
  starpu_mpi_shutdown();
  return right ? 0 : 1;
}
