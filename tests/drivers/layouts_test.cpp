// Sparse, compound and packed data, scratch, copies and releases, on every driver.

#include <numeric>

#include <sidus/sparse.hpp>

#include "support/helpers.hpp"
#include "support/machines.hpp"
#include "support/phrase.hpp"
#include "support/random_program.hpp"

namespace sidus::test {
namespace {

using testing::ElementsAre;

class Layouts : public on_machine {
 protected:
  /// Submits a task whose body, on the machine's device, is `function(mix, views...)`. `mix(out, a, b, keep)`
  /// blends whole words.
  template <class Function, class... Accesses>
  task on_device(Function function, const Accesses&... accesses) {
    const auto words = [](const auto& elements) {
      return elements.size() * sizeof(*elements.data()) / sizeof(word);
    };
    const auto job = [words](auto out, auto a, auto b, word keep) {
      return blend_job{reinterpret_cast<word*>(out.data()),
                       reinterpret_cast<const word*>(a.data()),
                       reinterpret_cast<const word*>(b.data()),
                       words(out),
                       keep,
                       0};
    };
    if (device() == bodies::opencl) {
      return rt->submit("mix", accesses..., on_opencl([function](opencl_queue& queue, auto... views) {
                          function(
                              [&]<class T>(opencl_view<T> out, auto a, auto b, word keep) {
                                queue.launch(blend_program(), "blend", out.size() * sizeof(T) / sizeof(word),
                                             out, a, b, keep, word{0});
                              },
                              views...);
                        }));
    }
    if (device() == bodies::cuda) {
      return rt->submit("mix", accesses..., on_cuda([function, job](cuda_queue& queue, auto... views) {
                          function([&](auto... operands) { blend_on_cuda(queue, job(operands...)); },
                                   views...);
                        }));
    }
    return rt->submit("mix", accesses..., [function](auto... views) {
      function(
          [](auto out, auto a, auto b, word keep) {
            for (std::size_t i = 0; i != words_in(out).size(); ++i)
              words_in(out)[i] = blend_word({nullptr, nullptr, nullptr, 0, keep, 0}, words_in(out)[i],
                                            words_in(a)[i], words_in(b)[i], i);
          },
          views...);
    });
  }
  template <class T>
  static std::span<T> words_in(view<T> elements) {
    return {elements.data(), elements.size()};
  }
  template <class Vector>
  static auto words_in(view<Vector, 0> object) {
    return std::span(*object);
  }
};

// Blends give 31 * (old + a) + 7 * b + position.

TEST_P(Layouts, SparseMatricesReachABodyWholeAndConstStructureIsOnlyRead) {
  const std::vector<word> starts{0, 1, 3};
  const std::vector<word> columns{1, 0, 1};
  std::vector<word> values{1, 2, 3};
  std::vector<word> entries{1, 1, 1};
  std::vector<word> blocks(6, 1);
  const std::vector<word> rows{0, 1, 1};
  const std::vector<word> more_columns{1, 0, 1};
  const std::vector<word> block_starts{0, 1, 3};
  const std::vector<word> block_columns{1, 0, 1};
  {
    const auto csr = make_csr(*rt, "csr", {2, 2}, values, starts, columns);
    const auto coo = make_coo(*rt, "coo", {2, 2}, entries, rows, more_columns);
    const auto bsr = make_block_csr(*rt, "bsr", {4, 2, 2, 1}, blocks, block_starts, block_columns);
    on_device(
        [](auto mix, auto a, auto b, auto c) {
          EXPECT_EQ(a.rows + b.columns + c.rows + c.block_height, 10);
          mix(a.values, a.row_starts, a.column_indices, 1);
          mix(b.values, b.row_indices, c.column_indices, 0);
          mix(c.values, c.values, c.values, 0);
        },
        read_write(csr), write(coo), commute(bsr));
    const auto seen = rt->acquire(read(csr));
    EXPECT_EQ(seen->values[seen->row_starts[1]], 31 * 3 + 1);
  }
  EXPECT_THAT(values, ElementsAre(31 + 7, 31 * 3 + 1, 31 * 6 + 7 + 2));
  EXPECT_THAT(entries, ElementsAre(7, 31 + 1, 31 + 7 + 2));
  EXPECT_THAT(blocks, ElementsAre(38, 39, 40, 41, 42, 43));
}

template <class View>
struct planes {
  View real;
  View imaginary;
  word repeats;
};

struct split_complex {
  template <class View>
  planes<View> operator()(View real, View imaginary) const {
    return {real, imaginary, repeats};
  }
  word repeats;
};

TEST_P(Layouts, AProgramsOwnLayoutIsCopiedAndReleasedAsOne) {
  std::vector<word> real{1, 2};
  std::vector<word> imaginary{0, 1};
  const compound original{split_complex{1}, rt->vector<word>("re", 2), rt->vector<word>("im", 2)};
  compound z{split_complex{2}, rt->vector("re", real), rt->vector("im", imaginary)};
  rt->copy(original, z);
  on_device(
      [](auto mix, auto to, auto from) {
        for (word count = 0; count != to.repeats; ++count) mix(to.imaginary, from.real, from.imaginary, 2);
      },
      read_write(z), read(original));
  rt->release(std::move(z)).wait();
  EXPECT_THAT(imaginary, ElementsAre(2 * 31, 1 + 2 * (62 + 7 + 1)));
}

TEST_P(Layouts, AValueWhoseSizeChangesTravelsPacked) {
  for (const bool pages : {false, true}) {
    if (pages) restart({.host_memory = 20000, .disk_directory = testing::TempDir()});
    const auto list = rt->value<std::vector<word>>("list");
    const auto saved = rt->value<std::vector<word>>("saved");
    const auto other = rt->vector<word>("other", 4500);
    std::vector<word> expected;
    rt->submit("clear", write(list), [](std::vector<word>& items) { items.clear(); });
    for (const std::size_t size : {0, 3, 2000, 1, 700}) {
      rt->submit("resize", read_write(list), [size](std::vector<word>& items) { items.resize(size, 1); });
      rt->wait();  // Only a list that has grown is crowded out.
      rt->submit("crowd", write(other), [](auto /*elements*/) {}).wait();
      on_device([](auto mix, auto items) { mix(items, items, items, 0); }, read_write(list));
      expected.resize(size, 1);
      for (std::size_t i = 0; i != size; ++i) expected[i] = 38 * expected[i] + static_cast<word>(i);
      rt->copy(saved, list);
      EXPECT_TRUE(*rt->acquire(read(saved)) == expected) << size;
    }
    EXPECT_TRUE(!pages || rt->memories().back().bytes_out != 0);
  }
}

TEST_P(Layouts, APackingThatThrowsFailsTheTaskAndKeepsTheValue) {
  phrase words{"unpackable"};
  const auto h = rt->value("words", words);
  const auto twin = rt->value<phrase>("twin");
  EXPECT_THAT([&] { rt->copy(twin, h).wait(); }, throws<task_error>("it will not pack"));
  if (device() != bodies::cpu) {
    EXPECT_THAT([&] { on_device([](auto /*mix*/, auto /*bytes*/) {}, read(h)).wait(); },
                throws<task_error>("it will not pack"));
  }
  EXPECT_EQ(rt->acquire(read(h))->text, "unpackable");
}

TEST_P(Layouts, ScratchAndListsReachDeviceBodies) {
  std::vector<word> memory{0, 1, 2, 3, 4, 5};
  {
    const auto x = rt->vector("x", memory);
    const auto parts = rt->partition(x, split::blocks(3));
    on_device(
        [](auto mix, auto all, auto spare) {
          mix(spare, all[1], all[2], 0);
          mix(all[0], spare, all[0], 0);
        },
        read_write(parts), scratch<word>(2));
  }
  EXPECT_THAT(memory, ElementsAre(31 * (62 + 28), 31 * (93 + 35 + 1) + 7 + 1, 2, 3, 4, 5));
}

TEST_P(Layouts, ABodyMayReleaseBorrowedMemoryThatIsStillInUse) {
  std::vector<word> memory{1, 1};
  auto x = rt->vector("x", memory);
  task released;
  rt->submit("outer", [&] {
      on_device([](auto mix, auto elements) { mix(elements, elements, elements, 0); }, read_write(x));
      released = rt->release(std::move(x));
    }).wait();
  released.wait();
  EXPECT_THAT(memory, ElementsAre(38, 39));
}

TEST_P(Layouts, ReductionsAndCopiesWorkWithoutCpuWorkers) {
  restart({.cpu_workers = device() == bodies::cpu ? 1 : 0});
  const reduction<word> sum(0, std::plus{});
  std::vector<word> ones{1, 1};
  const auto x = rt->vector("x", ones);
  const auto total = rt->vector<word>("total", 2);
  const auto result = rt->vector<word>("result", 2);
  // Each round's fold becomes ready only when the one before it ends.
  auto holding = rt->acquire(write(total));
  std::ranges::fill(holding, 0);
  for (int round = 0; round != 3000; ++round) {
    blend(*rt, device(),
          reduce(total, round % 2 == 0 ? sum : reduction<word>(0, std::plus{}, fold_order::fixed)), read(x),
          read(x), 0);
  }
  holding.release();
  rt->copy(result, total);
  const auto seen = rt->acquire(read(result));
  EXPECT_THAT(contents(seen), ElementsAre(3000 * 38, 3000 * 39));
}

SIDUS_ON_EVERY_MACHINE(Layouts);

TEST(SparseLayouts, ABadStructureIsRefusedWithItsPosition) {
  runtime rt(cpus(1));
  std::vector<double> values(2);
  const auto csr = [&](const std::vector<int>& starts, const std::vector<int>& columns) {
    return [&, starts, columns] { (void)make_csr(rt, "A", {2, 3}, values, starts, columns); };
  };
  EXPECT_THAT(csr({0, 1, 2}, {0, 3}), throws("layouts_test.cpp", "\"A\"", "column index at position 1 is 3"));
  EXPECT_THAT(csr({0, 1, 2}, {-1, 0}), throws("position 0 is -1"));
  EXPECT_THAT(csr({0, 2}, {0, 0}), throws("2 row starts, but needs 3"));
  EXPECT_THAT(csr({0, 3, 2}, {0, 0}), throws("row start 2 is 2"));
  EXPECT_THAT(csr({1, 1, 2}, {0, 0}), throws("row start 0 is 1"));
  EXPECT_THAT(csr({0, 1, 1}, {0}), throws("2 values, but needs 1"));
  const std::vector<int> indices{0, 2};
  EXPECT_THAT(
      [&] {
        (void)make_coo(rt, "A", {2, 3}, values, indices, indices);
      },
      throws("row index at position 1"));
  EXPECT_THAT([&] { (void)(make_block_csr<double, int>(rt, "A", {5, 4, 2, 2}, 1)); }, throws("do not tile"));
  const auto empty = make_block_csr<double, int>(rt, "B", {6, 4, 2, 2}, 5);
  EXPECT_EQ(empty.part<0>().extent(0), 20);
  EXPECT_THAT([&] { (void)rt.acquire(read(empty)); }, throws("\"B.values\", which has no value"));
}

TEST(Copies, NeedEqualExtentsButNotEqualStrides) {
  runtime rt(cpus(2));
  std::vector<int> from{1, 2, 0, 3, 4, 0};
  std::vector<int> to(8);
  const auto source = rt.matrix("from", from.data(), 2, 2, 3);
  EXPECT_THAT([&] { rt.copy(rt.matrix<int>("wide", 1, 4), source); },
              throws("\"from\", of 2 by 2", "\"wide\", of 1 by 4"));
  rt.copy(source, source);
  rt.copy(rt.matrix("to", to.data(), 2, 2, 4), source);
  EXPECT_THAT(to, ElementsAre(1, 2, 0, 0, 3, 4, 0, 0));
}

}  // namespace
}  // namespace sidus::test
