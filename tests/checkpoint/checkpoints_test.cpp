#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <complex>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <numeric>

#include <sidus/hdf5.hpp>
#include <sidus/mpi/array.hpp>
#include <sidus/opencl.hpp>

#include "mpi/fixture.hpp"

namespace {

/// The disk under the tests, which can fill up or be slow.
struct disk {
  static inline std::atomic<long> writes_left{LONG_MAX};
  /// The most bytes that one call writes.
  static inline std::atomic<std::size_t> longest_write{SIZE_MAX};
  static inline std::atomic<bool> fails_to_flush{false};
  /// A flush of so many written bytes waits until this is raised.
  static inline std::atomic<std::size_t> slow_from_bytes{SIZE_MAX};
  static inline std::atomic<std::size_t> bytes_written{0};
  static inline std::atomic<bool> is_flushing{false};
};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t pwritev(int file, const iovec* pieces, int count, off_t offset) {
  if (disk::writes_left-- <= 0) return errno = ENOSPC, -1;
  const iovec shortened{pieces[0].iov_base, std::min(pieces[0].iov_len, disk::longest_write.load())};
  const bool is_short = disk::longest_write != SIZE_MAX;
  const long written =
      syscall(SYS_pwritev, file, is_short ? &shortened : pieces, is_short ? 1 : count, offset, 0);
  disk::bytes_written += static_cast<std::size_t>(std::max(written, 0L));
  return written;
}

extern "C" int fsync(int /*file*/) {
  while (disk::bytes_written >= disk::slow_from_bytes) {
    disk::is_flushing = true;
    std::this_thread::yield();
  }
  return disk::fails_to_flush ? (errno = EIO, -1) : 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace sidus::test {
namespace {

namespace fs = std::filesystem;
using field = mpi::array<double, 3>;

/// Calls `visit(cell, i, j, k)` for every cell, in tasks on the owners.
template <class Access, class Visit>
void on_cells(mpi::cluster& world, Access access, Visit visit) {
  for_each_tile(world, "cells", access, [&](box<3> own, auto tile) {
    world.submit("cells", tile, [own, visit](auto cells) {
      for (std::ptrdiff_t k = own.first[2]; k != own.last[2]; ++k)
        for (std::ptrdiff_t j = own.first[1]; j != own.last[1]; ++j)
          for (std::ptrdiff_t i = own.first[0]; i != own.last[0]; ++i)
            visit(cells(i - own.first[0], j - own.first[1], k - own.first[2]),
                  static_cast<double>(i + 1000 * (j + 1000 * k)));
    });
  });
}

void number(mpi::cluster& world, const field& u, double base) {
  on_cells(world, write(u), [base](double& cell, double place) { cell = base + place; });
}

/// How many of this rank's cells are not as `number` leaves them.
long wrong_cells(mpi::cluster& world, const field& u, double base) {
  std::atomic<long> wrong{0};
  on_cells(world, read(u),
           [&wrong, base](double cell, double place) { wrong += cell != base + place ? 1 : 0; });
  world.wait();
  return wrong;
}

std::string contents(const fs::path& file) {
  std::ifstream in(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(in), {}};
}

class Checkpoints : public testing::Test, protected ring_position {
 protected:
  Checkpoints() {
    std::array<char, 4096> name{};
    (testing::TempDir() + "/sidus-checkpoints-XXXXXX").copy(name.data(), name.size() - 1);
    if (me == 0 && mkdtemp(name.data()) == nullptr) ADD_FAILURE() << "there is no room for files";
    MPI_Bcast(name.data(), name.size(), MPI_CHAR, 0, MPI_COMM_WORLD);
    folder = name.data();
    file = folder / "state.h5";
  }
  ~Checkpoints() override {
    on_root([&] { fs::remove_all(folder); });
  }

  /// Between two waits for all ranks.
  void on_root(const std::function<void()>& work) {
    world.wait();
    if (me == 0) work();
    world.wait();
  }
  field numbered(double base) {
    field u(world, "u", {9, 7, 5}, {4, 3, 2});
    number(world, u, base);
    return u;
  }
  /// The save must fail on every rank, and leave nothing but the file of `numbered(0.5)`.
  void expect_refused(const task& saved, const std::string& reason) {
    EXPECT_THAT([&] { saved.wait(); }, throws<task_error>("cannot save", reason));
    EXPECT_THROW(world.wait(), task_error);
    EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
    const field u = numbered(-1);
    hdf5::load(world, file, u);
    EXPECT_EQ(wrong_cells(world, u, 0.5), 0);
  }

  runtime rt{cpus(1)};
  mpi::cluster world{rt};
  fs::path folder;
  fs::path file;
};

TEST_F(Checkpoints, LoadInAnyTilingWhatWasSavedInAnother) {
  const std::array<std::array<std::size_t, 3>, 4> tiles{{{4, 3, 2}, {9, 7, 2}, {2, 1, 1}, {50, 50, 50}}};
  for (std::size_t saved = 0; saved != tiles.size(); ++saved) {
    const field u(world, "u", {9, 7, 5}, {tiles[saved][0], tiles[saved][1], tiles[saved][2]});
    number(world, u, static_cast<double>(saved) + 0.5);
    hdf5::save(world, file, u);
    for (const auto& [x, y, z] : tiles) {
      const field loaded(world, "u", {9, 7, 5}, {x, y, z}, {.owners = mpi::owners::block_cyclic()});
      hdf5::load(world, file, loaded);
      EXPECT_EQ(wrong_cells(world, loaded, static_cast<double>(saved) + 0.5), 0);
    }
  }
}

TEST_F(Checkpoints, LoadOnOtherRanksThanSavedThem) {
  const field u = numbered(0.5);
  hdf5::save(world, file, u).wait();
  world.wait();
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, me == 0 ? 0 : 1, me, &half);
  {
    mpi::cluster fewer(rt, half);
    const field loaded(fewer, "other name", {9, 7, 5}, {3, 4, 5});
    hdf5::load(fewer, file, {{"/u", loaded}});
    EXPECT_EQ(wrong_cells(fewer, loaded, 0.5), 0);
    EXPECT_THAT([&] { hdf5::save(fewer, file, u); }, throws("another cluster"));
  }
  MPI_Comm_free(&half);
}

TEST_F(Checkpoints, KeepLargeTilesAndEachRankWritesOnlyItsOwn) {
  const field u(world, "u", {300, 250, 3}, {280, 250, 1});
  number(world, u, 0.5);
  disk::bytes_written = 0;
  hdf5::save(world, file, u).wait();
  std::size_t own_tiles = 0;
  for_each_tile(world, "count", read(u), [&](auto&&...) { ++own_tiles; });
  EXPECT_LE(disk::bytes_written, own_tiles * 280 * 250 * sizeof(double) + 20'000);
  const field loaded(world, "u", {300, 250, 3}, {300, 250, 2});
  hdf5::load(world, file, loaded);
  EXPECT_EQ(wrong_cells(world, loaded, 0.5), 0);
}

TEST_F(Checkpoints, WriteTheTilesThatAreReadyThoughMoreThanFitTheWindow) {
  if (ranks != 1) GTEST_SKIP() << "one rank is enough";
  // Five tiles of this size may be on their way at once.
  const mpi::array<std::int64_t, 1> u(world, "u", 7'000'000, 1'000'000);
  for (std::size_t tile = 0; tile != u.tiles(0); ++tile)
    world.submit("fill", write(u.tile({tile})),
                 [tile](auto out) { std::memset(out.data(), static_cast<int>(tile), 8 * out.size()); });
  const event late(rt, "late");
  world.submit("is late", read_write(u.tile({0})), after(late), [](auto) {});
  const task saved = hdf5::save(world, file, u);
  for (std::size_t tile = 1; tile != u.tiles(0); ++tile)
    world.submit("follows", read_write(u.tile({tile})), [](auto) {}).wait();
  EXPECT_FALSE(saved.done());
  late.set();
  saved.wait();
}

TEST_F(Checkpoints, HoldHandlesMatricesAndNumbers) {
  struct particle {
    float position[3];
  };
  std::vector<short> padded{1, 2, -1, 3, 4, -1};
  std::vector<particle> particles{{1, 2, 3}, {4, 5, 6}};
  std::complex<float> phase{1, -2};
  const auto local = rt.matrix("local", padded.data(), 2, 2, 3);
  const auto owned = world.distribute(rt.vector("particles", particles), ranks - 1);
  const auto everywhere = world.replicate(rt.value("phase", phase));
  const auto empty = world.distribute(rt.vector<int>("empty", 0), 0);
  world.submit("nothing", write(empty), [](auto) {});
  const auto a = world.matrix<int>("A", {5, 3}, {2, 2}, mpi::block_cyclic{ranks, 1});
  std::vector<int> entries(15);
  std::iota(entries.begin(), entries.end(), 0);
  const auto whole = rt.matrix("whole", entries.data(), 5, 3, 5);
  world.scatter(a, whole, 0);
  // Reductions that are still open, on a tile too.
  const reduction<int> sum(0, std::plus{});
  const auto total = world.distribute(rt.value<int>("total"), 0);
  for (int rank = 0; rank != ranks; ++rank) {
    world.submit("add", reduce(total, sum), reduce(a(2, 1), sum), mpi::on_rank(rank),
                 [](int& part, auto tile) {
                   part += 1;
                   tile(0, 0) += 100;
                 });
  }
  long step = 41 + me;
  const task saved =
      hdf5::save(world, file,
                 {local, owned, everywhere, empty, total, {"deep/in/A", a}, {"step", step}, {"done", true}});
  step = 0;
  saved.wait();

  std::vector<short> wider(8, -2);
  const auto local_again = rt.matrix("local", wider.data(), 2, 2, 4);
  const auto particles_again = rt.vector<particle>("particles", 2);
  const auto a_again = world.distribute(rt.matrix<int>("deep/in/A", 5, 3), ranks - 1);
  const auto total_again = world.replicate(rt.value<int>("total"));
  std::complex<float> phase_again;
  bool done = false;
  hdf5::load(world, file,
             {local_again,
              particles_again,
              a_again,
              total_again,
              empty,
              {"phase", phase_again},
              {"step", step},
              {"done", done}});
  local_again.wait();
  EXPECT_THAT(wider, testing::ElementsAre(1, 2, -2, -2, 3, 4, -2, -2));
  EXPECT_EQ(rt.acquire(read(particles_again))[1].position[2], 6);
  EXPECT_EQ(*world.acquire(read(total_again)), ranks);
  EXPECT_EQ(phase_again, std::complex<float>(1, -2));
  EXPECT_EQ(step, 41);
  EXPECT_TRUE(done);
  const auto seen = world.acquire(read(a_again));
  EXPECT_THAT(seen.span(),
              testing::ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14 + 100 * ranks));
}

TEST_F(Checkpoints, ReplaceTheCopiesAndGhostsThatRanksHold) {
  field u(world, "u", {9, 7, 5}, {4, 3, 2}, {.ghosts = {.width = 1}});
  const field shifted(world, "shifted", u);
  const auto shift = [&] {
    for_each(world, "shift", write(shifted), read(u.with_ghosts()),
             [](auto at, auto out, auto in) { out(at) = in(at, 0, 0, -1); });
    return world.acquire(read(shifted.tile({0, 0, 0})))(0, 0, 0);
  };
  number(world, u, 0.5);
  hdf5::save(world, file, u);
  number(world, u, 7);
  EXPECT_EQ(shift(), 4'000'007);
  EXPECT_EQ(world.acquire(read(u.tile({0, 0, 0})))(1, 0, 0), 8);
  hdf5::load(world, file, u);
  EXPECT_EQ(world.acquire(read(u.tile({0, 0, 0})))(1, 0, 0), 1.5);
  EXPECT_EQ(shift(), 4'000'000.5);
  u.redistribute(mpi::owners::block_cyclic());
  hdf5::save(world, file, u);
  hdf5::load(world, file, {{"u", shifted}});
  EXPECT_EQ(wrong_cells(world, shifted, 0.5), 0);
}

TEST_F(Checkpoints, ReachAChildOfATileThatAnotherRankOwns) {
  const auto a = world.matrix<int>("A", {4, 1}, {4, 1}, mpi::block_cyclic{1, 1});
  const auto halves = world.partition(a(0, 0), split::blocks(2));
  world.migrate(halves[1], ranks - 1);
  const auto fill = [&](int value) {
    for (std::size_t half = 0; half != 2; ++half)
      world.submit("fill", write(halves[half]), [value](auto out) { out(0, 0) = out(1, 0) = value; });
  };
  fill(1);
  hdf5::save(world, file, {{"A", a}}).wait();
  fill(2);
  hdf5::load(world, file, {{"A", a}});
  EXPECT_EQ(world.acquire(read(halves[1]))(1, 0), 1);
}

TEST_F(Checkpoints, TakeTheirPlaceAmongTasksWithoutWaiting) {
  const field u = numbered(0);
  gate start;
  on_cells(world, write(u), [&](double& cell, double place) {
    start.pass();
    cell = place + 0.5;
  });
  hdf5::save(world, folder / "first.h5", u);
  for (const double base : {1.5, 2.5, 3.5}) {
    number(world, u, base);
    hdf5::save(world, file, u);
  }
  number(world, u, -1);
  start.open();
  hdf5::load(world, file, u);
  EXPECT_EQ(wrong_cells(world, u, 3.5), 0);
  hdf5::load(world, folder / "first.h5", u);
  EXPECT_EQ(wrong_cells(world, u, 0.5), 0);
}

TEST_F(Checkpoints, LetTheOnlyWorkerOverwriteTheArrayWhileTheDiskIsBusy) {
  constexpr std::size_t edge = 64;
  const field u(world, "u", {edge, edge, ranks}, {edge, edge, 1},
                {.owners = mpi::owners::blocked({1, 1, ranks})});
  number(world, u, 0.5);
  disk::bytes_written = 0;
  disk::slow_from_bytes = edge * edge * sizeof(double);
  const task saved = hdf5::save(world, file, u);
  world.submit("overwrite", read_write(u.tile({0, 0, static_cast<std::size_t>(me)})), [](auto) {}).wait();
  spin_until([] { return disk::is_flushing.load(); });
  disk::is_flushing = false;
  rt.submit("another", [] {}).wait();
  EXPECT_FALSE(saved.done());
  disk::slow_from_bytes = SIZE_MAX;
  saved.wait();
  EXPECT_TRUE(fs::exists(file));
}

TEST_F(Checkpoints, FinishBeforeTheirClusterEnds) {
  {
    mpi::cluster brief(rt);
    const field u(brief, "u", {9, 7, 5}, {4, 3, 2});
    number(brief, u, 0.5);
    hdf5::save(brief, file, u);
  }
  const field u = numbered(0);
  hdf5::load(world, file, u);
  EXPECT_EQ(wrong_cells(world, u, 0.5), 0);
}

TEST_F(Checkpoints, TakeValuesFromADeviceAndGiveThemBack) {
  const scoped_variable on_cpus("SIDUS_OPENCL_ON_CPUS", "1");
  if (ranks != 1) GTEST_SKIP() << "one rank is enough";
  runtime with_device({.cpu_workers = 1, .cuda_devices = 0, .store_models = false});
  if (with_device.workers(processor::opencl) == 0) GTEST_SKIP() << "there is no OpenCL device";
  const auto program =
      opencl_program::from_string("kernel void twice(global int* x) { x[get_global_id(0)] *= 2; }");
  const kernel twice(
      "twice", on_opencl([&](opencl_queue& queue, auto x) { queue.launch(program, "twice", x.size(), x); }));
  std::vector<int> values{1, 2, 3};
  mpi::cluster alone(with_device);
  const auto x = alone.distribute(with_device.vector("x", values), 0);
  alone.submit(twice, read_write(x));
  hdf5::save(alone, file, x);
  alone.submit(twice, read_write(x));
  hdf5::load(alone, file, x);
  alone.submit(twice, read_write(x));
  alone.wait();
  EXPECT_THAT(values, testing::ElementsAre(4, 8, 12));
}

TEST_F(Checkpoints, SurviveADiskThatFillsUpAtAnyWrite) {
  hdf5::save(world, file, numbered(0.5)).wait();
  const field u(world, "u", {4, 4, ranks}, {2, 4, 1}, {.owners = mpi::owners::blocked({1, 1, ranks})});
  number(world, u, 1);
  // Rank 0 writes its mark, the header, two tiles and a checksum.
  for (const auto& [rank, writes] : {std::pair{0, 0}, {0, 1}, {0, 2}, {0, 3}, {0, 4}, {ranks - 1, 1}}) {
    disk::writes_left = me == rank ? writes : LONG_MAX;
    expect_refused(hdf5::save(world, file, u), "No space left on device");
  }
  disk::writes_left = LONG_MAX;
  disk::fails_to_flush = me == ranks - 1;
  expect_refused(hdf5::save(world, file, u), "Input/output error");
  disk::fails_to_flush = false;

  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{1000, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const task saved = hdf5::save(world, file, u);
  EXPECT_THROW(saved.wait(), task_error);
  setrlimit(RLIMIT_FSIZE, &before);
  expect_refused(saved, "File too large");
}

TEST_F(Checkpoints, GoOnAfterShortWrites) {
  disk::longest_write = 50;
  hdf5::save(world, file, numbered(0.5)).wait();
  disk::longest_write = SIZE_MAX;
  const field u = numbered(0);
  hdf5::load(world, file, u);
  EXPECT_EQ(wrong_cells(world, u, 0.5), 0);
}

TEST_F(Checkpoints, AreNotReplacedByDataThatHasNoValue) {
  hdf5::save(world, file, numbered(0.5)).wait();
  const field u = numbered(1);
  world.submit("breaks", read_write(u.tile({2, 2, 2})), [](auto) { throw std::runtime_error("bad pivot"); });
  expect_refused(hdf5::save(world, file, u), "bad pivot");
  expect_refused(hdf5::save(world, file, field(world, "unwritten", u)), "no value");
  expect_refused(hdf5::save(world, file, rt.vector<int>("unwritten", 3)), "no value");
}

TEST_F(Checkpoints, RefuseRanksThatDisagree) {
  if (ranks == 1) GTEST_SKIP() << "it needs two ranks";
  const field u = numbered(0.5);
  hdf5::save(world, file, u).wait();
  expect_refused(hdf5::save(world, file, {{me == 0 ? "u" : "v", u}}), "differ from rank 0's");
  expect_refused(hdf5::save(world, me == 0 ? file : folder / "other.h5", u), "file system that they share");
}

TEST_F(Checkpoints, RefuseBadNamesAndPlaces) {
  const field u = numbered(0.5);
  hdf5::save(world, file, u).wait();
  const auto saving = [&](const std::vector<hdf5::dataset>& datasets) {
    return [&, datasets] { hdf5::save(world, file, datasets); };
  };
  EXPECT_THAT(saving({u, {"u", 1}}), throws("another dataset or group is called \"u\""));
  EXPECT_THAT(saving({{"u/x", 1}, u}), throws("another dataset or group is called \"u\""));
  EXPECT_THAT(saving({{"", 1}}), throws("needs a name"));
  EXPECT_THAT(saving({{"a/../b", 1}}), throws("begin with a dot"));
  EXPECT_THAT(saving({field()}), throws("empty or moved-from"));
  EXPECT_THAT([&] { hdf5::save(world, "", u); }, throws("not the name of a file"));
  EXPECT_THAT([&] { hdf5::load(world, file, {{"step", 1}}); }, throws("cannot fill \"step\""));
  EXPECT_THAT([&] { (void)world.record([&] { hdf5::save(world, file, u); }); }, throws("save", "record"));
  expect_refused(hdf5::save(world, folder / "absent" / "state.h5", u), "No such file or directory");
  expect_refused(hdf5::save(world, folder, u), "not a regular file");
}

TEST_F(Checkpoints, KeepALinkAndThePermissionsOfTheFileThatTheyReplace) {
  const fs::path link = folder / "latest.h5";
  on_root([&] { fs::create_symlink("state.h5", link); });
  hdf5::save(world, link, numbered(0));
  on_root([&] { fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write); });
  hdf5::save(world, link, numbered(1)).wait();
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Checkpoints, HoldManyDatasetsInAHeaderThatTakesNoRoomForTheirElements) {
  std::vector<int> values(300);
  std::iota(values.begin(), values.end(), 0);
  const std::vector<int> saved = values;
  const field u(world, "u", {100, 100, 60}, {50, 50, 30});
  number(world, u, 0);
  std::vector<hdf5::dataset> datasets{u};
  for (int& each : values)
    datasets.emplace_back(std::to_string(each % 20) + "/" + std::to_string(each), each);
  disk::bytes_written = 0;
  hdf5::save(world, file, datasets).wait();
  EXPECT_LT(disk::bytes_written, sizeof(double) * 100 * 100 * 60 + 1'500'000);
  std::ranges::fill(values, -1);
  hdf5::load(world, file, datasets);
  EXPECT_EQ(values, saved);
}

TEST_F(Checkpoints, OfAnotherShapeOrTypeAreRefusedOnEveryRank) {
  int step = 3;
  hdf5::save(world, file, {numbered(0.5), {"step", step}});
  const auto loading = [&](const std::vector<hdf5::dataset>& datasets) {
    return [&, datasets] { hdf5::load(world, file, datasets); };
  };
  EXPECT_THAT(loading({field(world, "u", {5, 7, 9}, 4)}),
              throws("another shape: 9 x 7 x 5 elements in the file, and 5 x 7 x 9"));
  EXPECT_THAT(loading({mpi::array<long, 3>(world, "u", {9, 7, 5}, 4)}),
              throws("another type: float64 in the file, and int64"));
  EXPECT_THAT(loading({{"u", step}}), throws("a single value in the program"));
  EXPECT_THAT(loading({{"a/b", step}}), throws("no dataset \"a/b\""));
  EXPECT_THAT(
      [&] {
        hdf5::load(world, folder / "absent.h5", {{"step", step}});
      },
      throws("absent.h5", "No such file"));
  world.wait();
}

TEST_F(Checkpoints, ThatAreDamagedAreRefusedAndChangeNothing) {
  int step = 3;
  hdf5::save(world, file, {numbered(0.5), {"step", step}}).wait();
  const std::string whole = contents(file);
  const auto load_instead = [&](const std::string& bytes, const field& u) {
    on_root([&] { std::ofstream(file, std::ios::binary) << bytes; });
    step = 0;
    hdf5::load(world, file, {u, {"step", step}});
  };
  const field u = numbered(-1);
  const auto find_cell = [&](double value) {
    return whole.find(reinterpret_cast<const char*>(&value), 0, sizeof value);
  };
  std::string flipped = whole;
  flipped.at(find_cell(4'006'008.5)) ^= 1;
  std::string swapped = whole;
  std::swap_ranges(&swapped.at(find_cell(1.5)), &swapped.at(find_cell(1.5) + 8), &swapped.at(find_cell(2.5)));
  for (const std::string& damaged :
       {flipped, swapped, whole.substr(0, find_cell(4'006'008.5)), whole.substr(0, 20), std::string()}) {
    EXPECT_THAT([&] { load_instead(damaged, u); }, throws("cannot load", "damaged"));
    EXPECT_EQ(wrong_cells(world, u, -1), 0);
    EXPECT_EQ(step, 0);
  }
  // Each byte of the header either matters or does not.
  int refusals = 0;
  for (std::size_t at = 0; at < 2000; at += ranks == 1 ? 13 : 397) {
    flipped = whole;
    flipped[at] ^= 0x10;
    try {
      load_instead(flipped, u);
      EXPECT_EQ(wrong_cells(world, u, 0.5), 0);
      EXPECT_EQ(step, 3);
    } catch (const error&) {
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 0);
}

}  // namespace
}  // namespace sidus::test
