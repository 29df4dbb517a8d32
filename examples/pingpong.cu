// The CUDA kernel of pingpong.cpp.

#include <cstdint>

#include <sidus/view.hpp>

using word = std::uint32_t;

__global__ void count_hop(sidus::view<word> ball) { ++ball[0]; }

void launch_count_hop(cudaStream_t stream, sidus::view<word> ball) { count_hop<<<1, 1, 0, stream>>>(ball); }
