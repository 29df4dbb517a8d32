// Device data on its way between ranks, watched on simulated devices.

#include "cluster/mpi_cluster.hpp"
#include "fixture.hpp"
#include "support/blend.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

constexpr std::size_t chunk = std::size_t{1} << 20;
constexpr std::size_t words = 5 * chunk / sizeof(word) + 3;

/// Each rank makes a value on its device and sends it on, and the device there reads it.
class Pipeline : public testing::TestWithParam<bool>, protected ring_position {
 protected:
  void start(bool cuda_aware = false) {
    device.direct = GetParam();
    rt = simulate(device, only_through_mpi(cpus(2)));
    // NOLINTNEXTLINE(modernize-make-unique): a cluster cannot be moved.
    world.reset(new mpi::cluster(detail::door::make<mpi::cluster>(std::shared_ptr<detail::cluster_state>(
        std::make_shared<detail::mpi_cluster>(detail::door::inside(*rt)->shared_from_this(), MPI_COMM_WORLD,
                                              detail::transport_limits{}, cuda_aware)))));
    out = rt->vector<word>("out", words);
    in = rt->vector<word>("in", words);
    rt->submit("make", write(out), on_cuda([this](cuda_queue& queue, view<word> to) {
                 static_cast<simulated_queue&>(queue).enqueue([this, to] {
                   for (std::size_t at = 0; at != words; ++at)
                     to[at] = static_cast<word>(at) + static_cast<word>(me);
                 });
               }))
        .wait();
    world->receive_detached(in, previous, 0);
    rt->submit("check", read(in), on_cuda([this](cuda_queue& queue, view<const word> from) {
                 static_cast<simulated_queue&>(queue).enqueue([this, from] {
                   for (std::size_t at = 0; at != words; ++at)
                     right += from[at] == static_cast<word>(at) + static_cast<word>(previous) ? 1 : 0;
                 });
               }));
    // Every receive is ready before any send.
    const mpi::scoped_pause alone;
    MPI_Barrier(MPI_COMM_WORLD);
  }

  /// Lets the device make so many more copies, and waits until that much has been sent.
  void await_chunks(int count) {
    const std::size_t before = mpi_calls::bytes_sent;
    device.downloads_allowed = count;
    const mpi::request sent = world->send_async(out, next, 0);
    spin_until([&] {
      return sent.test() || mpi_calls::bytes_sent - before >= static_cast<std::size_t>(count) * chunk;
    });
    EXPECT_FALSE(sent.test());
  }

  simulation device;
  std::unique_ptr<runtime> rt;
  std::unique_ptr<mpi::cluster> world;
  handle<word> out;
  handle<word> in;
  std::size_t right = 0;
};

TEST_P(Pipeline, ChunksLeaveAndReachTheOtherDeviceBeforeTheLastIsHome) {
  start();
  await_chunks(2);
  spin_until([&] {
    detail::door::inside(*rt)->waits().poll_once();
    return device.uploads != 0;
  });
  device.downloads_allowed = 1000;
  world->wait();
  EXPECT_EQ(right, words);
  EXPECT_EQ(rt->memories()[1].bytes_in, words * sizeof(word));
}

TEST_P(Pipeline, AFaultHalfwayFailsTheReceiverToo) {
  start();
  await_chunks(2);
  device.broken = true;
  EXPECT_THAT([&] { world->wait(); }, throws<task_error>("has failed"));
  EXPECT_THAT([&] { in.wait(); }, throws<task_error>("rank " + std::to_string(previous), "\"out\" is lost"));
  EXPECT_EQ(right, 0);
}

TEST_P(Pipeline, AnMpiThatTakesDeviceBuffersGetsThemAndNothingIsCopied) {
  // A simulated device's memory is the host's, so any MPI takes it.
  start(true);
  world->send_detached(out, next, 0);
  world->wait();
  EXPECT_EQ(right, words);
  EXPECT_EQ(device.uploads + device.downloads, 0);
  EXPECT_EQ(rt->memories().front().used, 0);
}

TEST_P(Pipeline, SuchAnMpiIsPolledOnlyWithTheDevicesContext) {
  start(true);
  const std::size_t all = mpi_calls::tests, without_context = mpi_calls::tests_without_context;
  const mpi::request sent = world->send_async(out, next, 0);
  spin_until([&] { return sent.test(); });
  EXPECT_GT(mpi_calls::tests, all);
  EXPECT_EQ(mpi_calls::tests_without_context, without_context);
  world->wait();
}

INSTANTIATE_TEST_SUITE_P(, Pipeline, testing::Bool(),
                         [](const auto& each) { return each.param ? "pinned" : "staged"; });

}  // namespace
}  // namespace sidus::test
