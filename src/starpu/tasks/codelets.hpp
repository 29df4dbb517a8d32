#pragma once

// What happens at a codelet's first submission, and the count of its runs on each worker.
//
// The first submission gives the codelet a number, in its field `checked`. Each worker has an array of counts
// by that number, so counting writes to no line that another thread does.

#include <starpu.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "trace/tally.hpp"

namespace sidus::detail::capi {

/// Codelets that come after this many share the last number, and are not told apart.
inline constexpr unsigned codelet_numbers = 4096;
using run_counts = std::array<tally, codelet_numbers>;

/// Gives the codelet its number, and its `where` if that is 0.
void adopt_codelet(starpu_codelet& codelet);

/// Comes before each submission reads `where`.
inline void adopt_if_new(starpu_codelet& codelet) {
  // Acquire: pairs with `adopt_codelet` on another thread.
  if (std::atomic_ref(codelet.checked).load(std::memory_order_acquire) == 0) [[unlikely]]
    adopt_codelet(codelet);
}

/// Comes before any task of a session. The counts last as long as the process.
void prepare_run_counts(std::size_t workers);
[[nodiscard]] run_counts& runs_on(int worker);
/// Of all codelets.
[[nodiscard]] std::uint64_t total_runs_on(int worker);

inline void count_run(run_counts& of_worker, const starpu_codelet& codelet) {
  of_worker[static_cast<unsigned>(codelet.checked) % codelet_numbers].add();
}

}  // namespace sidus::detail::capi
