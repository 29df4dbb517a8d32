// What CUDA itself lets a replay capture.

#include <cuda_runtime_api.h>

#include "replay/cells.hpp"
#include "support/helpers.hpp"

namespace sidus::test {
namespace {

TEST(CudaGraphs, LeaveOutBodiesThatWaitOrThatCopyFromTheHost) {
  runtime rt({.cpu_workers = 1, .cuda_devices = std::nullopt, .opencl_devices = 0, .store_models = false});
  if (rt.workers(processor::cuda) == 0) GTEST_SKIP() << "there is no CUDA device";
  cell_ring ring(rt, 3);
  const auto seed = rt.vector<word>("seed", 1);
  word next = 0;
  const auto first = on_worker({processor::cuda, 0});
  const recording round = rt.record([&] {
    submit_cell_round(rt, ring.cells, bodies::cuda);
    rt.submit("wait", read_write(ring.cells[0]), first,
              on_cuda([](cuda_queue& queue, auto) { (void)cudaStreamSynchronize(queue.stream()); }));
    submit_cell_round(rt, ring.cells, bodies::cuda);
    rt.submit("upload", read(ring.cells[0]), write(seed), first,
              on_cuda([&next](cuda_queue& queue, auto, auto to) {
                const word on_stack = ++next;
                (void)cudaMemcpyAsync(to.data(), &on_stack, sizeof on_stack, cudaMemcpyHostToDevice,
                                      queue.stream());
              }));
  });
  rt.replay(round, 30);
  rt.wait();
  EXPECT_EQ(ring.values, cells_after(3, 60));
  EXPECT_GE(next, 30U);
  EXPECT_EQ(rt.acquire(read(seed))[0], next);
  if (rt.workers(processor::cuda) == 1) {
    // The first task of each half does not read what "wait" writes, so it goes ahead alone.
    EXPECT_EQ(round.tasks_in_graphs(), 10U);
  }
}

}  // namespace
}  // namespace sidus::test
