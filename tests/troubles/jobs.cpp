// Jobs that go wrong, and some that only look as if they had. usage: mpirun -np N jobs NAME

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string_view>
#include <thread>

#include <sidus/mpi.hpp>

namespace {

using sidus::mpi::cluster;
using sidus::mpi::on_rank;

void require(bool holds, const char* what) {
  if (holds) return;
  std::printf("not so: %s\n", what);
  std::fflush(stdout);
  std::_Exit(1);
}

void set_one(int& to) { to = 1; }
void add_one(int from, int& to) { to = from + 1; }

void wrong_tag(sidus::runtime& rt, cluster& world) {
  int value = 0;
  const auto halo = rt.value("halo", value);
  if (world.rank() == 0) world.send_detached(halo, 1, 5, {}, {.synchronous = true});
  if (world.rank() == 1) world.receive_detached(halo, 0, 6);
  rt.submit("relax", read_write(halo), [](int& cell) { ++cell; });
  world.wait();
}

void each_waits_for_the_other(sidus::runtime& rt, cluster& world) {
  const auto token = rt.value<int>("token");
  world.receive_detached(token, 1 - world.rank(), 1);
  world.send_detached(token, 1 - world.rank(), 1);
  rt.wait();
}

void absent_from_the_wait(sidus::runtime& /*rt*/, cluster& world) {
  if (world.rank() == 1) std::this_thread::sleep_for(std::chrono::hours(1));
  world.wait();
}

/// Rank 2 waits for rank 1, which waits for the long task. Then both wait for another, in the collective
/// wait.
void long_task(sidus::runtime& rt, cluster& world) {
  const auto first = world.distribute(rt.value<int>("first"), 0);
  const auto second = world.distribute(rt.value<int>("second"), 1);
  const auto third = world.distribute(rt.value<int>("third"), 2);
  const auto take_long = [](int& to) {
    std::this_thread::sleep_for(std::chrono::seconds(4));
    to = 1;
  };
  world.wait();
  world.submit("long", write(first), take_long);
  world.submit("pass", read(first), write(second), add_one);
  world.submit("pass", read(second), write(third), add_one).wait();
  world.submit("long", write(first), take_long);
  world.wait();
  require(*world.acquire(read(third)) == 3, "the value came through");
}

void killed(sidus::runtime& rt, cluster& world) {
  const auto x = world.distribute(rt.value<int>("x"), 1);
  world.submit("fatal", write(x), [](int& /*x*/) { std::raise(SIGKILL); });
  (void)world.acquire(read(x));
}

void different_tasks(sidus::runtime& rt, cluster& world) {
  const auto a = world.distribute(rt.value<int>("a"), 0);
  const auto b = world.distribute(rt.value<int>("b"), 0);
  const auto c = world.distribute(rt.value<int>("c"), 1);
  world.submit("set", write(a), set_one);
  world.submit("set", write(b), set_one);
  world.submit("add", read(a), write(c), add_one);
  world.submit("add", read(world.rank() == 0 ? a : b), write(c), add_one);
  world.wait();
}

void different_owners(sidus::runtime& rt, cluster& world) {
  const auto total = world.distribute(rt.value<int>("total"), world.rank());
  world.submit("set", write(total), set_one);
}

/// Each rank submits only what concerns it, and most own no tile.
void skipping(sidus::runtime& rt, cluster& world) {
  std::vector<sidus::mpi::distributed<int, 0>> cells;
  cells.reserve(static_cast<std::size_t>(world.size()));
  for (int rank = 0; rank != world.size(); ++rank)
    cells.push_back(world.distribute(rt.value<int>("cell"), rank));
  if (world.rank() == 0) world.submit("set", write(cells[0]), set_one);
  for (std::size_t rank = 1; rank != cells.size(); ++rank) {
    if (std::cmp_equal(world.rank(), rank) || std::cmp_equal(world.rank() + 1, rank))
      world.submit("add", read(cells[rank - 1]), write(cells[rank]), add_one);
  }
  const auto one = world.matrix<int>("one tile", {1, 1}, {8, 8}, sidus::mpi::block_cyclic{world.size(), 1});
  const auto none = world.matrix<int>("no tile", {0, 5}, {8, 8}, sidus::mpi::blocked{world.size(), 1});
  world.for_each_tile(one, {.rows = 1}, [&](std::size_t row, std::size_t column) {
    world.submit("fill", write(one(row, column)), [](sidus::view<int, 2> tile) { tile(0, 0) = 7; });
  });
  world.for_each_tile(none, {.rows = 1}, [](std::size_t /*row*/, std::size_t /*column*/) {
    require(false, "there is no tile");
  });
  world.wait();
  require(*world.acquire(read(cells.back())) == world.size(), "the chain ran");
  require(world.acquire(read(one(0, 0)))(0, 0) == 7, "the tile was filled");
}

/// Only the last rank cancels. Then it has a real failure too, which must not hide behind rank 0's news.
void cancelled(sidus::runtime& rt, cluster& world) {
  const int last = world.size() - 1;
  const auto source = world.distribute(rt.value<int>("source"), last);
  const auto result = world.distribute(rt.value<int>("result"), 0);
  for (const bool also_fails : {false, true}) {
    const sidus::task broken = world.submit("broken", on_rank(last), [also_fails] {
      if (also_fails) throw std::runtime_error("bad pivot");
    });
    while (!broken.done()) std::this_thread::yield();
    if (world.rank() == last) rt.cancel();
    world.submit("set", write(source), [](int& /*to*/) { require(false, "a cancelled task is skipped"); });
    world.submit("add", read(source), write(result), add_one);
    try {
      world.wait();
      require(false, "the wait throws");
    } catch (const sidus::task_error& thrown) {
      require(thrown.cancelled() != also_fails, thrown.what());
    }
  }
  world.submit("set", write(source), set_one);
  world.submit("add", read(source), write(result), add_one);
  require(*world.acquire(read(result)) == 2, "the ranks are still in step");
  world.wait();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::pair<std::string_view, void (*)(sidus::runtime&, cluster&)> jobs[] = {
      {"wrong-tag", wrong_tag},
      {"each-waits-for-the-other", each_waits_for_the_other},
      {"absent-from-the-wait", absent_from_the_wait},
      {"long-task", long_task},
      {"killed", killed},
      {"different-tasks", different_tasks},
      {"different-owners", different_owners},
      {"skipping", skipping},
      {"cancelled", cancelled}};
  sidus::runtime rt({.cpu_workers = 1, .cuda_devices = 0, .opencl_devices = 0});
  cluster world(rt);
  for (const auto& [name, job] : jobs) {
    if (argc != 2 || name != argv[1]) continue;
    job(rt, world);
    std::puts("the job is done");
  }
} catch (const std::exception& problem) {
  std::puts(problem.what());
  return 1;
}
