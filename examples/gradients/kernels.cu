#include "launches.hpp"

namespace examples::gradients {
namespace {

constexpr unsigned threads = 256;

unsigned blocks_for(std::size_t size) { return static_cast<unsigned>((size + threads - 1) / threads); }

__device__ std::size_t thread_index() { return blockIdx.x * std::size_t{blockDim.x} + threadIdx.x; }

__global__ void multiply(input values, indices row_starts, indices columns, input p, output q) {
  const std::size_t i = thread_index();
  if (i >= q.size()) return;
  double sum = q[i];
  for (std::int64_t k = row_starts[i]; k != row_starts[i + 1]; ++k) sum += values[k] * p[columns[k]];
  q[i] = sum;
}

__global__ void dot(input u, input v, sidus::view<double, 0> sum) {
  __shared__ double parts[threads];
  const unsigned me = threadIdx.x;
  double part = 0;
  for (std::size_t i = me; i < u.size(); i += threads) part += u[i] * v[i];
  parts[me] = part;
  for (unsigned width = threads / 2; width != 0; width /= 2) {
    __syncthreads();
    if (me < width) parts[me] += parts[me + width];
  }
  if (me == 0) *sum += parts[0];
}

__global__ void advance(scalar alpha, input p, input q, input diagonal, output x, output r, output z) {
  const std::size_t i = thread_index();
  if (i >= x.size()) return;
  x[i] += *alpha * p[i];
  r[i] -= *alpha * q[i];
  z[i] = r[i] / diagonal[i];
}

__global__ void turn(scalar beta, input z, output p, output q) {
  const std::size_t i = thread_index();
  if (i >= p.size()) return;
  p[i] = z[i] + *beta * p[i];
  q[i] = 0;
}

__global__ void next_beta(scalar rr, scalar rz, sidus::view<progress, 0> now, sidus::view<double, 0> beta,
                          limits until) {
  choose_beta(*rr, *rz, *now, *beta, until);
}

__global__ void next_alpha(scalar pq, sidus::view<progress, 0> now, sidus::view<double, 0> alpha) {
  choose_alpha(*pq, *now, *alpha);
}

}  // namespace

void launch_multiply(cudaStream_t stream, input values, indices row_starts, indices columns, input p,
                     output q) {
  multiply<<<blocks_for(q.size()), threads, 0, stream>>>(values, row_starts, columns, p, q);
}

void launch_dot(cudaStream_t stream, input u, input v, sidus::view<double, 0> sum) {
  dot<<<1, threads, 0, stream>>>(u, v, sum);
}

void launch_advance(cudaStream_t stream, scalar alpha, input p, input q, input diagonal, output x, output r,
                    output z) {
  advance<<<blocks_for(x.size()), threads, 0, stream>>>(alpha, p, q, diagonal, x, r, z);
}

void launch_turn(cudaStream_t stream, scalar beta, input z, output p, output q) {
  turn<<<blocks_for(p.size()), threads, 0, stream>>>(beta, z, p, q);
}

void launch_beta(cudaStream_t stream, scalar rr, scalar rz, sidus::view<progress, 0> now,
                 sidus::view<double, 0> beta, limits until) {
  next_beta<<<1, 1, 0, stream>>>(rr, rz, now, beta, until);
}

void launch_alpha(cudaStream_t stream, scalar pq, sidus::view<progress, 0> now,
                  sidus::view<double, 0> alpha) {
  next_alpha<<<1, 1, 0, stream>>>(pq, now, alpha);
}

}  // namespace examples::gradients
