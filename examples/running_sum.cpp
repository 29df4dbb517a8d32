// A distributed GPU program: each tile of a matrix is added to the next, which another rank owns.

#include <algorithm>
#include <cstdio>

#include <sidus/mpi.hpp>
#include <sidus/opencl.hpp>

int main() {
  const auto program = sidus::opencl_program::from_string(
      "kernel void add(global float* x, global float* y) { y[get_global_id(0)] += x[get_global_id(0)]; }");
  sidus::runtime rt;              // This rank's cores and GPUs.
  sidus::mpi::cluster world(rt);  // All the ranks.

  // Eight tiles, dealt out to the ranks. A task runs where the tile that it writes is.
  auto a = world.matrix<float>("A", {512, 4096}, {512, 512}, sidus::mpi::block_cyclic{1, world.size()});
  for (int j = 0; j != 8; ++j)
    world.submit("fill", write(a(0, j)), [](auto tile) { std::fill_n(tile.data(), tile.size(), 1.0F); });
  for (int j = 1; j != 8; ++j) {
    world.submit(
        "add", read(a(0, j - 1)), read_write(a(0, j)),
        sidus::on_opencl([&](auto& gpu, auto x, auto y) { gpu.launch(program, "add", y.size(), x, y); }),
        sidus::on_cpu([](auto x, auto y) {
          for (std::size_t i = 0; i != y.size(); ++i) y.data()[i] += x.data()[i];
        }));
  }
  const auto last = world.acquire(read(a(0, 7)));
  std::printf("rank %d sees %g\n", world.rank(), last(511, 511));
  return last(511, 511) == 8 ? 0 : 1;
}
