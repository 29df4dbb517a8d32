// Tasks that run only on a device, over four times as much data as it may hold. Sidus evicts and fetches.

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <sidus/cuda.hpp>
#include <sidus/opencl.hpp>

#include "command_line.hpp"
#include "devices.hpp"

using word = std::uint32_t;

#ifdef HAVE_CUDA
void launch_blend(CUstream_st* stream, sidus::view<word> a, sidus::view<const word> b,
                  sidus::view<const word> c);  // In reclaim.cu.
#endif

namespace {

struct options {
  std::string device = "best";
  std::size_t memory_mib = 0;
  std::size_t tiles = 64;
  std::size_t tasks = 1000;
};

/// Word i of a tile is `start + i * step`. A blend is linear, so two words predict the whole tile.
struct progression {
  word start, step;
  word operator[](std::size_t i) const { return start + static_cast<word>(i) * step; }
};

struct tile {
  sidus::handle<word> words;
  progression expected;
};

void fill(sidus::view<word> words, progression wanted) {
  for (std::size_t i = 0; i != words.size(); ++i) words[i] = wanted[i];
}

void check(sidus::view<const word> words, progression wanted, std::size_t tile) {
  for (std::size_t i = 0; i != words.size(); ++i) {
    if (words[i] == wanted[i]) continue;
    throw std::runtime_error(fmt::format("word {} of tile {} is {}, not {}", i, tile, words[i], wanted[i]));
  }
}

/// The factors are odd, so a wrong word stays wrong.
void submit_blend(sidus::runtime& rt, tile& a, const tile& b, const tile& c) {
  static const auto program = sidus::opencl_program::from_string(R"(
      kernel void blend(global uint* a, global const uint* b, global const uint* c) {
        const size_t i = get_global_id(0);
        a[i] = 3 * a[i] + 5 * b[i] + 7 * c[i];
      })");

  rt.submit("blend", read_write(a.words), read(b.words), read(c.words),
#ifdef HAVE_CUDA
            sidus::on_cuda([](sidus::cuda_queue& queue, auto a, auto b, auto c) {
              launch_blend(queue.stream(), a, b, c);
            }),
#endif
            sidus::on_opencl([](sidus::opencl_queue& queue, auto a, auto b, auto c) {
              queue.launch(program, "blend", a.size(), a, b, c);
            }));
  a.expected = {3 * a.expected.start + 5 * b.expected.start + 7 * c.expected.start,
                3 * a.expected.step + 5 * b.expected.step + 7 * c.expected.step};
}

/// Updates the tiles in turn, each from two others at random, and waits.
void blend_tiles(sidus::runtime& rt, std::vector<tile>& tiles, std::size_t first, std::size_t tasks) {
  std::mt19937 random(first);
  const std::size_t count = tiles.size();
  for (std::size_t k = first; k != first + tasks; ++k) {
    const std::size_t near = k + 1 + random() % (count / 2 - 1);
    const std::size_t far = k + count / 2 + random() % (count / 2);
    submit_blend(rt, tiles[k % count], tiles[near % count], tiles[far % count]);
  }
  rt.wait();
}

double gib(std::uint64_t bytes) { return static_cast<double>(bytes) / 0x1p30; }
double mib(std::uint64_t bytes) { return static_cast<double>(bytes) / 0x1p20; }

std::vector<tile> make_tiles(sidus::runtime& rt, std::size_t count, std::size_t total_bytes) {
  if (const std::size_t room = rt.memories().front().budget; total_bytes > room) {
    throw std::runtime_error(fmt::format("the tiles need {:.0f} MiB, but the host has {:.0f}; lower --memory",
                                         mib(total_bytes), mib(room)));
  }
  // Whole KiB, so that OpenCL finds a good size of work-group.
  const std::size_t words = (total_bytes / count + 1023) / 1024 * 1024 / sizeof(word);
  std::mt19937 random;
  std::vector<tile> tiles(count);
  for (tile& each : tiles) {
    each = {rt.vector<word>("tile", words), {static_cast<word>(random()), static_cast<word>(random())}};
    rt.submit("fill", write(each.words), sidus::arguments(each.expected), fill);
  }
  return tiles;
}

void run(const options& given) {
  const auto device = examples::choose_device(given.device, sidus::processor::opencl);
  const std::size_t default_mib = device.is_gpu ? 1024 : 32;
  sidus::settings wanted = device.settings();
  wanted.cuda_memory = std::vector{(given.memory_mib != 0 ? given.memory_mib : default_mib) << 20};
  wanted.opencl_memory = wanted.cuda_memory;

  sidus::runtime rt(wanted);
  const std::string name = examples::require_device(rt, device.kind);
  const auto usage = [&] { return rt.memories().at(1); };  // The host comes first.
  const std::size_t budget = usage().budget;
  std::vector<tile> tiles = make_tiles(rt, given.tiles, 4 * budget);
  fmt::print("{} tasks on {} tiles of {:.3g} MiB, on {}\n", given.tasks, tiles.size(),
             mib(tiles[0].words.extent(0) * sizeof(word)), name);

  // These build the kernel and fill the device.
  const std::size_t warm_up = tiles.size() / 4;
  blend_tiles(rt, tiles, 0, warm_up);

  const sidus::memory_usage before = usage();
  const auto start = std::chrono::steady_clock::now();
  blend_tiles(rt, tiles, warm_up, given.tasks);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  const sidus::memory_usage after = usage();
  const std::uint64_t bytes_in = after.bytes_in - before.bytes_in;
  fmt::print("{:.2f} GiB in, {:.2f} GiB out and {} evictions in {:.3f} s\n", gib(bytes_in),
             gib(after.bytes_out - before.bytes_out), after.evictions - before.evictions, elapsed.count());

  for (std::size_t t = 0; t != tiles.size(); ++t) {
    rt.submit("check", read(tiles[t].words), sidus::arguments(tiles[t].expected, t), check);
  }
  rt.wait();
  const std::size_t peak = usage().peak;
  if (peak > budget) {
    throw std::runtime_error(fmt::format("the device held {} bytes, over its budget of {}", peak, budget));
  }
  fmt::print("every word is right, and the peak was {:.1f} of {:.1f} MiB\n", mib(peak), mib(budget));
  fmt::print("reclaim {:.1f} GB/s\n", static_cast<double>(bytes_in) / elapsed.count() / 1e9);
}

}  // namespace

int main(int argc, char** argv) try {
  options given;
  examples::command_line line("reclaim", "Runs tasks on a device over four times the data that it may hold.");
  line.choice("--device", given.device, {"best", "cuda", "opencl"}, "Where the tasks run");
  line.number("--memory", given.memory_mib, 1, 1 << 20,
              "The device's budget in MiB (default: 1024 on a GPU, and otherwise 32)");
  line.number("--tiles", given.tiles, 64, 4096, "How many tiles the data is cut into");
  line.number("--tasks", given.tasks, 1, 1'000'000, "How many tasks are timed");
  if (const auto help = line.parse(argc, argv)) {
    fmt::print("{}", *help);
  } else {
    run(given);
  }
  return 0;
} catch (const std::exception& problem) {
  std::fprintf(stderr, "reclaim: %s\n", problem.what());
  return 1;
}
