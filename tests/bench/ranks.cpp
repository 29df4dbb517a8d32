// Costs of the MPI layer.
// usage: mpirun -np 2 --map-by slot:PE=4 ranks [raw-]ring|[raw-]bandwidth|[raw-|recorded-]stencil|flood
// [size] [words] Prints "name value unit" for the second of two runs.

#include <array>
#include <numeric>

#include "ranked.hpp"

namespace {

using namespace probe;
using word = std::uint64_t;

/// A buffer goes round the ranks, and each adds one to its first word. Seconds per hop.
double ring(job& me, long laps, std::size_t words) {
  std::vector<word> buffer(words);
  if (me.rank == 0) std::iota(buffer.begin(), buffer.end(), word{0});
  const long hops = laps * me.size;
  sidus::handle<word> token;
  if (!me.raw()) token = me.rt().vector("token", buffer);
  const auto count = static_cast<int>(words);

  const double elapsed = job::timed([&] {
    for (long hop = me.rank; hop < hops; hop += me.size) {
      if (me.raw()) {
        if (hop != 0)
          MPI_Recv(buffer.data(), count, MPI_UINT64_T, me.previous(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        ++buffer[0];
        if (hop + 1 != hops) MPI_Send(buffer.data(), count, MPI_UINT64_T, me.next(), 0, MPI_COMM_WORLD);
      } else {
        if (hop != 0) me.world().receive_detached(token, me.previous(), hop);
        me.rt().submit("bump", read_write(token), [](sidus::view<word> value) { ++value[0]; });
        if (hop + 1 != hops) me.world().send_detached(token, me.next(), hop + 1);
      }
    }
    if (!me.raw()) me.world().wait();
    token = {};
  });
  for (std::size_t i = 0; me.next() == 0 && i != words; ++i)
    check(buffer[i] == (i != 0 ? i : static_cast<word>(hops)));
  return elapsed / static_cast<double>(hops);
}

/// Small handles go from rank 0 to rank 1, which asks for them in the opposite order. Seconds per message.
double flood(job& me, long count) {
  std::vector<word> values(static_cast<std::size_t>(count));
  std::vector<sidus::handle<word, 0>> handles;
  for (std::size_t i = 0; i != values.size(); ++i) {
    if (me.rank == 0) values[i] = mix(i, 7);
    handles.push_back(me.rt().value("value", values[i]));
  }
  const double elapsed = job::timed([&] {
    for (long i = 0; i != count; ++i) {
      const long tag = me.rank == 0 ? i : count - 1 - i;
      if (me.rank == 0) me.world().send_detached(handles[static_cast<std::size_t>(tag)], 1, tag);
      if (me.rank == 1) me.world().receive_detached(handles[static_cast<std::size_t>(tag)], 0, tag);
    }
    me.world().wait();
  });
  handles.clear();
  for (std::size_t i = 0; i != values.size(); ++i) check(me.rank > 1 || values[i] == mix(i, 7));
  return elapsed / static_cast<double>(count);
}

/// Eight columns per rank, submitted whole by every rank; Sidus infers the transfers. Seconds per step.
double stencil(job& me, long steps, bool is_recorded) {
  const auto mine = [&](int column) { return column / 8 == me.rank; };
  stencil_grid<sidus::mpi::distributed<word, 0>> grid(8 * me.size, [&](word& value, int column) {
    return me.world().distribute(mine(column) ? me.rt().value("cell", value) : me.rt().value<word>("cell"),
                                 column / 8);
  });
  const auto submit = [&](auto& out, auto& left, auto& middle, auto& right) {
    me.world().submit(
        "cell", write(out.handle), read(left.handle), read(middle.handle), read(right.handle),
        [](word& result, const word& a, const word& b, const word& c) { result = mix(mix(a, b), c); });
  };
  sidus::recording round;
  if (is_recorded) {
    steps -= steps % steps_in_round;
    round = me.world().record([&] { grid.sweep(steps_in_round, submit); });
    me.world().replay(round, warm_up_rounds);
    me.world().wait();
  }
  const double elapsed = job::timed([&] {
    is_recorded ? me.world().replay(round, static_cast<std::size_t>(steps / steps_in_round))
                : grid.sweep(steps, submit);
    me.world().wait();
  });
  grid.verify(steps + (is_recorded ? warm_up_rounds * steps_in_round : 0), mine);
  return elapsed / static_cast<double>(steps);
}

/// The same in plain MPI, on one thread.
double raw_stencil(job& me, long steps) {
  constexpr int columns = 8;
  const int width = columns * me.size;
  std::array<word, columns + 2> cells{};
  std::iota(cells.begin() + 1, cells.end() - 1, columns * me.rank);
  const double elapsed = job::timed([&] {
    for (long step = 0; step != steps; ++step) {
      std::array<MPI_Request, 4> requests{};
      MPI_Irecv(&cells.front(), 1, MPI_UINT64_T, me.previous(), 0, MPI_COMM_WORLD, requests.data());
      MPI_Irecv(&cells.back(), 1, MPI_UINT64_T, me.next(), 1, MPI_COMM_WORLD, &requests[1]);
      MPI_Isend(&cells[columns], 1, MPI_UINT64_T, me.next(), 0, MPI_COMM_WORLD, &requests[2]);
      MPI_Isend(&cells[1], 1, MPI_UINT64_T, me.previous(), 1, MPI_COMM_WORLD, &requests[3]);
      MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
      const auto old = cells;
      for (std::size_t i = 1; i <= columns; ++i) cells[i] = mix(mix(old[i - 1], old[i]), old[i + 1]);
    }
  });
  stencil_grid<int> whole(width, [](word& /*value*/, int /*column*/) { return 0; });
  whole.sweep(steps, [](auto& out, auto& left, auto& middle, auto& right) {
    out.got = mix(mix(left.got, middle.got), right.got);
  });
  for (int i = 0; i != columns; ++i)
    check(cells[static_cast<std::size_t>(i) + 1] == whole.value(steps, columns * me.rank + i));
  return elapsed / static_cast<double>(steps);
}

}  // namespace

int main(int argc, char** argv) {
  const command_line given(argc, argv);
  job me(given.raw());
  check(me.size > 1);
  double value = 0;
  const char* unit = "";
  for (int run = 0; run != 2; ++run) {
    if (given.what() == "ring") {
      value = 1e6 * ring(me, given.number(0, 10'000), 1);
      unit = "us/hop";
    } else if (given.what() == "bandwidth") {
      const auto words = static_cast<std::size_t>(given.number(1, 2 << 20));
      value = 1e-9 * static_cast<double>(words * sizeof(word)) / ring(me, given.number(0, 20), words);
      unit = "GB/s";
    } else if (given.what() == "stencil" || given.what() == "recorded-stencil") {
      const long steps = given.number(0, 5000);
      value = 1e6 * (me.raw() ? raw_stencil(me, steps) : stencil(me, steps, given.what() != "stencil"));
      unit = "us/step";
    } else {
      check(!me.raw() && given.what() == "flood");
      value = 1e6 * flood(me, given.number(0, 20'000));
      unit = "us/message";
    }
  }
  if (me.rank == 0) std::printf("%s %.2f %s\n", given.name(), value, unit);
}
