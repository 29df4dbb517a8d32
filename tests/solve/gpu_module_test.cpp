#include <gtest/gtest.h>

#include "routines.hpp"

namespace cholesky {
namespace {

TEST(GpuModule, LoadsWithAllItsRoutinesEvenWithoutAGpu) {
  const gpu_routines& gpu = load_gpu_routines();
  EXPECT_TRUE(gpu.potrf && gpu.trsm && gpu.syrk && gpu.gemm && gpu.trsv && gpu.gemv);
}

}  // namespace
}  // namespace cholesky
