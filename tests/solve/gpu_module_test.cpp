#include <gtest/gtest.h>

#include "routines.hpp"

namespace examples::cholesky {
namespace {

TEST(GpuModule, LoadsWithAllItsRoutinesEvenWithoutAGpu) {
  const gpu_routines& gpu = load_gpu_routines();
  EXPECT_TRUE(gpu.potrf && gpu.trsm && gpu.syrk && gpu.gemm && gpu.trsv && gpu.gemv && gpu.warm_up);
}

}  // namespace
}  // namespace examples::cholesky
