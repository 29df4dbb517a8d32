// A cluster's tasks with teams, with events, and with the program's own requests.

#include <vector>

#include "fixture.hpp"

namespace sidus::test {
namespace {

class OwnRequests : public in_cluster {};

TEST_F(OwnRequests, TasksWaitForTheProgramsOwnReceives) {
  constexpr int count = 40;
  std::vector<int> got(count, -1);
  std::vector<MPI_Status> statuses(count);
  std::atomic<int> checked{0};
  {
    const mpi::scoped_pause own_calls;
    for (std::size_t tag = 0; tag != count; ++tag) {
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Irecv(&got[tag], 1, MPI_INT, MPI_ANY_SOURCE, static_cast<int>(tag), MPI_COMM_WORLD, &request);
      rt.submit("use", after(world.when_complete("halo", request, &statuses[tag])), [&, tag] {
        EXPECT_EQ(got[tag], previous);
        EXPECT_EQ(statuses[tag].MPI_SOURCE, previous);
        ++checked;
      });
    }
    EXPECT_EQ(checked, 0);
    for (int tag = count - 1; tag >= 0; --tag) {
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Isend(&me, 1, MPI_INT, next, tag, MPI_COMM_WORLD, &request);
      world.when_complete("sent", request);
    }
  }
  rt.wait();
  EXPECT_EQ(checked, count);
  world.wait();
}

TEST_F(OwnRequests, ANullRequestIsCompleteAndMpiIsLeftAloneAfterTheLast) {
  world.wait();
  world.when_complete("nothing", MPI_REQUEST_NULL).wait();
  int level = 0;
  MPI_Query_thread(&level);
  const std::size_t before = mpi_calls::tests;
  rt.submit("idle workers would poll now", [] {}).wait();
  EXPECT_TRUE(level == MPI_THREAD_MULTIPLE || mpi_calls::tests == before);
}

TEST_F(OwnRequests, AnErrorOfMpiSkipsTheFollowers) {
  if (ranks == 1) GTEST_SKIP() << "Open MPI does not notice that a message to oneself is too long";
  MPI_Comm lenient = MPI_COMM_NULL;
  const int sent[2] = {};
  int too_small = 0;
  {
    const mpi::scoped_pause own_calls;
    MPI_Comm_dup(MPI_COMM_WORLD, &lenient);
    MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN);
    // Some libraries raise the errors of MPI_Test here.
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&too_small, 1, MPI_INT, previous, 0, lenient, &request);
    rt.submit("use", after(world.when_complete("halo", request)), [] { ADD_FAILURE(); });
    MPI_Isend(sent, 2, MPI_INT, next, 0, lenient, &request);
    world.when_complete("sent", request);
  }
  EXPECT_THAT([&] { world.wait(); }, throws<task_error>("MPI request \"halo\" failed: MPI says"));
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_free(&lenient);
}

TEST_F(OwnRequests, ADistributedTaskTakesATeamAndWaitsForTheEventOfItsOwnRank) {
  const auto size = world.distribute(rt.value<int>("size"), ranks - 1);
  const event go(rt, "go");
  world.submit("team", cores(8), after(go), write(size), [](int& own) { own = team_size(); });
  if (me == ranks - 1) go.set();
  EXPECT_EQ(*world.acquire(read(size)), 2);
  world.submit("again", cores(2), read_write(size), [](int& own) { own += team_size(); });
  EXPECT_EQ(*world.acquire(read(size)), 4);
}

}  // namespace
}  // namespace sidus::test
