// Large values between the devices of ranks on one host: simulated ones, and CUDA's where there are any.

#include "neighbours.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

constexpr std::size_t device_words = 70'001;
constexpr std::size_t device_bytes = device_words * sizeof(word);

struct with_simulation {
  simulation device;
  /// For a test that has the device fail at a copy.
  std::atomic<int> copies_left{1000};
};

class on_devices : protected with_simulation, protected neighbours {
 protected:
  /// Returns false if the machine has no such device.
  bool start(bool is_real, settings wanted = cpus(1), std::size_t chunk_bytes = 50'001) {
    wanted.cuda_devices = 1;
    rt = is_real ? std::make_unique<runtime>(wanted) : simulate(device, wanted);
    if (rt->workers(processor::cuda) == 0) return false;
    join({.device_chunk_bytes = chunk_bytes});
    zeros = rt->vector("zeros", zeros_);
    return true;
  }
  /// A value that only the device has.
  handle<word> make(int salt) {
    auto made = rt->vector<word>("made", device_words);
    blend(*rt, bodies::cuda, write(made), read(zeros), read(zeros), static_cast<word>(salt));
    return made;
  }
  /// Has the device read a value that is yet to come.
  handle<word> receive_for_device(int tag) {
    auto in = rt->vector<word>("in", device_words);
    world->receive_detached(in, previous, tag);
    blend(*rt, bodies::cuda, read_write(in), read(zeros), read(zeros), 0);
    return in;
  }
  /// For what `receive_for_device` has returned.
  void expect_blended(const handle<word>& in, int salt) {
    const auto got = rt->acquire(read(in));
    std::size_t wrong = 0;
    for (std::size_t at = 0; at != device_words; ++at)
      wrong += got[at] != word_at(at, salt) * 31 + word_at(at, 0) ? 1 : 0;
    EXPECT_EQ(wrong, 0);
  }
  /// Each rank's device sends a value to the next one's. Returns how many bytes went to the host for that.
  std::size_t pass_on() {
    const std::size_t before = rt->memories()[1].bytes_out;
    const handle<word> out = make(me);
    rt->wait();
    const handle<word> in = receive_for_device(0);
    meet();
    world->send_detached(out, next, 0);
    world->wait();
    const std::size_t downloaded = rt->memories()[1].bytes_out - before;
    expect_blended(in, previous);
    return downloaded;
  }

 private:
  std::vector<word> zeros_ = std::vector<word>(device_words);

 protected:
  handle<word> zeros;
};

class DeviceCopies : public testing::TestWithParam<bool>, protected on_devices {};
#define START_OR_SKIP(...) \
  if (!start(GetParam(), __VA_ARGS__)) GTEST_SKIP() << "there is no CUDA device"

TEST_P(DeviceCopies, AValueTouchesNeitherTheHostNorMpi) {
  START_OR_SKIP(cpus(1));
  const std::size_t downloaded = pass_on();
  if (!are_readable && downloaded != 0)
    GTEST_SKIP() << "the ranks are kept apart, so it went through the host";
  EXPECT_EQ(downloaded, 0);
  EXPECT_EQ(rt->memories()[1].bytes_in, device_bytes) << "only the zeros";
  EXPECT_EQ(bytes_read(), 0);
  EXPECT_LT(bytes_through_mpi(), record_bytes);
}

/// Learns the size of its message, as a C program's receive does for its status.
struct counting_receive : detail::transfer {
  void ended(const std::exception_ptr& /*thrown*/) const { *count = received_bytes; }
  std::size_t* count;
};

TEST_P(DeviceCopies, AReceiveKnowsHowManyBytesHaveCome) {
  START_OR_SKIP(cpus(1));
  const handle<word> out = make(me);
  const auto in = rt->vector<word>("in", device_words);
  std::size_t count = 0;
  detail::message_port& port = detail::door::inside(*world)->messages();
  (void)port.runtime().flow().launch(
      port.link(counting_receive{{.target = detail::door::inside(in), .route = {0, previous}}, &count},
                std::source_location::current()));
  blend(*rt, bodies::cuda, read_write(in), read(zeros), read(zeros), 0);
  meet();
  world->send_detached(out, next, 0);
  world->wait();
  EXPECT_EQ(count, device_bytes);
  expect_blended(in, previous);
}

TEST_P(DeviceCopies, ManyValuesShareASmallOutlet) {
  START_OR_SKIP(cpus(1), 20'000);
  std::vector<handle<word>> ins;
  for (int tag = 0; tag != 8; ++tag) ins.push_back(receive_for_device(tag));
  for (int tag = 7; tag >= 0; --tag)
    world->send_detached(make(10 * me + tag), next, tag, {}, {.priority = tag % 3});
  world->wait();
  for (int tag = 0; const handle<word>& in : ins) expect_blended(in, 10 * previous + tag++);
}

TEST_P(DeviceCopies, StridedHandlesOfTheProgramsGoRoundTheRing) {
  START_OR_SKIP(cpus(1));
  constexpr std::size_t rows = 100, columns = 700;
  const std::size_t ld = rows + 1 + static_cast<std::size_t>(me);
  std::vector<word> memory(ld * columns), blank(rows * columns);
  const int hops = 3 * ranks;
  {
    const auto token = rt->matrix("token", memory.data(), rows, columns, ld);
    const auto none = rt->matrix("none", blank.data(), rows, columns, rows);
    for (int hop = me; hop < hops; hop += ranks) {
      if (hop != 0) world->receive_detached(token, previous, hop);
      blend(*rt, bodies::cuda, read_write(token), read(none), read(none), 1);
      if (hop + 1 != hops) world->send_detached(token, next, hop + 1);
    }
    world->wait();
  }
  word factor = 0;
  for (int hop = 0; hop <= hops - ranks + me; ++hop) factor = factor * 31 + 1;
  std::size_t wrong = 0;
  for (std::size_t at = 0; at != memory.size(); ++at)
    wrong += memory[at] != (at % ld < rows ? factor * word_at(at / ld * rows + at % ld, 1) : 0) ? 1 : 0;
  EXPECT_EQ(wrong, 0);
}

TEST_P(DeviceCopies, AValueMayBeEvictedAndItsBufferReusedBetweenOfferAndGrant) {
  settings wanted = cpus(1);
  wanted.cuda_memory = {4 * device_bytes};
  START_OR_SKIP(wanted);
  const handle<word> out = make(me);
  rt->wait();
  world->send_detached(out, next, 0, {}, {.synchronous = true});
  flush();
  {
    std::vector<handle<word>> crowd;
    for (int salt = 100; salt != 106; ++salt) crowd.push_back(make(salt));
    blend(*rt, bodies::cuda, read_write(crowd[0]), read(crowd[1]), read(crowd[2]), 0).wait();
  }
  EXPECT_GT(rt->memories()[1].evictions, 0);
  flush();
  const handle<word> in = receive_for_device(0);
  world->wait();
  expect_blended(in, previous);
}

TEST_P(DeviceCopies, AValueForTheHostOrWithNoReceiveYetGoesThroughTheHost) {
  START_OR_SKIP(cpus(1));
  std::vector<word> memory(device_words);
  const auto in = rt->vector("in", memory);
  const mpi::request listening = world->receive_async(in, previous, 1);
  world->send(make(me), next, 0);
  world->send(make(me + 5), next, 1);
  listening.wait();
  EXPECT_EQ(count_wrong(view<word>(memory.data(), {device_words}), previous + 5), 0);
  const handle<word> late = receive_for_device(0);
  world->wait();
  expect_blended(late, previous);
}

TEST_P(DeviceCopies, ARankMayEndItsRuntimeAndStartAnother) {
  for (int round = 0; round != 3; ++round) {
    START_OR_SKIP(cpus(1));
    EXPECT_TRUE(pass_on() == 0 || !are_readable);
    zeros = {};
    world.reset();
    rt.reset();
    EXPECT_EQ(device.live_allocations, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, DeviceCopies, testing::Bool(),
                         [](const auto& each) { return each.param ? "cuda" : "simulated"; });

class TroubledDevices : public testing::Test, protected on_devices {
 protected:
  /// Rank 0's device sends a value to rank 1's, and the device of one of them fails at its second copy.
  void fail_halfway(int culprit) {
    device.fails = [this](hazard kind) { return kind == hazard::copy && --copies_left == 0; };
    start(false);
    const handle<word> out = make(0);
    rt->wait();
    const handle<word> in = me == 1 ? receive_for_device(0) : handle<word>();
    if (me == culprit) copies_left = 2;
    meet();
    if (me == 0) world->send_detached(out, 1, 0);
    const std::string whose = "rank " + std::to_string(culprit);
    EXPECT_THAT([&] { world->wait(); }, throws<task_error>(whose, "has failed"));
    if (me == 1) {
      EXPECT_THAT([&] { in.wait(); }, throws<task_error>(whose, "has failed"));
    }
    // Each device's own thread finds the fault at its next call, if it has not yet.
    (void)make(1);
    if (me == culprit) {
      EXPECT_THAT([&] { rt->wait(); }, throws<task_error>("has failed"));
    }
  }
};

TEST_F(TroubledDevices, OneThatCannotShareItsMemorySendsThroughTheHost) {
  device.shares_memory = false;
  start(false);
  EXPECT_EQ(pass_on(), device_bytes);
}

TEST_F(TroubledDevices, OneThatCannotMapTheOthersMemoryReceivesThroughTheHost) {
  device.maps_memory = false;
  start(false);
  EXPECT_EQ(pass_on(), device_bytes);
  EXPECT_EQ(pass_on(), device_bytes);
}

TEST_F(TroubledDevices, AFaultOfTheSendersFailsTheReceive) {
  if (!are_readable) GTEST_SKIP() << "the ranks are kept apart";
  fail_halfway(0);
}

TEST_F(TroubledDevices, AFaultOfTheReceiversFailsTheReceiveAndEndsTheSend) {
  if (!are_readable) GTEST_SKIP() << "the ranks are kept apart";
  fail_halfway(1);
}

}  // namespace
}  // namespace sidus::test
