// Sidus beside the rest of a program. Each function shows one way in which they meet, and checks its result.

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <thread>
#include <vector>

#include <sidus/cuda.hpp>
#include <sidus/sidus.hpp>

#ifdef HAVE_CUDA
#include <cuda_runtime_api.h>
#endif
#ifdef HAVE_MPI
#include <sidus/mpi.hpp>
#endif

namespace {

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "interop: %s is wrong\n", what);
  std::exit(1);
}

void use_openmp(sidus::runtime& rt) {
  std::vector<double> numbers(1000);
  std::iota(numbers.begin(), numbers.end(), 1.0);
  const auto x = rt.vector("x", numbers);
  const auto total = rt.value<double>("total");
  rt.submit("sum", sidus::cores(4), read(x), write(total),
            [](sidus::view<const double> values, double& result) {
              double sum = 0;
#pragma omp parallel for reduction(+ : sum) num_threads(sidus::team_size())
              for (std::size_t i = 0; i < values.size(); ++i) sum += values[i];
              result = sum;
            });
  require(*rt.acquire(read(total)) == 500'500, "the team's sum");
}

void wait_for_a_thread(sidus::runtime& rt) {
  int input = 0;
  const auto result = rt.value<int>("result");
  const sidus::event loaded(rt, "loaded");
  rt.submit("use", sidus::after(loaded), write(result), [&](int& value) { value = 2 * input; });
  const std::jthread loader([&input, loaded] {
    input = 21;
    loaded.set();
  });
  require(*rt.acquire(read(result)) == 42, "the task behind an event");
}

void look_without_blocking(sidus::runtime& rt) {
  const auto residual = rt.value<double>("residual");
  double shown = 0;
  rt.pause();
  rt.submit("step", write(residual), [](double& value) { value = 0.5; });
  if (const auto now = rt.try_acquire(read(residual))) shown = **now;
  require(shown == 0, "a try during a pause");
  rt.resume();

  const sidus::task logged = rt.acquire_async(read(residual), [&](const auto& value) { shown = *value; });
  logged.wait();
  require(shown == 0.5, "the callback of an acquire");
}

void pin_memory(sidus::runtime& rt) {
  std::vector<float, sidus::pinned_allocator<float>> samples(1'000'000, rt);
  const auto x = rt.vector("samples", samples);
  rt.submit("mark", read_write(x), [](sidus::view<float> values) { values[7] = 1; });
  x.wait();
  require(samples[7] == 1, "the pinned vector");
}

#ifdef HAVE_CUDA
void share_a_gpu(sidus::runtime& rt) {
  if (rt.workers(sidus::processor::cuda) == 0) return;
  constexpr std::size_t count = 1000;
  int* on_gpu = nullptr;
  cudaStream_t stream = nullptr;
  cudaEvent_t cleared = nullptr;
  require(cudaMalloc(reinterpret_cast<void**>(&on_gpu), count * sizeof(int)) == cudaSuccess &&
              cudaStreamCreate(&stream) == cudaSuccess && cudaEventCreate(&cleared) == cudaSuccess,
          "a call of CUDA");
  {
    const auto x = rt.vector("x", on_gpu, count, {sidus::processor::cuda, 0});
    cudaMemsetAsync(on_gpu, 0, count * sizeof(int), stream);
    cudaEventRecord(cleared, stream);
    const sidus::task ready = sidus::when_complete(rt, "cleared", cleared);
    rt.submit("count", sidus::after(ready), read_write(x), [](sidus::view<int> values) { ++values[0]; });
    x.wait();  // The result is in on_gpu now.
    int first = 0;
    cudaMemcpy(&first, on_gpu, sizeof first, cudaMemcpyDeviceToHost);
    require(first == 1, "the device's memory");
  }
  cudaEventDestroy(cleared);
  cudaStreamDestroy(stream);
  cudaFree(on_gpu);
}
#endif

#ifdef HAVE_MPI
void wait_for_a_message(sidus::runtime& rt) {
  sidus::mpi::cluster world(rt);
  const int mine = 1;
  int ranks = 0;
  int doubled = 0;
  {
    const sidus::mpi::scoped_pause own_calls;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(&mine, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    rt.submit("use", sidus::after(world.when_complete("count", request)), [&] { doubled = 2 * ranks; });
  }
  world.wait();
  require(doubled == 2 * world.size(), "the task behind a request");
}
#endif

}  // namespace

int main() {
  sidus::runtime rt;
  use_openmp(rt);
  wait_for_a_thread(rt);
  look_without_blocking(rt);
  pin_memory(rt);
#ifdef HAVE_CUDA
  share_a_gpu(rt);
#endif
#ifdef HAVE_MPI
  wait_for_a_message(rt);
#endif
  std::puts("all is right");
}
