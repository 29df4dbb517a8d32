#include <array>
#include <cstring>
#include <latch>
#include <limits>
#include <numeric>
#include <optional>

#ifdef HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

#include "resident/fixture.hpp"

namespace sidus::test {
namespace {

using testing::Each;

constexpr std::size_t length = 300;

void copy_on_cuda(cuda_queue& queue, void* to, const void* from, std::size_t bytes) {
  if (auto* simulated = dynamic_cast<simulated_queue*>(&queue))
    return simulated->enqueue([=] { std::memcpy(to, from, bytes); });
#ifdef HAVE_CUDA
  cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, queue.stream());
#endif
}

class Reductions : public on_one_device {
 protected:
  /// Folds `part` into `old` on the device. The contribution is a copy, which suits elements of any type.
  template <class T>
  std::vector<T> folded(const reduction<T>& how, std::vector<T> old, const std::vector<T>& part) {
    static_assert(sizeof(T) * length % sizeof(word) == 0);
    const auto total = rt->vector("total", old);
    const auto source = rt->vector("part", part);
    const std::uint64_t before = downloaded();
    submit_copy(read(source), reduce(total, how));
    const auto result = rt->vector<T>("result", length);
    submit_copy(read(total), write(result));
    std::vector<T> found = value_of(result);
    EXPECT_EQ(downloaded() - before, sizeof(T) * length) << "only the result comes to the host";
    return found;
  }

  template <class From, class To>
  void submit_copy(const From& from, const To& to) {
    static const auto program = opencl_program::from_string(
        "kernel void copy(global const uint* a, global uint* b) { b[get_global_id(0)] = a[get_global_id(0)]; "
        "}");
    rt->submit("copy", from, to, on_cuda([](cuda_queue& queue, auto a, auto b) {
                 copy_on_cuda(queue, b.data(), a.data(), a.size() * sizeof(*a.data()));
               }),
               on_opencl([]<class T>(opencl_queue& queue, opencl_view<const T> a, opencl_view<T> b) {
                 queue.launch(program, "copy", a.size() * sizeof(T) / sizeof(word), a, b);
               }));
  }

  template <class T>
  void expect_standard_rules() {
    std::vector<T> old(length);
    std::vector<T> part(length);
    for (std::size_t at = 0; at != length; ++at) {
      old[at] = static_cast<T>(static_cast<int>(at % 11) - (std::is_signed_v<T> ? 5 : 0));
      part[at] = static_cast<T>(static_cast<int>(at % 7) - (std::is_signed_v<T> ? 3 : 0));
    }
    // Only an unsigned comparison finds this the greater.
    if constexpr (std::is_unsigned_v<T>) old[0] = std::numeric_limits<T>::max();
    const auto expect = [&](T identity, auto combine) {
      std::vector<T> expected(length);
      std::ranges::transform(old, part, expected.begin(),
                             [&](T a, T b) { return static_cast<T>(combine(a, b)); });
      EXPECT_EQ(folded(reduction<T>(identity, combine), old, part), expected);
    };
    expect(0, std::plus{});
    expect(1, std::multiplies<T>{});
    expect(std::numeric_limits<T>::max(), std::ranges::min);
    expect(std::numeric_limits<T>::lowest(), std::ranges::max);
  }

  /// What a reduction without a value or a contribution leaves.
  template <class T>
  std::vector<T> identity_of(const reduction<T>& how) {
    const auto total = rt->vector<T>("total", length);
    rt->submit("nothing", reduce(total, how), on_cuda([](cuda_queue& /*queue*/, auto /*part*/) {}),
               on_opencl([](opencl_queue& /*queue*/, auto /*part*/) {}));
    return value_of(total);
  }

  const std::vector<word> no_words = std::vector<word>(length);
  const reduction<word> sum{0, std::plus{}};
};

TEST_P(Reductions, FoldTheStandardOperatorsOnTheDevice) {
  expect_standard_rules<double>();
  expect_standard_rules<std::int16_t>();
  // Each OpenCL kernel takes a while to build.
  if (device() == bodies::opencl) return;
  expect_standard_rules<float>();
  expect_standard_rules<std::int8_t>();
  expect_standard_rules<std::int32_t>();
  expect_standard_rules<std::int64_t>();
  expect_standard_rules<std::uint8_t>();
  expect_standard_rules<std::uint16_t>();
  expect_standard_rules<std::uint32_t>();
  expect_standard_rules<std::uint64_t>();
}

TEST_P(Reductions, StartElementsOfAnySizeOnTheDevice) {
  const auto expect = [&]<std::size_t Bytes>(std::array<char, Bytes> identity) {
    std::iota(identity.begin(), identity.end(), char{-100});
    const reduction<decltype(identity)> first(identity, [](auto left, auto /*right*/) { return left; });
    const std::vector found = identity_of(first);
    EXPECT_EQ(std::ranges::count(found, identity), length) << Bytes << " bytes";
  };
  expect(std::array<char, 3>{});
  expect(std::array<char, 24>{});
  expect(std::array<char, 128>{});
  EXPECT_EQ(uploaded(), 0);
  expect(std::array<char, 200>{});
}

TEST_P(Reductions, FoldWithTheProgramsDeviceBody) {
  // The blend adds 38 times its input, and its position.
  const reduction<word> odd(
      0, [](word /*left*/, word /*right*/) { return ADD_FAILURE() << "folded on the host", word{}; },
      on_cuda([](cuda_queue& queue, view<word> into, view<const word> from) {
        blend_on_cuda(queue, {into.data(), from.data(), from.data(), into.size(), 2, 0});
      }),
      on_opencl([](opencl_queue& queue, auto into, auto from) {
        queue.launch(blend_program(), "blend", into.size(), into, from, from, word{2}, word{0});
      }));
  std::vector<word> expected(length);
  std::iota(expected.begin(), expected.end(), 5 + 38 * 2);
  EXPECT_EQ(folded(odd, std::vector<word>(length, 5), std::vector<word>(length, 2)), expected);
}

TEST_P(Reductions, FoldOnTheHostIfTheDeviceHasNoBody) {
  static const auto program = opencl_program::from_string(
      "kernel void either(global uint* a, global const uint* b) { a[get_global_id(0)] |= "
      "b[get_global_id(0)]; }");
  const sidus::reduction<unsigned> either(
      0, std::bit_or{}, sidus::on_opencl([&](sidus::opencl_queue& queue, auto into, auto from) {
        queue.launch(program, "either", into.size(), into, from);  // into[i] |= from[i]
      }));
  const auto zeros = rt->vector("zeros", no_words);
  std::vector<word> numbers(length, 8);
  const auto total = rt->vector("total", numbers);
  const auto seen = rt->vector<word>("seen", length);
  on_device(2, 9, reduce(total, either), read(zeros), read(zeros));
  on_device(0, 0, write(seen), read(total), read(zeros)).wait();
  EXPECT_EQ(downloaded() == 0, device() == bodies::opencl);
  EXPECT_EQ(value_of(total)[0], 9);
}

TEST_P(Reductions, NeverVisitTheHostInALoop) {
  const auto zeros = rt->vector("zeros", no_words);
  for (const fold_order order : {fold_order::any, fold_order::fixed}) {
    for (const bool discards : {true, false}) {
      const reduction<word> how(0, std::plus{}, order);
      const auto total = rt->vector<word>("total", length);
      const auto seen = rt->vector<word>("seen", length);
      const std::uint64_t before = downloaded();
      for (int round = 0; round != 5; ++round) {
        if (discards) rt->discard(total);
        for (int part = 0; part != 3; ++part) on_device(2, 1, reduce(total, how), read(zeros), read(zeros));
        on_device(0, 0, write(seen), read(total), read(zeros));
      }
      EXPECT_EQ(value_of(seen)[9], (discards ? 3 : 15) * (1 + 9) * 31 + 9);
      EXPECT_EQ(downloaded() - before, length * sizeof(word));
    }
  }
  EXPECT_EQ(uploaded(), length * sizeof(word));
}

TEST_P(Reductions, TakeContributionsOfTheHostBesideThoseInPlace) {
  const auto zeros = rt->vector("zeros", no_words);
  const auto total = rt->vector<word>("total", length);
  for (int part = 0; part != 4; ++part) {
    on_device(2, 1, reduce(total, sum), read(zeros), read(zeros));
    rt->submit("host", reduce(total, sum), [](auto numbers) { numbers[0] += 100; });
  }
  EXPECT_EQ(value_of(total)[0], 404);
}

TEST_P(Reductions, RunTheOtherContributionsInPlaceWhenOneFails) {
  const auto zeros = rt->vector("zeros", no_words);
  const auto total = rt->vector<word>("total", length);
  const auto broken = [](auto& /*queue*/, auto /*part*/) { throw std::runtime_error("no such luck"); };
  const task failing = rt->submit("broken", reduce(total, sum), on_cuda(broken), on_opencl(broken));
  EXPECT_THROW(failing.wait(), task_error);
  EXPECT_NO_THROW(on_device(2, 1, reduce(total, sum), read(zeros), read(zeros)).wait());
  EXPECT_THAT([&] { value_of(total); },
              testing::ThrowsMessage<task_error>(testing::HasSubstr("no such luck")));

  rt->discard(total);
  on_device(2, 1, reduce(total, sum), read(zeros), read(zeros));
  EXPECT_EQ(value_of(total)[0], 1);
}

TEST_P(Reductions, DoNotWaitForAnEarlierAcquire) {
  const auto zeros = rt->vector("zeros", no_words);
  std::vector<word> numbers(length, 7);
  const auto total = rt->vector("total", numbers);
  {
    const auto held = rt->acquire(read(total));
    rt->discard(total);
    on_device(2, 1, reduce(total, sum), read(zeros), read(zeros)).wait();
    EXPECT_THAT(numbers, Each(7));
  }
  EXPECT_EQ(value_of(total)[0], 1);
}

TEST_P(Reductions, DoNotWaitForAnAcquireThatIsYetToBeGranted) {
  const auto zeros = rt->vector("zeros", no_words);
  std::vector<word> numbers(length, 7);
  const auto total = rt->vector("total", numbers);
  std::latch go(1);
  rt->submit("linger", read_write(total), [&](view<word> /*value*/) { go.wait(); });
  std::optional<decltype(rt->acquire(read(total)))> held;
  const task granted = rt->acquire_async(read(total), [&](auto given) { held = std::move(given); });
  rt->discard(total);
  const task contribution = on_device(2, 1, reduce(total, sum), read(zeros), read(zeros));
  go.count_down();
  granted.wait();
  contribution.wait();
  EXPECT_THAT(numbers, Each(7));
  held.reset();
  EXPECT_EQ(value_of(total)[0], 1);
}

INSTANTIATE_TEST_SUITE_P(, Reductions, one_device_machines(), testing::PrintToStringParamName());

class ReductionLoops : public on_frozen_device, public testing::WithParamInterface<bool> {};

TEST_P(ReductionLoops, AreIssuedWithoutWaitingForTheDevice) {
  const bool discards = GetParam();
  const reduction<word> sum(0, std::plus{});
  word count = 0;
  const auto total = rt->value("total", count);
  rt->submit("first", read_write(total), count_one());
  for (int round = 0; round != 3; ++round) {
    if (discards) rt->discard(total);
    for (int part = 0; part != 2; ++part) rt->submit("part", reduce(total, sum), count_one());
    rt->submit("use", read_write(total), count_one());
  }
  EXPECT_TRUE(all_issued(10));
  rt->wait();
  EXPECT_EQ(count, discards ? 3 : 10);
}

INSTANTIATE_TEST_SUITE_P(, ReductionLoops, testing::Bool());

}  // namespace
}  // namespace sidus::test
