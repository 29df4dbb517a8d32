// The CUDA kernel of image_filter.cpp.

#include <cstdint>

#include <sidus/view.hpp>

using pixel = std::uint8_t;

__global__ void blur(sidus::view<const pixel, 2> in, sidus::view<pixel, 2> out) {
  const int rows = static_cast<int>(in.rows());
  const int columns = static_cast<int>(in.columns());
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  const int j = static_cast<int>(blockIdx.y * blockDim.y + threadIdx.y);
  if (i >= rows || j >= columns) return;
  int sum = 0;
  for (int dj = -1; dj <= 1; ++dj) {
    for (int di = -1; di <= 1; ++di) {
      const int weight = (2 - di * di) * (2 - dj * dj);
      sum += weight * in(min(max(i + di, 0), rows - 1), min(max(j + dj, 0), columns - 1));
    }
  }
  out(i, j) = static_cast<pixel>(sum / 16);
}

void launch_blur(cudaStream_t stream, sidus::view<const pixel, 2> in, sidus::view<pixel, 2> out) {
  const dim3 blocks(static_cast<unsigned>((in.rows() + 31) / 32),
                    static_cast<unsigned>((in.columns() + 7) / 8));
  blur<<<blocks, dim3(32, 8), 0, stream>>>(in, out);
}
