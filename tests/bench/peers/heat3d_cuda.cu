// heat3d by hand, with one CUDA kernel over the whole grid for each step. It reports the best of several
// shapes of block. usage: heat3d_cuda [size] [steps]

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "heat3d.hpp"

namespace {

__global__ void fill(double* u, heat3d::problem given) {
  for (long x = threadIdx.x; x < given.size; x += blockDim.x)
    u[x + given.size * (blockIdx.x + given.size * blockIdx.y)] = given.exact(x, blockIdx.x, blockIdx.y, 1);
}

/// A thread takes `Depth` cells along z, and keeps its column in registers.
template <int Depth>
__global__ void diffuse(double* __restrict__ next, const double* __restrict__ u, int n) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= n || y >= n) return;
  const long plane = long{n} * n;
  const int left = x != 0 ? -1 : n - 1, right = x != n - 1 ? 1 : 1 - n;
  const int south = y != 0 ? -n : (n - 1) * n, north = y != n - 1 ? n : (1 - n) * n;
  const int first = blockIdx.z * Depth;
  long at = x + long{y} * n + first * plane;
  double below = u[first != 0 ? at - plane : at + (n - 1) * plane], centre = u[at];
#pragma unroll
  for (int z = first; z != first + Depth; ++z, at += plane) {
    const double above = u[z != n - 1 ? at + plane : at - (n - 1) * plane];
    next[at] =
        heat3d::diffused(centre, u[at + left], u[at + right], u[at + south], u[at + north], below, above);
    below = centre;
    centre = above;
  }
}

template <int Depth>
double seconds_for(const heat3d::problem& given, dim3 block, double*& u, double*& next) {
  const auto n = static_cast<unsigned>(given.size);
  if (n % Depth != 0) return INFINITY;
  fill<<<dim3(n, n), 256>>>(u, given);
  auto began = std::chrono::steady_clock::now();
  for (long done = 0; done != given.steps; ++done) {
    if (done == heat3d::untimed_steps && cudaDeviceSynchronize() == cudaSuccess)
      began = std::chrono::steady_clock::now();
    diffuse<Depth><<<dim3((n - 1) / block.x + 1, (n - 1) / block.y + 1, n / Depth), block>>>(next, u, n);
    std::swap(u, next);
  }
  cudaDeviceSynchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}

}  // namespace

int main(int argc, char** argv) {
  const heat3d::problem given(argc, argv);
  std::vector<double> found(given.size * given.size * given.size);
  double *u = nullptr, *next = nullptr;
  cudaMalloc(&u, found.size() * sizeof(double));
  cudaMalloc(&next, found.size() * sizeof(double));
  double best = INFINITY;
  for (const dim3 block : {dim3(32, 8), dim3(128, 2)}) {
    best = std::min({best, seconds_for<1>(given, block, u, next), seconds_for<4>(given, block, u, next),
                     seconds_for<16>(given, block, u, next)});
  }
  cudaMemcpy(found.data(), u, found.size() * sizeof(double), cudaMemcpyDeviceToHost);
  if (const cudaError_t code = cudaGetLastError(); code != cudaSuccess) {
    std::printf("CUDA: %s\n", cudaGetErrorString(code));
    return 1;
  }
  return given.report(given.count_wrong(found.data(), given.size, 0, given.size), best);
}
