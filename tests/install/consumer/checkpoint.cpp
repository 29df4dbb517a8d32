#include <iostream>

#include <sidus/hdf5.hpp>

int main() {
  sidus::runtime rt({.cpu_workers = 1, .cuda_devices = 0, .opencl_devices = 0});
  sidus::mpi::cluster world(rt);
  int answer = 0;
  sidus::hdf5::save(world, "checkpoint.h5", {{"answer", 42}});
  sidus::hdf5::load(world, "checkpoint.h5", {{"answer", answer}});
  if (world.rank() == 0) std::cout << "the checkpoint holds " << answer << '\n';
}
