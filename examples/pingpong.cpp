// A message bounces between the first rank and the last, and a task counts each hop in its first word.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>

#include <fmt/core.h>
#include <sidus/cuda.hpp>
#include <sidus/mpi.hpp>
#include <sidus/opencl.hpp>

#include "devices.hpp"
#include "job.hpp"
#include "ranks.hpp"
#include "scramble.hpp"

using word = std::uint32_t;

#ifdef HAVE_CUDA
void launch_count_hop(CUstream_st* stream, sidus::view<word> ball);  // In pingpong.cu.
#endif

namespace {

struct options {
  std::size_t bytes = std::size_t{16} << 20;
  std::size_t trips = 200;
  std::string device = "cpu";
};

const auto program =
    sidus::opencl_program::from_string("kernel void count_hop(global uint* ball) { ++ball[0]; }");

/// On a device, this makes the whole message go there, and leave from there.
const sidus::kernel count_hop{
    "count hop", sidus::on_cpu([](sidus::view<word> ball) { ++ball[0]; }),
#ifdef HAVE_CUDA
    sidus::on_cuda([](sidus::cuda_queue& queue, auto ball) { launch_count_hop(queue.stream(), ball); }),
#endif
    sidus::on_opencl(
        [](sidus::opencl_queue& queue, auto ball) { queue.launch(program, "count_hop", 1, ball); })};

/// Differs between sizes, so that a buffer that is used again cannot hold the right words already.
word expected(std::size_t index, std::size_t size, std::size_t hops) {
  return static_cast<word>(index == 0 ? hops : examples::scramble(index, size));
}

void fill(sidus::view<word> ball) {
  for (std::size_t i = 0; i != ball.size(); ++i) ball[i] = expected(i, ball.size(), 0);
}

void check(sidus::view<const word> ball, std::size_t hops) {
  for (std::size_t i = 0; i != ball.size(); ++i) {
    const word wanted = expected(i, ball.size(), hops);
    if (ball[i] == wanted) continue;
    throw std::runtime_error(fmt::format("word {} of {} is {}, not {}", i, ball.size(), ball[i], wanted));
  }
}

/// A handle takes memory only on the rank that uses it.
struct place {
  int rank;
  sidus::handle<word> ball;
};

/// Returns the seconds of one hop, on the first rank.
double measure(const examples::job& here, const sidus::in_group& device, std::size_t words,
               std::size_t trips) {
  sidus::mpi::cluster& world = here.world;
  const place source{0, here.rt.vector<word>("source", words)}, ping{0, here.rt.vector<word>("ping", words)};
  const place pong{world.size() - 1, here.rt.vector<word>("pong", words)};
  const auto hop = [&](const place& from, const place& to) {
    if (world.rank() == from.rank) world.send_detached(from.ball, to.rank, 0);
    if (world.rank() != to.rank) return;
    world.receive_detached(to.ball, from.rank, 0);
    here.rt.submit(count_hop, read_write(to.ball), device);
  };

  // One trip outside the timing allocates the buffers and loads the kernel.
  if (world.rank() == source.rank) here.rt.submit("fill", write(source.ball), fill);
  hop(source, pong);
  hop(pong, ping);
  world.wait();

  const auto start = std::chrono::steady_clock::now();
  for (std::size_t trip = 0; trip != trips; ++trip) {
    hop(ping, pong);
    hop(pong, ping);
  }
  ping.ball.wait();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  if (world.rank() == ping.rank)
    here.rt.submit("check", read(ping.ball), sidus::arguments(2 * trips + 2), check);
  world.wait();  // If the check fails, this throws on every rank.
  return elapsed.count() / static_cast<double>(2 * trips);
}

void run(const examples::job& here, const options& given) {
  examples::require_memory(4 * static_cast<double>(given.bytes), "--bytes");
  const sidus::in_group device(examples::all_workers(here.rt, here.kind));
  const bool prints = here.world.rank() == 0;
  if (prints) {
    fmt::print("between ranks 0 and {}, on {}\n", here.world.size() - 1, here.device_name);
    fmt::print("{:>12} {:>8} {:>12} {:>8}\n", "bytes", "trips", "us per hop", "GB/s");
  }
  for (std::size_t bytes = sizeof(word); bytes <= given.bytes; bytes *= 4) {
    // Above 256 KiB, every size moves about as much in all.
    const std::size_t trips = std::clamp<std::size_t>((given.trips << 18) / bytes, 1, given.trips);
    const double seconds = measure(here, device, bytes / sizeof(word), trips);
    if (!prints) continue;
    fmt::print("{:12} {:8} {:12.2f} {:8.3f}\n", bytes, trips, 1e6 * seconds,
               1e-9 * static_cast<double>(bytes) / seconds);
    std::fflush(stdout);
  }
  if (prints) fmt::print("every payload is right\n");
}

}  // namespace

int main(int argc, char** argv) {
  options given;
  examples::command_line line("pingpong",
                              "Measures latency and bandwidth between the first MPI rank and the last.");
  line.number("--bytes", given.bytes, sizeof(word), std::size_t{1} << 40,
              "Sizes go from 4 bytes up to this, in steps of 4 times");
  line.number("--trips", given.trips, 1, 100'000, "Round trips of each size; fewer above 256 KiB");
  line.choice("--device", given.device, {"best", "cpu", "cuda", "opencl"},
              "Where the message is between hops");
  return run_job(line, argc, argv, given.device, [&](const examples::job& here) { run(here, given); });
}
