// Large values between the host memories of ranks on one host.

#include <sys/wait.h>
#include <unistd.h>

#include <numeric>

#include "neighbours.hpp"
#include "transport/process_memory.hpp"

namespace sidus::test {
namespace {

/// An array of the program's, whose gaps must stay as they are.
struct padded_array {
  static constexpr word in_gap = 0xA5A5A5A5;
  /// Each column is followed by a gap of `pad` elements, and each of three planes by one of that many
  /// columns.
  padded_array(std::size_t size, std::size_t rows, std::size_t pad)
      : memory(3 * (rows + pad) * (size / 3 / rows + pad), in_gap),
        elements(memory.data(), {rows, size / 3 / rows, 3}, {1, rows + pad, memory.size() / 3}) {}

  void fill(int salt) const {
    for (std::size_t at = 0, size = elements.size(); at != size; ++at)
      element(elements, at) = word_at(at, salt);
  }
  [[nodiscard]] bool has_its_gaps() const {
    return std::cmp_equal(std::ranges::count(memory, in_gap), memory.size() - elements.size());
  }

  std::vector<word> memory;
  view<word, 3> elements;
};

class HostCopies : public testing::Test, protected neighbours {
 protected:
  static constexpr std::size_t words = std::size_t{3} * 1024 * 30;
  static constexpr std::size_t bytes = words * sizeof(word);
  /// More chunks than the window has, which end in the middle of an element.
  static constexpr std::size_t chunk_bytes = 60'001;

  void start(const settings& wanted = cpus(1), std::size_t chunk = chunk_bytes) {
    detail::start_hooks hooks;
    hooks.change_plan = [this](detail::core_plan& plan) { plan.own_cores = cores; };
    // NOLINTNEXTLINE(modernize-make-unique): a runtime cannot be moved.
    rt.reset(new runtime(detail::door::make<runtime>(detail::engine::start(wanted, {}, hooks))));
    join({.chunk_bytes = chunk, .least_host_copy_bytes = bytes});
  }
  /// Every rank sends an array to the next, whose receive is ready.
  void pass_on(const padded_array& out = {words, 1024, 0}, const padded_array& in = {words, 1024, 0}) {
    out.fill(me);
    {
      const auto source = rt->array("out", out.elements);
      const auto destination = rt->array("in", in.elements);
      world->receive_detached(destination, previous, 0);
      meet();
      world->send_detached(source, next, 0);
      world->wait();
    }
    EXPECT_EQ(count_wrong(in.elements, previous), 0);
    EXPECT_TRUE(in.has_its_gaps());
  }
  /// So many bytes have been read and not sent, unless the system forbids that.
  void expect_read(std::size_t wanted) {
    EXPECT_EQ(bytes_read(), are_readable ? wanted : 0);
    EXPECT_EQ(bytes_through_mpi() < record_bytes, are_readable);
    EXPECT_EQ(process_reads::bytes_by_copy_threads, cores > 1 ? bytes_read() : 0);
  }

  /// How many each rank is taken to have.
  int cores = 4;
};

TEST_F(HostCopies, ACopyThreadReadsEachByteOnceAndMpiCarriesNone) {
  start();
  pass_on();
  expect_read(bytes);
}

TEST_F(HostCopies, TheTwoSidesMayHaveAnyStrides) {
  start();
  const std::pair<std::size_t, std::size_t> shapes[] = {{1024, 0}, {1024, 3}, {40, 1}, {2, 5}};
  for (const auto& [out_rows, out_pad] : shapes) {
    for (const auto& [in_rows, in_pad] : shapes)
      pass_on({words, out_rows, out_pad}, {words, in_rows, in_pad});
  }
  expect_read(16 * bytes);
}

TEST_F(HostCopies, ThreadsCopyALargeChunkInSlices) {
  start(cpus(1), bytes);
  pass_on({words, 1024, 3}, {words, 40, 1});
  pass_on({words, 2, 5}, {words, 2, 5});
  expect_read(2 * bytes);
}

TEST_F(HostCopies, ARankWithOneCoreNeedsNoThread) {
  cores = 1;
  start();
  pass_on({words, 1024, 3}, {words, 40, 1});
  pass_on({words, 2, 5}, {words, 2, 5});
  expect_read(2 * bytes);
}

TEST_F(HostCopies, APackedValueIsReadToo) {
  start();
  std::vector<word> values(words, static_cast<word>(me));
  const auto out = rt->value("out", values);
  const auto in = rt->value<std::vector<word>>("in");
  world->send_detached(out, next, 0);
  world->receive(in, previous, 0);
  world->wait();
  EXPECT_TRUE(*rt->acquire(read(in)) == std::vector(words, static_cast<word>(previous)));
  expect_read(packing<std::vector<word>>::size(values));
}

TEST_F(HostCopies, RanksMayEachSendAndThenReceiveIntoTheSameMemory) {
  start();
  const padded_array both(words, 1024, 3);
  both.fill(me);
  {
    const auto x = rt->array("x", both.elements);
    world->send(x, next, 0);
    world->receive(x, previous, 0);
    world->wait();
  }
  EXPECT_EQ(count_wrong(both.elements, previous), 0);
  expect_read(bytes);
}

TEST_F(HostCopies, AnEarlyValueIsStagedWhileItsReceiverIsBlockedInMpi) {
  int level = 0;
  MPI_Query_thread(&level);
  if (level != MPI_THREAD_MULTIPLE) GTEST_SKIP() << "it needs MPI_THREAD_MULTIPLE";
  start();
  const padded_array both(words, 1024, 0);
  if (me == 0) both.fill(0);
  {
    const auto x = rt->array("x", both.elements);
    const mpi::request sent = me == 0 ? world->send_async(x, 1, 0) : mpi::request();
    flush();
    sent.wait();
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == 1) world->receive(x, 0, 0);
  }
  EXPECT_EQ(me < 2 ? count_wrong(both.elements, 0) : 0, 0);
}

TEST_F(HostCopies, ChunksThatCannotBeReadGoThroughMpiAndTheRestDoNot) {
  if (!are_readable) GTEST_SKIP() << "the ranks may not read each other's memory";
  start();
  process_reads::faults = 2;
  pass_on({words, 2, 5}, {words, 1024, 3});
  EXPECT_EQ(bytes_read(), bytes - 2 * chunk_bytes);
  pass_on();
  EXPECT_EQ(bytes_read(), 2 * bytes - 2 * chunk_bytes);
}

TEST_F(HostCopies, ARankThatIsRefusedOnceUsesMpiFromThenOn) {
  start();
  process_reads::error = EPERM;
  pass_on({words, 1024, 3}, {words, 2, 5});
  process_reads::error = 0;
  pass_on();
  EXPECT_EQ(bytes_read(), 0);
  EXPECT_GE(bytes_through_mpi(), 2 * bytes);
}

TEST_F(HostCopies, ARankThatHasThemSwitchedOffNeitherReadsNorIsRead) {
  settings wanted = cpus(1);
  wanted.same_host_copies = me != 0;
  start(wanted);
  pass_on();
  EXPECT_EQ(bytes_read(), are_readable && me != 0 && previous != 0 ? bytes : 0);
}

TEST_F(HostCopies, ReadersOnTheOwnersHostNeedNoRelay) {
  if (ranks < 3 || !are_readable) GTEST_SKIP() << "it needs three ranks that may read each other's memory";
  settings wanted = cpus(1);
  wanted.tree_readers = 2;
  start(wanted);
  const auto x = world->distribute(rt->vector<word>("x", words), 0);
  for (int round = 0; round != ranks; ++round) {
    // Each broadcast until the last may introduce only one more reader to the owner.
    world->wait();
    const std::size_t sent_before = rt->counters().bytes_sent;
    gate all_submitted;
    world->submit("fill", write(x), [&](view<word> to) {
      all_submitted.pass();
      std::iota(to.begin(), to.end(), word_at(0, round));
    });
    world->broadcast(x);
    all_submitted.open();
    world->wait();
    if (round + 1 == ranks) {
      EXPECT_EQ((rt->counters().bytes_sent - sent_before) / bytes, me == 0 ? ranks - 1 : 0);
    }
    EXPECT_EQ(world->acquire(read(x))[words - 1], word_at(words - 1, round));
  }
}

detail::read_outcome read_word(const detail::process_card& owner, void* from, word& to) {
  const auto chunk_at = [](void* place) {
    return detail::chunk{detail::memory_id::host, static_cast<std::byte*>(place), nullptr, 0, sizeof(word)};
  };
  return detail::read_process(owner, chunk_at(from), chunk_at(&to));
}

TEST(ProcessMemory, IsReadOnlyFromTheProcessThatHasTheToken) {
  using enum detail::read_outcome;
  std::optional<detail::readable_process> self(std::in_place);
  const detail::process_card card = self->card();
  word secret = 7;
  word found = 0;
  detail::process_card stranger = card;
  ++stranger.token[1];
  EXPECT_EQ(read_word(stranger, &secret, found), bad_process);
  EXPECT_EQ(found, 0);
  const detail::read_outcome outcome = read_word(card, &secret, found);
  if (outcome == bad_process && (errno == EPERM || errno == ENOSYS))
    GTEST_SKIP() << "the system forbids process_vm_readv";
  EXPECT_EQ(outcome, done);
  EXPECT_EQ(found, 7);
  EXPECT_EQ(read_word(card, nullptr, found), bad_memory);

  detail::process_card ended = card;
  ended.process = fork();
  if (ended.process == 0) _exit(0);
  siginfo_t ending{};
  waitid(P_PID, static_cast<id_t>(ended.process), &ending, WEXITED | WNOWAIT);
  EXPECT_EQ(read_word(ended, &secret, found), bad_process);
  waitpid(static_cast<pid_t>(ended.process), nullptr, 0);
  self.reset();
  EXPECT_EQ(read_word(card, &secret, found), bad_process);
}

}  // namespace
}  // namespace sidus::test
