// Jobs that must end in a certain way. usage: mpi_endings NAME

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <thread>
#include <vector>

#include <sidus/mpi.hpp>

namespace {

using sidus::mpi::cluster;
using sidus::mpi::on_rank;

constexpr int given_up = 7;

/// Longer than the ranks take to agree that they stand still, were they to.
void dawdle() { std::this_thread::sleep_for(std::chrono::milliseconds(2500)); }

sidus::settings one_worker() { return {.cpu_workers = 1, .cuda_devices = 0, .opencl_devices = 0}; }

/// While this is in the future, the rank sees no batch arrive.
std::atomic<double> deaf_until{0};
/// MPI is still called at exit, so this is never destroyed.
std::vector<MPI_Request*>& batch_receives = *new std::vector<MPI_Request*>;

void need_rank_0(std::string_view how, sidus::runtime& rt, cluster& world) {
  const auto shared = world.distribute(rt.value<int>("shared"), 0);
  if (how.ends_with("acquire")) {
    world.submit("load", write(shared), [](int& to) { to = 3; });
    (void)world.acquire(read(shared));
  } else if (how.ends_with("cluster")) {
    const cluster second(rt);
  } else if (how.ends_with("broadcast")) {
    int input = 0;
    MPI_Bcast(&input, 1, MPI_INT, 0, MPI_COMM_WORLD);
  } else if (how.ends_with("synchronous")) {
    int value = 0;
    world.send(rt.value("value", value), 0, 1, {.synchronous = true});
  } else {
    world.receive_detached(rt.value<int>("input"), 0, 1);
    rt.wait();
  }
}

/// Rank 0 leaves while the others need it.
int leave_early(std::string_view name) {
  if (name.starts_with("leaves-static")) {
    static sidus::runtime rt(one_worker());
    static cluster world(rt);
    if (world.rank() == 0 && name.ends_with("body")) rt.submit("stop", [] { std::exit(given_up); }).wait();
    if (world.rank() == 0) std::exit(given_up);
    need_rank_0(name, rt, world);
    return 0;
  }
  sidus::runtime rt(one_worker());
  cluster world(rt);
  std::optional<cluster> inner;
  if (name.starts_with("leaves-two")) inner.emplace(rt);
  if (world.rank() != 0) {
    need_rank_0(name, rt, world);
    return 0;
  }
  if (name.starts_with("leaves-a-receive")) world.receive_detached(rt.value<int>("reply"), 1, 9);
  if (name.starts_with("leaves-by-exit")) std::exit(given_up);
  return name.starts_with("leaves-with-0") ? 0 : given_up;
}

/// Four ranks form a grid. Rank 1 waits for rank 0 in its row, and ranks 2 and 3 for those two in their
/// columns. Unless rank 0 `leaves`, it contributes to its row and its column, which then wait for rank 3.
int work_on_a_grid(bool leaves) {
  sidus::runtime rt(one_worker());
  const cluster world(rt);
  MPI_Comm row = MPI_COMM_NULL;
  MPI_Comm column = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world.rank() / 2, 0, &row);
  MPI_Comm_split(MPI_COMM_WORLD, world.rank() % 2, 0, &column);
  // The rows make different numbers of calls, on communicators that are then freed.
  for (int count = 0; count != (world.rank() < 2 ? 1 : 5); ++count) {
    MPI_Comm twin = MPI_COMM_NULL;
    MPI_Comm_dup(row, &twin);
    MPI_Barrier(twin);
    if (world.rank() % 2 == 0) MPI_Comm_free(&twin);
  }
  if (leaves && world.rank() == 0) return given_up;
  if (!leaves && world.rank() == 3) dawdle();
  const int one = 1;
  int sum = 0;
  MPI_Scan(&one, &sum, 1, MPI_INT, MPI_SUM, row);
  leaves ? MPI_Barrier(column) : MPI_Reduce(&one, &sum, 1, MPI_INT, MPI_SUM, 1 - world.rank() % 2, column);
  if (world.rank() == 1) std::printf("the sum is %d\n", sum);
  return 0;
}

/// Correct programs in which a rank is slow, or an error is caught.
void survive(std::string_view name, sidus::runtime& rt) {
  int value = 0;
  if (name == "survives-a-late-message") {
    const auto x = rt.value("x", value);
    {
      cluster world(rt);
      if (world.rank() == 0) world.send_detached(x, 1, 5);
      if (world.rank() == 1) deaf_until = MPI_Wtime() + 2.5;
      if (world.rank() == 1) world.receive_detached(x, 0, 5);
    }
    rt.wait();
  } else if (name == "survives-a-late-thread") {
    // Rank 0 is closing, and will answer only once rank 1's other thread has asked.
    const auto x = rt.value("x", value);
    cluster world(rt);
    if (world.rank() == 0) return world.receive_detached(x, 1, 0), world.send_detached(x, 1, 1);
    const std::jthread asker([&] {
      dawdle();
      int question = 4;
      world.send(rt.value("question", question), 0, 0);
    });
    world.receive(x, 0, 1);
  } else if (name == "survives-a-slow-collective") {
    // Rank 0 has made its contribution and is closing, while rank 1 waits for that of rank 2.
    const cluster world(rt);
    if (world.rank() == 2) dawdle();
    int sum = 0;
    MPI_Reduce(&value, &sum, 1, MPI_INT, MPI_SUM, 1, MPI_COMM_WORLD);
  } else if (name == "survives-unwinding") {
    // The ranks throw at different points and times, with transfers open.
    try {
      cluster world(rt);
      const auto borrowed = rt.value("borrowed", value);
      world.receive_detached(borrowed, 1 - world.rank(), 0);
      world.receive_detached(rt.value<int>("owned"), 1 - world.rank(), 1);
      int word = 0;
      world.send(rt.value("unasked", word), 1 - world.rank(), 2);
      if (world.rank() == 0) dawdle();
      throw std::runtime_error("everywhere");
    } catch (const std::runtime_error&) {
    }
    cluster(rt).wait();
  } else if (name == "survives-a-caught-failure") {
    // The one failure reaches each rank twice, and is caught once.
    cluster world(rt);
    const auto there = world.distribute(rt.value<int>("there"), 0);
    const auto back = world.distribute(rt.value<int>("back"), 1);
    const auto again = world.distribute(rt.value<int>("again"), 0);
    const auto pass = [](int from, int& to) { to = from; };
    world.submit("breaker", write(there), [](int& /*to*/) { throw std::runtime_error("bad pivot"); });
    world.submit("pass", read(there), write(back), pass);
    world.submit("pass", read(back), write(again), pass);
    try {
      (void)world.acquire(read(again));
      std::_Exit(1);
    } catch (const sidus::task_error&) {
    }
  } else if (name.starts_with("survives-a-caught-imbalance")) {
    cluster world(rt);
    const auto shared = world.distribute(rt.value<int>("shared"), 0);
    world.submit("set", write(shared), [](int& to) { to = 1; });
    if (world.rank() == 0) world.submit("look", read(shared), on_rank(1), [](int /*value*/) {});
    try {
      world.wait();
      std::_Exit(1);
    } catch (const sidus::task_error&) {
    }
    world.wait();
    if (name.ends_with("imbalance")) return;
    // Rank 1 sees no stall only if rank 0 still says that it is busy.
    const auto slow = rt.value<int>("slow");
    if (world.rank() == 0) rt.submit("long", write(slow), [](int& to) { dawdle(), dawdle(), to = 1; });
    world.rank() == 0 ? world.send(slow, 1, 0) : world.receive(slow, 0, 0);
  }
}

int survive_a_fork() {
  static sidus::runtime rt(one_worker());
  static cluster world(rt);
  world.wait();
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    try {
      world.wait();
    } catch (const sidus::error&) {
      std::exit(given_up);
    }
    std::_Exit(1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  world.wait();
  std::printf("the child's status is %d\n", WEXITSTATUS(status));
  return 0;
}

int make_a_mistake(std::string_view name, sidus::runtime& rt) {
  if (name.starts_with("between-clusters") && cluster(rt).rank() == 1) return given_up;
  if (name == "between-clusters-in-mpi") MPI_Barrier(MPI_COMM_WORLD);
  if (name == "between-clusters-unseen")
    MPI_Recv(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  cluster world(rt);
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
  } else if (name == "unwound-with-a-long-task") {
    const auto slow = rt.value<int>("slow");
    if (world.rank() == 0) {
      rt.submit("long", write(slow), [](int& /*value*/) { dawdle(); });
      world.send_detached(slow, 1, 0);
    } else {
      world.receive_detached(slow, 0, 0, [](const std::exception_ptr& failed) {
        std::puts(failed ? "the message was given up" : "the message came");
      });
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
    const cluster inner(rt);
    if (world.rank() == 1) world.receive_detached(rt.value<int>("hoped for"), 0, 44);
  } else if (name == "skipped-by-the-owner") {
    const auto shared = world.distribute(rt.value<int>("shared"), 0);
    world.submit("set", write(shared), [](int& to) { to = 1; });
    if (world.rank() == 1) world.submit("look", read(shared), on_rank(1), [](int /*value*/) {});
    world.wait();
    std::_Exit(0);
  } else if (name == "confined") {
    world.wait();
  } else if (name == "thread-level") {
    int level = 0;
    world.wait();
    MPI_Query_thread(&level);
    std::puts(level == MPI_THREAD_SERIALIZED ? "serialized" : "another level");
  }
  return 0;
}

}  // namespace

// A slow network, through MPI's profiling interface. Sidus makes one MPI call at a time.

extern "C" int MPI_Irecv(void* buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
                         MPI_Request* request) {
  if (source == MPI_ANY_SOURCE && std::ranges::count(batch_receives, request) == 0)
    batch_receives.push_back(request);
  return PMPI_Irecv(buf, count, datatype, source, tag, comm, request);
}

extern "C" int MPI_Test(MPI_Request* request, int* flag, MPI_Status* status) {
  *flag = 0;
  if (PMPI_Wtime() < deaf_until && std::ranges::count(batch_receives, request) != 0) return MPI_SUCCESS;
  return PMPI_Test(request, flag, status);
}

int main(int argc, char** argv) try {
  const std::string_view name = argc > 1 ? argv[1] : "";
  if (name.starts_with("leaves")) return leave_early(name);
  if (name.starts_with("grid")) return work_on_a_grid(name == "grid-left-early");
  if (name == "forks") return survive_a_fork();
  if (name == "finalized-early") MPI_Init(&argc, &argv);
  if (name == "all-give-up") {
    sidus::runtime rt(one_worker());
    if (cluster(rt).rank() == 0) dawdle(), std::puts("the checkpoint is written");
    return given_up;
  }
  {
    sidus::runtime rt(one_worker());
    if (!name.starts_with("survives")) return make_a_mistake(name, rt);
    survive(name, rt);
  }
  std::puts("survived");
} catch (const std::exception& problem) {
  std::puts(problem.what());
  return 3;
}
