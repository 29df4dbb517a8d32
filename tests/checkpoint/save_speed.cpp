// The rate of a checkpoint, and of a plain write of the same bytes, each until its file is on the disk.
// usage: save_speed save|raw-save [ORDER [TILE]]
// The file is made in the working directory. With SAVE_FROM_CUDA set, the array starts on a GPU.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include <sidus/hdf5.hpp>
#include <sidus/mpi/array.hpp>

#include "bench/ranked.hpp"

#ifdef HAVE_CUDA
#include <cuda_runtime.h>

#include <sidus/cuda.hpp>
#endif

namespace {

constexpr const char* file = "save_speed.h5";
constexpr int filler = 0x3f;

/// Each rank writes one run of a shared file, and flushes.
double write_plainly(const probe::job& job, std::size_t bytes) {
  const std::vector<char> share(bytes / static_cast<std::size_t>(job.size), filler);
  return probe::job::timed([&] {
    const int descriptor = open(file, O_WRONLY | O_CREAT, 0644);
    for (std::size_t done = 0; done != share.size();) {
      const auto offset = static_cast<off_t>(static_cast<std::size_t>(job.rank) * share.size() + done);
      const ssize_t written = pwrite(descriptor, share.data() + done, share.size() - done, offset);
      probe::check(written > 0);
      done += static_cast<std::size_t>(written);
    }
    probe::check(fsync(descriptor) == 0 && close(descriptor) == 0);
  });
}

double save(sidus::mpi::cluster& world, std::size_t order, std::size_t tile) {
  const sidus::mpi::array<double, 3> u(world, "u", order, tile);
  const bool on_gpu = std::getenv("SAVE_FROM_CUDA") != nullptr;
  const auto fill_and_save = [&] {
    sidus::for_each_tile(world, "fill", write(u), [&](auto /*box*/, auto cells) {
#ifdef HAVE_CUDA
      if (on_gpu) {
        world.submit("fill", cells, sidus::on_cuda([](sidus::cuda_queue& queue, auto out) {
                       cudaMemsetAsync(out.data(), filler, out.size() * sizeof(double), queue.stream());
                     }));
        return;
      }
#endif
      probe::check(!on_gpu);
      world.submit("fill", cells, [](auto out) {
        std::ranges::fill(std::as_writable_bytes(out.span()), std::byte{filler});
      });
    });
    world.wait();
    return probe::job::timed([&] {
      sidus::hdf5::save(world, file, u);
      world.wait();
    });
  };
  double seconds = fill_and_save();
  if (on_gpu) {
    // The first save from a GPU also allocates the array's host memory.
    if (world.rank() == 0) {
      std::printf("first save %.3f s\n", seconds);
      std::filesystem::remove(file);
      sync();
    }
    seconds = fill_and_save();
  }

  const sidus::mpi::array<double, 3> loaded(world, "u", u);
  const double loading = probe::job::timed([&] { sidus::hdf5::load(world, file, loaded); });
  if (world.rank() == 0) std::printf("load %.3f s\n", loading);
  sidus::for_each_tile(world, "check", read(loaded), [&](auto /*box*/, auto cells) {
    world.submit("check", cells, [](auto in) {
      probe::check(std::ranges::all_of(std::as_bytes(in.span()),
                                       [](std::byte each) { return each == std::byte{filler}; }));
    });
  });
  world.wait();
  return seconds;
}

}  // namespace

int main(int argc, char** argv) {
  const probe::command_line given(argc, argv);
  probe::check(given.what() == "save");
  const auto order = static_cast<std::size_t>(given.number(0, 512));
  const std::size_t bytes = order * order * order * sizeof(double);
  probe::job job(given.raw());
  const double seconds = job.raw() ? write_plainly(job, bytes)
                                   : save(job.world(), order, static_cast<std::size_t>(given.number(1, 128)));
  if (job.rank != 0) return 0;
  std::filesystem::remove(file);
  sync();  // The next run does not pay for this removal.
  std::printf("%s %.3f GB/s\n", given.name(), static_cast<double>(bytes) / seconds / 1e9);
}
