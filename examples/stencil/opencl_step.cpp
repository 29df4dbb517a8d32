// A step with a kernel of the program's own, which gets each tile with its ghost cells around it.

#include <sidus/opencl.hpp>

#include "simulation.hpp"

namespace examples::stencil {
namespace {

const auto program = sidus::opencl_program::from_string(R"(
    #pragma OPENCL EXTENSION cl_khr_fp64 : enable
    kernel void diffuse(ulong rows, ulong columns, double rate, global double* next, global const double* u) {
      const size_t i = get_global_id(0) % rows, j = get_global_id(0) / rows, ld = rows + 2, at = i + 1 + (j + 1) * ld;
      if (j < columns) next[i + j * rows] = u[at] + rate * (u[at - 1] + u[at + 1] + u[at - ld] + u[at + ld] - 4 * u[at]);
    })");

const sidus::kernel diffuse_tile{
    "diffuse", sidus::on_opencl([](sidus::opencl_queue& queue, auto next, auto u) {
      // The groups have one size, since OpenCL may compile a kernel again for each.
      constexpr std::size_t group = 128;
      const auto items = sidus::opencl_range((next.size() + group - 1) / group * group).in_groups(group);
      queue.launch(program, "diffuse", items, next.rows(), next.columns(), rate, next, u);
    })};

}  // namespace

void step_with_opencl(sidus::mpi::cluster& world, const field& next, const field& u) {
  const sidus::on_worker device({sidus::processor::opencl, 0});
  sidus::for_each_tile(
      world, "diffuse", write(next), read(u.with_ghosts()), device,
      [&](sidus::box<2> /*cells*/, auto to, auto from) { world.submit(diffuse_tile, to, from); });
}

}  // namespace examples::stencil
