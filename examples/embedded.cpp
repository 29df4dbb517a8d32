// An ordinary MPI program, whose even ranks use Sidus for one phase. Its own messages are in flight
// meanwhile.

#include <array>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <vector>

#include <fmt/core.h>
#include <sidus/mpi.hpp>

#include "command_line.hpp"

namespace {

using number = std::uint64_t;

struct group {
  explicit group(MPI_Comm ranks) : comm(ranks) {
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
  }
  [[nodiscard]] int next() const { return (rank + 1) % size; }
  [[nodiscard]] int previous() const { return (rank + size - 1) % size; }

  MPI_Comm comm;
  int rank = 0, size = 0;
};

/// The only function that knows of Sidus. Each rank lends its numbers, and multiplies them by the next
/// rank's.
number sum_of_products(const group& team, std::vector<number>& mine) {
  sidus::runtime rt({.cuda_devices = 0, .opencl_devices = 0});
  sidus::mpi::cluster cluster(rt, team.comm);

  std::vector<sidus::mpi::distributed<number>> parts(static_cast<std::size_t>(team.size));
  for (int owner = 0; auto& part : parts) {
    part = cluster.distribute(
        owner == team.rank ? rt.vector("part", mine) : rt.vector<number>("part", mine.size()), owner);
    ++owner;
  }
  const auto total = cluster.distribute(rt.value<number>("total"), 0);
  const sidus::reduction<number> sum(0, std::plus{});
  for (std::size_t k = 0; k != parts.size(); ++k) {
    cluster.submit(
        "dot", read(parts[k]), read(parts[(k + 1) % parts.size()]), reduce(total, sum), on_owner_of(parts[k]),
        [](auto x, auto y, number& into) { into = std::inner_product(x.begin(), x.end(), y.begin(), into); });
  }
  return *cluster.acquire(read(total));
}

std::vector<number> numbers_of(int rank, std::size_t count) {
  std::vector<number> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 1 + static_cast<number>(rank) * count);
  return numbers;
}

number sum_without_sidus(int ranks, std::size_t count) {
  number sum = 0;
  for (int rank = 0; rank != ranks; ++rank) {
    const std::vector<number> x = numbers_of(rank, count), y = numbers_of((rank + 1) % ranks, count);
    sum = std::inner_product(x.begin(), x.end(), y.begin(), sum);
  }
  return sum;
}

void require(bool condition, const char* complaint) {
  if (!condition) throw std::runtime_error(complaint);
}

void run(const group& world, std::size_t count) {
  MPI_Comm split = MPI_COMM_NULL;
  MPI_Comm_split(world.comm, world.rank % 2, world.rank, &split);
  const group half(split);

  // A message goes round all ranks. A receive that would take anything waits on the very communicator of
  // Sidus.
  const std::vector<number> outgoing = numbers_of(world.rank, count);
  std::vector<number> incoming(count);
  int greeter = -1;
  std::array<MPI_Request, 4> requests{};
  MPI_Irecv(incoming.data(), static_cast<int>(count), MPI_UINT64_T, world.previous(), 0, world.comm,
            &requests[0]);
  MPI_Isend(outgoing.data(), static_cast<int>(count), MPI_UINT64_T, world.next(), 0, world.comm,
            &requests[1]);
  MPI_Irecv(&greeter, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, half.comm, &requests[2]);

  if (world.rank % 2 == 0) {
    std::vector<number> mine = numbers_of(half.rank, count);
    require(sum_of_products(half, mine) == sum_without_sidus(half.size, count),
            "the sum from Sidus is wrong");
  }

  MPI_Isend(&half.rank, 1, MPI_INT, half.next(), 0, half.comm, &requests[3]);
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  require(incoming == numbers_of(world.previous(), count), "the message round all ranks is wrong");
  require(greeter == half.previous(), "the wildcard receive took the wrong message");

  MPI_Comm_free(&split);
  MPI_Barrier(world.comm);
  if (world.rank == 0)
    fmt::print("{} of {} ranks used Sidus: the sum and the messages are right\n", half.size, world.size);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const group world(MPI_COMM_WORLD);
  try {
    std::size_t count = 100'000;
    examples::command_line line("embedded", "An MPI program whose even ranks use Sidus for one phase.");
    line.number("--count", count, 1, 10'000'000, "How many numbers each rank has");
    if (const auto help = line.parse(argc, argv); !help) {
      run(world, count);
    } else if (world.rank == 0) {
      fmt::print("{}", *help);
    }
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "embedded: rank %d: %s\n", world.rank, failure.what());
    return 1;  // Without MPI_Finalize, so the launcher ends the other ranks.
  }
  MPI_Finalize();
}
