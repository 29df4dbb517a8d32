#pragma once

// The work on one block or segment, for each kind of processor.

#include <cstddef>

#include <sidus/cuda.hpp>
#include <sidus/opencl.hpp>
#include <sidus/sparse.hpp>

#include "launches.hpp"

namespace examples::gradients {

inline const auto program = sidus::opencl_program::from_string(R"(
    #pragma OPENCL EXTENSION cl_khr_fp64 : enable
    #define GROUP 128
    #define INPUT global const double*
    #define OUTPUT global double*

    kernel void multiply(ulong size, INPUT values, global const long* row_starts, global const long* columns,
                         INPUT p, OUTPUT q) {
      const size_t i = get_global_id(0);
      if (i >= size) return;
      double sum = q[i];
      for (long k = row_starts[i]; k != row_starts[i + 1]; ++k) sum += values[k] * p[columns[k]];
      q[i] = sum;
    }

    kernel void dot_product(ulong size, INPUT u, INPUT v, OUTPUT sum) {
      local double parts[GROUP];
      const uint me = get_local_id(0);
      double part = 0;
      for (size_t i = me; i < size; i += GROUP) part += u[i] * v[i];
      parts[me] = part;
      barrier(CLK_LOCAL_MEM_FENCE);
      for (uint width = GROUP / 2; width != 0; width /= 2) {
        if (me < width) parts[me] += parts[me + width];
        barrier(CLK_LOCAL_MEM_FENCE);
      }
      if (me == 0) *sum += parts[0];
    }

    kernel void advance(ulong size, INPUT alpha, INPUT p, INPUT q, INPUT diagonal, OUTPUT x, OUTPUT r,
                        OUTPUT z) {
      const size_t i = get_global_id(0);
      if (i >= size) return;
      x[i] += *alpha * p[i];
      r[i] -= *alpha * q[i];
      z[i] = r[i] / diagonal[i];
    }

    kernel void turn(ulong size, INPUT beta, INPUT z, OUTPUT p, OUTPUT q) {
      const size_t i = get_global_id(0);
      if (i >= size) return;
      p[i] = z[i] + *beta * p[i];
      q[i] = 0;
    })");

/// At least so many work-items, in groups of the source's `GROUP`.
inline sidus::opencl_range items(std::size_t count) {
  constexpr std::size_t group = 128;
  return sidus::opencl_range((count + group - 1) / group * group).in_groups(group);
}

/// q += A p
inline const sidus::kernel multiply{
    "multiply", sidus::on_cpu([](sidus::csr_view<input, indices> a, input p, output q) {
      for (std::size_t i = 0; i != a.rows; ++i) {
        for (auto k = a.row_starts(i); k != a.row_starts(i + 1); ++k)
          q(i) += a.values(k) * p(a.column_indices(k));
      }
    }),
#ifdef HAVE_CUDA
    sidus::on_cuda([](sidus::cuda_queue& queue, auto a, input p, output q) {
      launch_multiply(queue.stream(), a.values, a.row_starts, a.column_indices, p, q);
    }),
#endif
    sidus::on_opencl([](sidus::opencl_queue& queue, auto a, auto p, auto q) {
      queue.launch(program, "multiply", items(a.rows), a.rows, a.values, a.row_starts, a.column_indices, p,
                   q);
    })};

/// sum += u . v. A device uses one work-group, so its rounding is the same in every run.
inline const sidus::kernel dot{
    "dot", sidus::on_cpu([](input u, input v, double& sum) {
      double part = 0;
      for (std::size_t i = 0; i != u.size(); ++i) part += u[i] * v[i];
      sum += part;
    }),
#ifdef HAVE_CUDA
    sidus::on_cuda([](sidus::cuda_queue& queue, auto... views) { launch_dot(queue.stream(), views...); }),
#endif
    sidus::on_opencl([](sidus::opencl_queue& queue, auto u, auto v, auto sum) {
      queue.launch(program, "dot_product", items(1), u.size(), u, v, sum);
    })};

/// x += alpha p, r -= alpha q, and z = r / diagonal, which is Jacobi's preconditioner.
inline const sidus::kernel advance{
    "advance",
    sidus::on_cpu([](const double& alpha, input p, input q, input diagonal, output x, output r, output z) {
      for (std::size_t i = 0; i != x.size(); ++i) {
        x[i] += alpha * p[i];
        r[i] -= alpha * q[i];
        z[i] = r[i] / diagonal[i];
      }
    }),
#ifdef HAVE_CUDA
    sidus::on_cuda([](sidus::cuda_queue& queue, auto... views) { launch_advance(queue.stream(), views...); }),
#endif
    sidus::on_opencl([](sidus::opencl_queue& queue, auto alpha, auto p, auto... others) {
      queue.launch(program, "advance", items(p.size()), p.size(), alpha, p, others...);
    })};

/// p = z + beta p, and q = 0, ready for the products.
inline const sidus::kernel turn{
    "turn", sidus::on_cpu([](const double& beta, input z, output p, output q) {
      for (std::size_t i = 0; i != p.size(); ++i) {
        p[i] = z[i] + beta * p[i];
        q[i] = 0;
      }
    }),
#ifdef HAVE_CUDA
    sidus::on_cuda([](sidus::cuda_queue& queue, auto... views) { launch_turn(queue.stream(), views...); }),
#endif
    sidus::on_opencl([](sidus::opencl_queue& queue, auto beta, auto z, auto p, auto q) {
      queue.launch(program, "turn", items(p.size()), p.size(), beta, z, p, q);
    })};

inline const sidus::kernel next_beta{
    "beta",
#ifdef HAVE_CUDA
    sidus::on_cuda([](sidus::cuda_queue& queue, auto... values) { launch_beta(queue.stream(), values...); }),
#endif
    sidus::on_cpu(choose_beta)};

inline const sidus::kernel next_alpha{
    "alpha",
#ifdef HAVE_CUDA
    sidus::on_cuda([](sidus::cuda_queue& queue, auto... values) { launch_alpha(queue.stream(), values...); }),
#endif
    sidus::on_cpu(choose_alpha)};

}  // namespace examples::gradients
