#pragma once

// The work on one tile, for each kind of processor.

#include <algorithm>
#include <cstddef>

#include <sidus/cuda.hpp>
#include <sidus/opencl.hpp>

#include "launches.hpp"

namespace examples::stencil {

inline const auto program = sidus::opencl_program::from_string(R"(
    #pragma OPENCL EXTENSION cl_khr_fp64 : enable
    #define INPUT global const double*
    #define OUTPUT global double*

    kernel void copy_edges(ulong rows, ulong columns, INPUT u, OUTPUT top, OUTPUT bottom, OUTPUT left,
                           OUTPUT right) {
      const size_t k = get_global_id(0);
      if (k < columns) {
        top[k] = u[k * rows];
        bottom[k] = u[k * rows + rows - 1];
      }
      if (k < rows) {
        left[k] = u[k];
        right[k] = u[(columns - 1) * rows + k];
      }
    }

    kernel void diffuse(ulong rows, ulong columns, double rate, INPUT u, INPUT above, INPUT below,
                        INPUT before, INPUT after, OUTPUT next) {
      const size_t at = get_global_id(0), i = at % rows, j = at / rows;
      if (j >= columns) return;
      const double around = (i != 0 ? u[at - 1] : above[j]) + (i + 1 != rows ? u[at + 1] : below[j]) +
                            (j != 0 ? u[at - rows] : before[i]) + (j + 1 != columns ? u[at + rows] : after[i]);
      next[at] = u[at] + rate * (around - 4 * u[at]);
    })");

/// At least so many work-items, in groups of one size, since OpenCL may compile a kernel again for each.
inline sidus::opencl_range items(std::size_t count) {
  constexpr std::size_t group = 128;
  return sidus::opencl_range((count + group - 1) / group * group).in_groups(group);
}

/// Copies a tile's first and last rows and columns to four strips.
inline const sidus::kernel copy_edges{
    "copy edges", sidus::on_cpu([](input u, auto... strips) {
      for (std::size_t k = 0; k != std::max(u.rows(), u.columns()); ++k) copy_edge_cells(k, u, strips...);
    }),
#ifdef HAVE_CUDA
    sidus::on_cuda(
        [](sidus::cuda_queue& queue, auto... views) { launch_copy_edges(queue.stream(), views...); }),
#endif
    sidus::on_opencl([](sidus::opencl_queue& queue, auto u, auto... strips) {
      queue.launch(program, "copy_edges", items(std::max(u.rows(), u.columns())), u.rows(), u.columns(), u,
                   strips...);
    })};

/// One step of a tile, from its old values and its neighbours' four strips.
inline const sidus::kernel diffuse{"diffuse", sidus::on_cpu([](output next, auto... old) {
                                     const surrounded tile{old...};
                                     for (std::size_t j = 0; j != next.columns(); ++j) {
                                       for (std::size_t i = 0; i != next.rows(); ++i)
                                         next(i, j) = tile.next(i, j);
                                     }
                                   }),
#ifdef HAVE_CUDA
                                   sidus::on_cuda([](sidus::cuda_queue& queue, output next, auto... old) {
                                     launch_diffuse(queue.stream(), {old...}, next);
                                   }),
#endif
                                   sidus::on_opencl([](sidus::opencl_queue& queue, auto next, auto... old) {
                                     queue.launch(program, "diffuse", items(next.size()), next.rows(),
                                                  next.columns(), rate, old..., next);
                                   })};

}  // namespace examples::stencil
