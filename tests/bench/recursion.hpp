#pragma once

// Recursions and loops, written once for Sidus and its peers. A `Runtime` has:
//
//     start(f)           calls f where it may fork
//     both(f, g)         forks f, calls g, and joins f
//     group              forks any number with fork(f), and joins them with join()
//     even(n, f)         a parallel loop, by the schedule that suits equal iterations
//     uneven(n, f)       the same for unequal ones
//
// usage: WORKERS=N PROGRAM fibonacci|queens|sort|even|uneven|peak [size]

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

namespace recursion {

inline int workers() {
  const char* const given = std::getenv("WORKERS");
  return given != nullptr ? std::atoi(given) : 2;
}

inline void check(bool holds) {
  if (holds) return;
  std::fputs("a result is wrong\n", stderr);
  std::_Exit(1);
}

template <class Runtime>
long fibonacci(Runtime& on, int n) {
  if (n < 2) return n;
  long first = 0;
  long second = 0;
  on.both([&] { first = fibonacci(on, n - 1); }, [&] { second = fibonacci(on, n - 2); });
  return first + second;
}

/// Forks a task for each safe square of the next row.
template <class Runtime>
long queens(Runtime& on, unsigned all, unsigned columns, unsigned left, unsigned right) {
  if (columns == all) return 1;
  std::array<long, 16> counts{};
  typename Runtime::group tasks(on);
  long* count = counts.data();
  for (unsigned safe = all & ~(columns | left | right); safe != 0; safe &= safe - 1, ++count) {
    const unsigned square = safe & -safe;
    tasks.fork([=, &on] {
      *count = queens(on, all, columns | square, (left | square) << 1, (right | square) >> 1);
    });
  }
  tasks.join();
  return std::accumulate(counts.data(), count, 0L);
}

using key = std::uint32_t;
inline constexpr std::ptrdiff_t leaf_keys = 2048;

template <class Runtime>
void merge(Runtime& on, const key* a, const key* a_end, const key* b, const key* b_end, key* out) {
  if (a_end - a < b_end - b) return merge(on, b, b_end, a, a_end, out);
  if (a_end - a <= leaf_keys) return void(std::merge(a, a_end, b, b_end, out));
  const key* const a_middle = a + (a_end - a) / 2;
  const key* const b_middle = std::lower_bound(b, b_end, *a_middle);
  on.both([&] { merge(on, a, a_middle, b, b_middle, out); },
          [&] { merge(on, a_middle, a_end, b_middle, b_end, out + (a_middle - a) + (b_middle - b)); });
}

/// Leaves the sorted keys in `keys`, or else in `spare`.
template <class Runtime>
void sort(Runtime& on, key* keys, key* spare, std::ptrdiff_t count, bool in_place) {
  if (count <= leaf_keys) {
    std::sort(keys, keys + count);
    if (!in_place) std::copy_n(keys, count, spare);
    return;
  }
  const std::ptrdiff_t half = count / 2;
  on.both([&] { sort(on, keys, spare, half, !in_place); },
          [&] { sort(on, keys + half, spare + half, count - half, !in_place); });
  const key* const from = in_place ? spare : keys;
  merge(on, from, from + half, from + half, from + count, in_place ? keys : spare);
}

/// Out of line, so that every compiler gives it the same code.
[[gnu::noinline]] inline std::uint64_t scramble(std::uint64_t x, std::uint64_t rounds) {
  for (; rounds != 0; --rounds) x = (x ^ (x >> 29)) * 0x9E3779B97F4A7C15U + 1;
  return x;
}

/// The median of some runs, in milliseconds. One more run comes first, to warm up.
template <class Prepare, class Work>
double median_ms(int runs, Prepare prepare, Work work) {
  std::vector<double> times;
  for (int run = 0; run <= runs; ++run) {
    prepare();
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
    if (run != 0) times.push_back(took.count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

template <class Runtime>
double time_fibonacci(Runtime& on, int n, int runs) {
  long expected = 0;
  for (long next = 1, left = n; left != 0; --left) expected = std::exchange(next, next + expected);
  return median_ms(
      runs, [] {}, [&] { on.start([&] { check(fibonacci(on, n) == expected); }); });
}

template <class Runtime>
double time_sort(Runtime& on, key count) {
  std::vector<key> keys(count);
  std::vector<key> spare(count);
  const auto shuffle = [&] {
    on.even(count, [&](std::size_t i) { keys[i] = static_cast<key>(scramble(i, 2) >> 32); });
  };
  shuffle();
  const std::uint64_t sum = std::accumulate(keys.begin(), keys.end(), std::uint64_t{0});
  const double ms =
      median_ms(3, shuffle, [&] { on.start([&] { sort(on, keys.data(), spare.data(), count, true); }); });
  check(std::is_sorted(keys.begin(), keys.end()) &&
        sum == std::accumulate(keys.begin(), keys.end(), std::uint64_t{0}));
  return ms;
}

/// An uneven loop spends about half of its time in one hundredth of its iterations, which lie together.
template <class Runtime>
double time_loop(Runtime& on, std::size_t count, bool is_even) {
  std::vector<std::uint64_t> values(count);
  const auto value_at = [=](std::size_t i) {
    return scramble(i, is_even ? 32 : i * 100 / count == 70 ? 3200 : i * 64 / count);
  };
  const auto body = [out = values.data(), value_at](std::size_t i) { out[i] = value_at(i); };
  const double ms = median_ms(
      21, [] {}, [&] { is_even ? on.even(count, body) : on.uneven(count, body); });
  for (std::size_t i = 0; i < count; i += 7) check(values[i] == value_at(i));
  return ms;
}

template <class Runtime>
int run(Runtime& on, int argc, char** argv) {
  const std::string_view work = argc > 1 ? argv[1] : "";
  const auto size = [&](int usual) { return argc > 2 ? std::atoi(argv[2]) : usual; };
  double ms = 0;
  if (work == "fibonacci") {
    ms = time_fibonacci(on, size(32), 3);
  } else if (work == "queens") {
    ms = median_ms(
        3, [] {}, [&] { on.start([&] { check(queens(on, (1U << 13) - 1, 0, 0, 0) == 73'712); }); });
  } else if (work == "sort") {
    ms = time_sort(on, static_cast<key>(size(1 << 23)));
  } else if (work == "even" || work == "uneven") {
    ms = time_loop(on, static_cast<std::size_t>(size(1 << 20)), work == "even");
  } else if (work == "peak") {
    time_fibonacci(on, size(32), 1);
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return std::printf("peak %.1f MiB\n", static_cast<double>(usage.ru_maxrss) / 1024) < 0;
  } else {
    return std::fputs("say fibonacci, queens, sort, even, uneven or peak\n", stderr), 2;
  }
  return std::printf("%s %.3f ms\n", argv[1], ms) < 0;
}

}  // namespace recursion
