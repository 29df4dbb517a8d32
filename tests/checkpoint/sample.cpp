// Writes or checks the datasets of version-1.h5, or is killed while it saves other values.
// usage: sample write|check|die FILE

#include <array>
#include <complex>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include <sidus/hdf5.hpp>

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const std::string action = argv[1];
  const std::filesystem::path file = argv[2];
  sidus::runtime rt({.cpu_workers = 1, .cuda_devices = 0, .opencl_devices = 0});
  sidus::mpi::cluster world(rt);

  struct values {
    bool operator==(const values&) const = default;
    std::vector<double> matrix = std::vector<double>(35);
    std::vector<std::int16_t> rows = std::vector<std::int16_t>(6);
    std::vector<std::array<std::uint8_t, 3>> colours{{}, {}};
    std::int64_t step = 0;
    std::complex<float> phase{};
    bool converged = false;
  };
  values stored{.colours = {{1, 2, 3}, {4, 5, 6}}, .step = 42, .phase = {1, -2}, .converged = true};
  std::iota(stored.matrix.begin(), stored.matrix.end(), 0.5);
  std::iota(stored.rows.begin(), stored.rows.end(), std::int16_t{-2});
  values mine = action == "write" ? stored : values{};

  const std::size_t tile = action == "check" ? 2 : 3;
  const auto a = world.matrix<double>("A", {7, 5}, {tile, tile}, sidus::mpi::block_cyclic{world.size(), 1});
  const auto whole = rt.matrix("whole", mine.matrix.data(), 7, 5, 7);
  const auto rows =
      make_row_major(rt, "rows", sidus::view<std::int16_t, 2, sidus::row_major>(mine.rows.data(), {2, 3}));
  const auto colours = rt.vector("colours", mine.colours);
  const std::vector<sidus::hdf5::dataset> datasets{{"fields/A", a},
                                                   rows,
                                                   colours,
                                                   {"step", mine.step},
                                                   {"phase", mine.phase},
                                                   {"converged", mine.converged}};

  if (action == "check") {
    sidus::hdf5::load(world, file, datasets);
    world.gather(whole, a, 0);
    world.wait();
    if (world.rank() != 0) return 0;
    std::cout << (mine == stored ? "all is right\n" : "the values are wrong\n");
    return mine == stored ? 0 : 1;
  }
  world.scatter(a, whole, 0);
  // The save cannot end while this is held, but gets as far as the tiles, which a later task then follows.
  const auto held = action == "die" ? std::optional(rt.acquire(read_write(colours))) : std::nullopt;
  const sidus::task saved = sidus::hdf5::save(world, file, datasets);
  if (held && world.rank() == 0) {
    world.submit("overwrite", read_write(a(0, 0)), [](auto) {}).wait();
    (void)std::raise(SIGKILL);
  }
  saved.wait();
} catch (const std::exception& problem) {
  std::cerr << problem.what() << '\n';
  return 1;
}
