// Jobs of two ranks that must end in a certain way. usage: mpi_endings NAME

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string_view>
#include <thread>

#include <sidus/mpi.hpp>

int main(int argc, char** argv) try {
  const std::string_view name = argc > 1 ? argv[1] : "";
  if (name == "finalized-early") MPI_Init(&argc, &argv);
  sidus::runtime rt({.cpu_workers = 1, .cuda_devices = 0, .opencl_devices = 0});
  if (name == "leaves-between-clusters" && sidus::mpi::cluster(rt).rank() == 1)
    throw std::runtime_error("rank 1 leaves");
  sidus::mpi::cluster world(rt);
  int value = world.rank();
  auto x = rt.value("x", value);

  if (name == "finalized-early") {
    world.send_detached(x, 1 - world.rank(), 0);
    world.receive_detached(x, 1 - world.rank(), 0);
    MPI_Finalize();
    x = {};
    std::printf("rank %d got %d\n", world.rank(), value);
  } else if (name == "unwound-while-waiting") {
    if (world.rank() == 1) world.send(x, 5, 0);
    world.wait();
  } else if (name == "unwound-while-receiving") {
    if (world.rank() == 1) throw std::runtime_error("only here");
    world.receive(x, 1, 0);
  } else if (name == "unwound-with-a-receive-open") {
    world.receive_detached(x, 1 - world.rank(), 0);
    if (world.rank() == 1) throw std::runtime_error("only here");
  } else if (name == "unwound-out-of-step") {
    const auto never_sent = rt.value<int>("never sent");
    if (world.rank() == 1) world.receive_detached(never_sent, 0, 0);
    throw std::runtime_error("everywhere");
  } else if (name == "unwound-with-a-long-task") {
    const auto slow = rt.value<int>("slow");
    if (world.rank() == 0) {
      // Longer than an unwinding rank's patience.
      rt.submit("long", write(slow),
                [](int& /*value*/) { std::this_thread::sleep_for(std::chrono::seconds(11)); });
      world.send_detached(slow, 1, 0);
    } else {
      world.receive_detached(slow, 0, 0);
    }
    throw std::runtime_error("caught in main");
  } else if (name == "wait-left-out") {
    if (world.rank() == 0) world.wait();
  } else if (name == "never-received") {
    if (world.rank() == 0) world.send(x, 1, 42);
  } else if (name == "never-received-synchronous") {
    const auto kept = rt.vector<int>("kept", 0);
    rt.submit("set", write(kept), [](auto /*nothing*/) {});
    if (world.rank() == 0) world.send_detached(kept, 1, 43, {}, {.synchronous = true});
  } else if (name == "never-sent") {
    const sidus::mpi::cluster inner(rt);
    if (world.rank() == 1) world.receive_detached(rt.value<int>("hoped for"), 0, 44);
  } else if (name == "skipped-wrongly") {
    const auto shared = world.distribute(rt.value<int>("shared"), 0);
    for (int round = 0; round != 2; ++round) {
      if (round == 0 || world.rank() == 0)
        world.submit("set", write(shared), [round](int& to) { to = round; });
      world.submit("look", read(shared), sidus::mpi::on_rank(1), [](int /*value*/) {});
    }
    world.wait();
    std::_Exit(0);
  } else if (name == "skipped-by-the-owner") {
    const auto shared = world.distribute(rt.value<int>("shared"), 0);
    world.submit("set", write(shared), [](int& to) { to = 1; });
    if (world.rank() == 1) world.submit("look", read(shared), sidus::mpi::on_rank(1), [](int /*value*/) {});
    world.wait();
    std::_Exit(0);
  } else if (name == "confined") {
    world.wait();
  }
} catch (const std::exception& problem) {
  std::puts(problem.what());
  return 1;
}
