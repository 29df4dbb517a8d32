#include <cstdint>

__global__ void bump(std::uint64_t* x) { ++*x; }

void launch_bump(cudaStream_t stream, std::uint64_t* x) { bump<<<1, 1, 0, stream>>>(x); }
