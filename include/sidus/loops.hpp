#pragma once

// Parallel loops, by lazy binary splitting (Tzannes, Caragea, Barua and Vishkin, 2010). A worker runs its
// range in chunks. Whenever it has no call on offer to other workers, it first spawns one for half of what is
// left.

#include <atomic>
#include <concepts>
#include <cstdint>
#include <functional>
#include <type_traits>
#include <utility>

#include <sidus/detail/export.hpp>
#include <sidus/label.hpp>
#include <sidus/runtime.hpp>

namespace sidus {
namespace detail {

/// What the workers of one loop share.
struct loop_state {
  std::uint64_t iterations;
  /// No chunk is longer. It stays 0 if the loop has to run on the calling thread alone.
  std::uint64_t longest_chunk = 0;
  std::atomic<bool> has_failed{false};
};

/// How one worker sizes its chunks.
struct loop_pace {
  std::uint64_t chunk = 0;
  std::int64_t began_ns = 0;
};

/// Runs the call that makes up a loop, and waits for it.
SIDUS_API void run_loop(engine& runtime, loop_state& loop, outcome& whole);
/// Returns how many of the iterations that are left to run next, or 0 to split them.
SIDUS_API std::uint64_t next_chunk(const loop_state& loop, loop_pace& pace, std::uint64_t left);

[[noreturn]] SIDUS_API void refuse_loop_bound(const label& loop);

/// `fold(total, begin, end)` adds some iterations, which count from 0, to a total.
template <class T, class Fold, class Combine>
struct range_loop {
  T run(std::uint64_t begin, std::uint64_t end, T total, loop_pace pace) {
    while (begin != end && !state.has_failed.load(std::memory_order_relaxed)) {
      const std::uint64_t count = next_chunk(state, pace, end - begin);
      if (count == 0) {
        const std::uint64_t middle = begin + (end - begin) / 2;
        auto rest = rt.spawn(
            name, [this, middle, end, pace] { return run(middle, end, identity, {pace.chunk / 4}); });
        total = run(begin, middle, std::move(total), pace);
        T others = std::move(rest).get();
        // After a failure, either may lack iterations.
        if (state.has_failed.load(std::memory_order_relaxed)) return total;
        return combine(std::move(total), std::move(others));
      }
      try {
        total = fold(std::move(total), begin, begin + count);
      } catch (...) {
        state.has_failed.store(true, std::memory_order_relaxed);
        throw;
      }
      begin += count;
    }
    return total;
  }

  runtime& rt;
  const label& name;
  const T& identity;
  Fold& fold;
  Combine& combine;
  loop_state state;
};

template <class Index, class T, class Fold, class Combine>
T fold_range(runtime& rt, const label& name, Index first, Index last, const T& identity, Fold fold,
             Combine& combine) {
  if (last <= first) return identity;
  const auto base = static_cast<std::uint64_t>(first);
  auto by_offset = [&fold, base](T total, std::uint64_t begin, std::uint64_t end) -> T {
    return fold(std::move(total), static_cast<Index>(base + begin), static_cast<Index>(base + end));
  };
  range_loop<T, decltype(by_offset), Combine> loop{
      rt, name, identity, by_offset, combine, {static_cast<std::uint64_t>(last) - base}};
  auto run_all = [&loop] { return loop.run(0, loop.state.iterations, loop.identity, {}); };
  call<T, decltype(run_all)> whole(name, run_all);
  run_loop(*door::inside(rt), loop.state, whole);
  return std::move(*whole.value);
}

/// The type of a loop's indices. A signed bound beside an unsigned one must not be negative.
template <class First, class Last>
std::common_type_t<First, Last> as_index(auto bound, const label& loop) {
  if constexpr (std::is_unsigned_v<std::common_type_t<First, Last>> && std::is_signed_v<decltype(bound)>) {
    if (bound < 0) refuse_loop_bound(loop);
  }
  return static_cast<std::common_type_t<First, Last>>(bound);
}

}  // namespace detail

/// Calls `body(i)` for each `i` from `first` up to, but without, `last`, on the CPU workers, and returns when
/// all the calls have. A body that takes two indices gets whole chunks, as `body(begin, end)`. Any thread or
/// body may run a loop, so loops nest. If the body throws, the loop stops early and throws `task_error`.
template <std::integral First, std::integral Last, class Body>
void parallel_for(runtime& rt, const label& name, First first, Last last, Body&& body) {
  using index = std::common_type_t<First, Last>;
  struct nothing {};
  auto combine = [](nothing /*left*/, nothing /*right*/) { return nothing{}; };
  const auto fold = [&body](nothing /*total*/, index begin, index end) {
    if constexpr (std::is_invocable_v<Body&, index>) {
      for (index i = begin; i != end; ++i) body(index{i});
    } else {
      body(begin, end);
    }
    return nothing{};
  };
  detail::fold_range(rt, name, detail::as_index<First, Last>(first, name),
                     detail::as_index<First, Last>(last, name), nothing{}, fold, combine);
}

/// The same, but `body` returns a value, and the loop returns all those values combined. `identity` gives the
/// type, and must leave a value as it is. `combine` must be associative, and need not be commutative: values
/// keep their order, but their grouping, and so the rounding of a sum, varies from run to run.
template <std::integral First, std::integral Last, class T, class Body, class Combine = std::plus<>>
[[nodiscard]] T parallel_reduce(runtime& rt, const label& name, First first, Last last, const T& identity,
                                Body&& body, Combine combine = {}) {
  using index = std::common_type_t<First, Last>;
  const auto add = [&combine](T total, auto&& value) -> T {
    using term = std::decay_t<decltype(value)>;
    static_assert(
        !std::is_integral_v<T> || !std::is_arithmetic_v<term> ||
            (std::is_integral_v<term> && sizeof(term) <= sizeof(T)),
        "sidus: the identity gives the total its type, which cannot hold these values; write 0.0 or 0L");
    return combine(std::move(total), std::forward<decltype(value)>(value));
  };
  const auto fold = [&](T total, index begin, index end) -> T {
    if constexpr (std::is_invocable_v<Body&, index>) {
      for (index i = begin; i != end; ++i) total = add(std::move(total), body(index{i}));
      return total;
    } else {
      return add(std::move(total), body(begin, end));
    }
  };
  return detail::fold_range(rt, name, detail::as_index<First, Last>(first, name),
                            detail::as_index<First, Last>(last, name), identity, fold, combine);
}

}  // namespace sidus
