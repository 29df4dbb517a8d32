// What only a real GPU can show.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusolverDn.h>

#include <numeric>

#include "support/helpers.hpp"
#include "support/machines.hpp"

void launch_store(cudaStream_t stream, int* where, unsigned threads);
void launch_await(cudaStream_t stream, const int* flag);

namespace sidus::test {
namespace {

class Cuda : public on_machine {};

TEST_P(Cuda, LibraryHandlesAreBoundToTheBodysStream) {
  for (int i = 0; i != 8; ++i) {
    rt->submit("look", on_cuda([](cuda_queue& queue) {
                 cudaStream_t blas = nullptr;
                 cudaStream_t solver = nullptr;
                 EXPECT_EQ(cublasGetStream(queue.cublas(), &blas), CUBLAS_STATUS_SUCCESS);
                 EXPECT_EQ(cusolverDnGetStream(queue.cusolver(), &solver), CUSOLVER_STATUS_SUCCESS);
                 EXPECT_EQ(blas, queue.stream());
                 EXPECT_EQ(solver, queue.stream());
               }));
  }
  rt->wait();
}

TEST_P(Cuda, ThePinnedAllocatorsMemoryIsPinned) {
  const auto type_of = [](const void* address) {
    cudaPointerAttributes found{};
    EXPECT_EQ(cudaPointerGetAttributes(&found, address), cudaSuccess);
    return found.type;
  };
  pinned_allocator<word> allocator(*rt);
  word* const block = allocator.allocate(5000);
  EXPECT_EQ(type_of(block), cudaMemoryTypeHost);
  EXPECT_EQ(type_of(block + 4999), cudaMemoryTypeHost);
  allocator.deallocate(block, 5000);
}

TEST_P(Cuda, AHandleOverDeviceMemoryWaitsForTheProgramsEventAndGetsItsValueBack) {
  constexpr std::size_t count = 1000;
  constexpr std::size_t bytes = count * sizeof(int);
  void* memory = nullptr;
  cudaStream_t own_stream = nullptr;
  cudaEvent_t filled = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, bytes), cudaSuccess);
  ASSERT_EQ(cudaStreamCreateWithFlags(&own_stream, cudaStreamNonBlocking), cudaSuccess);
  ASSERT_EQ(cudaEventCreateWithFlags(&filled, cudaEventDisableTiming), cudaSuccess);
  std::vector<int> result(count);
  const worker home{processor::cuda, 0};
  EXPECT_THAT([&] { (void)rt->vector("host", result.data(), count, home); },
              throws("not in that device's memory"));
  {
    const auto x = rt->vector("x", static_cast<int*>(memory), count, home);
    EXPECT_EQ(cudaMemsetAsync(memory, 1, bytes, own_stream), cudaSuccess);
    EXPECT_EQ(cudaEventRecord(filled, own_stream), cudaSuccess);
    rt->submit("in place", after(when_complete(*rt, "filled", filled)), read_write(x), on_worker(home),
               on_cuda([&](cuda_queue& queue, view<int> own) {
                 EXPECT_EQ(cudaEventQuery(filled), cudaSuccess);
                 EXPECT_EQ(own.data(), memory);
                 EXPECT_EQ(cudaMemsetAsync(own.data(), 0, sizeof(int), queue.stream()), cudaSuccess);
               }));
    rt->submit("on the host", read_write(x), [](view<int> own) {
      for (int& each : own) ++each;
    });
    rt->wait();
    EXPECT_EQ(cudaMemcpy(result.data(), memory, bytes, cudaMemcpyDeviceToHost), cudaSuccess);
  }
  std::vector<int> expected(count, 0x01010102);
  expected.front() = 1;
  EXPECT_EQ(result, expected);
  cudaEventDestroy(filled);
  cudaStreamDestroy(own_stream);
  cudaFree(memory);
}

TEST_P(Cuda, PinnedPaddedMemoryIsCopiedInPlace) {
  constexpr std::array<std::size_t, 3> extents{100, 30, 4};
  constexpr std::array<std::size_t, 3> strides{1, 128, 5000};
  std::vector<word> want(20'000);
  std::iota(want.begin(), want.end(), word{0});
  void* pinned = nullptr;
  ASSERT_EQ(cudaMallocHost(&pinned, want.size() * sizeof(word)), cudaSuccess);
  word* got = static_cast<word*>(pinned);
  std::ranges::copy(want, got);
  {
    const auto x = rt->array("x", view<word, 3>(got, extents, strides));
    blend(*rt, bodies::cuda, read_write(x), read(x), read(x), 9);
  }
  const view<word, 3> expected(want.data(), extents, strides);
  blend_on_host<3>(expected, expected, expected, 1, 9);
  EXPECT_TRUE(std::equal(want.begin(), want.end(), got));
  cudaFreeHost(pinned);
}

TEST_P(Cuda, StridedPageableCopiesAndOtherKernelsOverlapARunningKernel) {
  void* pinned = nullptr;
  ASSERT_EQ(cudaMallocHost(&pinned, sizeof(int)), cudaSuccess);
  const std::atomic_ref flag(*static_cast<int*>(pinned));
  std::vector<word> memory(std::size_t{600} * 400);
  const auto a = rt->matrix("A", memory.data(), 500, 400, 600);
  // The first round loads the kernels and fills the pools, either of which may wait for the whole device.
  for (const int first_flag : {1, 0}) {
    flag = first_flag;
    gate launched;
    const task endless = rt->submit("await", on_cuda([&](cuda_queue& queue) {
                                      launch_await(queue.stream(), static_cast<int*>(pinned));
                                      launched.open();
                                    }));
    launched.pass();
    rt->acquire(read_write(a))(0, 0) = 2;
    blend(*rt, bodies::cuda, write(a), read(a), read(a), 1);
    EXPECT_EQ(rt->acquire(read(a))(0, 0), 2U * 31 + 2 * 7 + 1);
    EXPECT_TRUE(first_flag == 1 || !endless.done());
    flag = 1;
    endless.wait();
  }
  cudaFreeHost(pinned);
}

TEST_P(Cuda, MemoryThatSidusAllocatesIsPinned) {
  const auto x = rt->vector<int>("x", 1000);
  cudaPointerAttributes found{};
  ASSERT_EQ(cudaPointerGetAttributes(&found, rt->acquire(write(x)).data()), cudaSuccess);
  EXPECT_EQ(found.type, cudaMemoryTypeHost);
}

TEST_P(Cuda, ALaunchThatFailsFailsItsTask) {
  const auto x = rt->value<int>("x");
  const auto store = [&](unsigned threads) {
    rt->submit("store", write(x), on_cuda([=](cuda_queue& queue, auto value) {
                 launch_store(queue.stream(), value.data(), threads);
               }));
    return *rt->acquire(read(x));
  };
  EXPECT_THAT([&] { store(5000); }, throws<task_error>("\"store\" failed: CUDA: invalid"));
  EXPECT_EQ(store(1), 1);
}

TEST_P(Cuda, BodiesOnTheirStreamsThreadsMayCaptureGraphs) {
  restart({.stream_threads = true});
  std::vector<handle<int, 0>> cells;
  for (int i = 0; i != 200; ++i) {
    rt->submit("capture", write(cells.emplace_back(rt->value<int>("cell"))),
               on_cuda([](cuda_queue& queue, auto cell) {
                 cudaGraph_t graph = nullptr;
                 cudaGraphExec_t runnable = nullptr;
                 ASSERT_EQ(cudaStreamBeginCapture(queue.stream(), cudaStreamCaptureModeGlobal), cudaSuccess);
                 launch_store(queue.stream(), cell.data(), 1);
                 ASSERT_EQ(cudaStreamEndCapture(queue.stream(), &graph), cudaSuccess);
                 ASSERT_EQ(cudaGraphInstantiate(&runnable, graph), cudaSuccess);
                 EXPECT_EQ(cudaGraphLaunch(runnable, queue.stream()), cudaSuccess);
                 cudaGraphExecDestroy(runnable);
                 cudaGraphDestroy(graph);
               }));
  }
  for (const auto& cell : cells) EXPECT_EQ(*rt->acquire(read(cell)), 1);
}

TEST_P(Cuda, TheSameGpuIsNotAlsoUsedThroughOpenCl) {
  rt.reset();
  const runtime both({.cpu_workers = 1, .cuda_devices = 24, .opencl_devices = 24, .opencl_on_cpus = false});
  const runtime opencl_alone(
      {.cpu_workers = 1, .cuda_devices = 0, .opencl_devices = 24, .opencl_on_cpus = false});
  if (opencl_alone.workers(processor::opencl) == 0) GTEST_SKIP() << "OpenCL does not see the GPU";
  EXPECT_EQ(both.workers(processor::opencl) + both.workers(processor::cuda),
            opencl_alone.workers(processor::opencl));
}

TEST_P(Cuda, AFaultingKernelEndsInAMessage) {
  // The fault spoils CUDA for the whole process, so it happens in another.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto fault = [&] {
    rt->submit("stray", on_cuda([](cuda_queue& queue) { launch_store(queue.stream(), nullptr, 1); }));
    rt.reset();
  };
  EXPECT_DEATH(fault(), "illegal memory access");
}

INSTANTIATE_TEST_SUITE_P(, Cuda, testing::Values(machine{"cuda", {bodies::cuda}}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace sidus::test
