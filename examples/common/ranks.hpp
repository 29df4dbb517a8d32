#pragma once

// What the ranks settle among themselves outside the task graph. Every function here is collective over
// MPI_COMM_WORLD, and needs a `sidus::mpi::cluster` to have started MPI.

#include <cstdint>
#include <exception>
#include <new>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace examples {

/// A failure that every rank throws at the same point, so that one can print it and all can end in order.
class shared_failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The message of the first rank that has one. It names that rank, unless all ranks have a message.
[[nodiscard]] std::optional<std::string> first_message(const std::optional<std::string>& mine);

[[nodiscard]] bool same_on_all_ranks(std::uint64_t value);
[[nodiscard]] int ranks_on_this_machine();
[[nodiscard]] std::uint64_t sum_over_ranks(std::uint64_t term);
void sum_over_ranks(std::span<double> terms);

/// Throws a `shared_failure` that says that `what` is too large, if any rank's share of memory is below
/// `bytes`.
void require_memory(double bytes, std::string_view what);

/// Returns what `step()` returns. If it throws on any rank, throws a `shared_failure` on every rank.
/// The step itself must not communicate.
template <class Step>
[[nodiscard]] auto all_or_none(Step step) {
  std::optional<std::invoke_result_t<Step>> result;
  std::optional<std::string> complaint;
  try {
    result.emplace(step());
  } catch (const std::bad_alloc&) {
    complaint = "the problem is too large: memory ran out";
  } catch (const std::exception& failure) {
    complaint = failure.what();
  }
  const std::optional<std::string> first = first_message(complaint);
  if (first || !result) throw shared_failure(first.value_or(""));
  return std::move(*result);
}

}  // namespace examples
