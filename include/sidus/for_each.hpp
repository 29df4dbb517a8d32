#pragma once

// Loops with one body for CPUs and CUDA. Compiled by nvcc with `--extended-lambda`, they can run on devices.
// The same source builds with a C++ compiler alone.

#include <type_traits>
#include <utility>

#include <sidus/cells.hpp>
#include <sidus/detail/loop_erasure.hpp>
#include <sidus/sidus.hpp>

namespace sidus {

/// For `for_each`: the body gets a reference to a subtotal of a single value, and combines its point's
/// contribution into that. The rules are those of a `reduction`. `combine` is `std::plus`, `std::multiplies`,
/// `std::ranges::min`, `std::ranges::max`, or a function object that is `SIDUS_ANYWHERE`.
template <detail::single Data, class Combine>
[[nodiscard]] auto reduce(const Data& total, const typename decltype(sidus_operand(total))::element& identity,
                          Combine combine, fold_order order = fold_order::any) {
  using operand = decltype(sidus_operand(total));
  using T = typename operand::element;
  static_assert(operand::rank == 0 && std::is_trivially_copyable_v<T>,
                "sidus: a loop reduces into a single, trivially copyable value, which may be a struct");
  return detail::total_access<T, Combine, operand::distributed>{
      sidus_operand(total).target, {identity, combine}, reduction<T>(identity, combine, order)};
}

inline namespace SIDUS_DETAIL_COMPILER {

/// Submits a task that calls a body once for each point of a box, in any order and in parallel. `parts` are
/// the accesses, optionally a `box`, `priority`, `on_worker` and `in_group`, and last the body:
/// `body(point, cells or subtotal for each access...)`. The box is by default that of the first handle that
/// is not a single value. No call may read or write an element that another call writes.
template <class... Parts>
task for_each(runtime& rt, const label& name, const Parts&... parts) {
  return detail::erase_loop<false>(
      [&](const detail::loop_request& wanted) {
        return detail::submit_loop(*detail::door::inside(rt), wanted);
      },
      name, parts...);
}

}  // namespace SIDUS_DETAIL_COMPILER
}  // namespace sidus
