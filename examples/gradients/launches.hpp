#pragma once

// The CUDA kernels of kernels.hpp, which says what each does. They are defined in kernels.cu.

#include <cstdint>

#include <sidus/view.hpp>

#include "progress.hpp"

struct CUstream_st;

namespace examples::gradients {

using input = sidus::view<const double>;
using output = sidus::view<double>;
using scalar = sidus::view<const double, 0>;
using indices = sidus::view<const std::int64_t>;

void launch_multiply(CUstream_st* stream, input values, indices row_starts, indices columns, input p,
                     output q);
void launch_dot(CUstream_st* stream, input u, input v, sidus::view<double, 0> sum);
void launch_advance(CUstream_st* stream, scalar alpha, input p, input q, input diagonal, output x, output r,
                    output z);
void launch_turn(CUstream_st* stream, scalar beta, input z, output p, output q);
void launch_beta(CUstream_st* stream, scalar rr, scalar rz, sidus::view<progress, 0> now,
                 sidus::view<double, 0> beta, limits until);
void launch_alpha(CUstream_st* stream, scalar pq, sidus::view<progress, 0> now, sidus::view<double, 0> alpha);

}  // namespace examples::gradients
