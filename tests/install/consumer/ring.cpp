// A user's program: a token goes round the ranks. With the argument "opencl", a device increments it.

// As most MPI programs have it: first, and so with the C++ bindings unless the flags keep them out.
#include <mpi.h>

#include <cstdio>
#include <exception>
#include <string_view>

#include <sidus/mpi.hpp>
#include <sidus/opencl.hpp>

int main(int argc, char** argv) try {
  const std::string_view device = argc > 1 ? argv[1] : "cpu";
  sidus::runtime rt({.opencl_devices = device == "opencl" ? 1 : 0, .opencl_on_cpus = true});
  sidus::mpi::cluster world(rt);
  const auto program = sidus::opencl_program::from_string("kernel void next(global int* x) { ++*x; }");
  const auto token = rt.vector<int>("token", 1);
  rt.submit("start", write(token), [](auto x) { x[0] = 0; });

  const int hops = 10 * world.size();
  for (int hop = world.rank(); hop < hops; hop += world.size()) {
    if (hop != 0) world.receive_detached(token, (hop - 1) % world.size(), hop);
    if (device == "opencl") {
      rt.submit("next", read_write(token), sidus::on_opencl([&](sidus::opencl_queue& queue, auto x) {
                  queue.launch(program, "next", 1, x);
                }));
    } else {
      rt.submit("next", read_write(token), [](auto x) { ++x[0]; });
    }
    if (hop + 1 != hops) world.send_detached(token, (hop + 1) % world.size(), hop + 1);
  }
  world.wait();

  // The engine knows a body from thread-local state, which the MPI layer must share.
  bool refused = false;
  rt.submit("wait in a body", [&] {
      try {
        world.wait();
      } catch (const sidus::error&) {
        refused = true;
      }
    }).wait();
  if (world.rank() == world.size() - 1) std::printf("the token made %d hops\n", rt.acquire(read(token))[0]);
  return refused ? 0 : 1;
} catch (const std::exception& problem) {
  std::fprintf(stderr, "ring: %s\n", problem.what());
  return 1;
}
