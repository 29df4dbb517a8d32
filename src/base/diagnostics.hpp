#pragma once

#include <exception>
#include <new>
#include <source_location>
#include <string>
#include <string_view>

#include <sidus/error.hpp>

namespace sidus::detail {

/// Makes later messages name this process's rank.
SIDUS_INTERNAL void set_reported_rank(int rank);
/// That rank, or -1.
[[nodiscard]] SIDUS_INTERNAL int rank_in_job();

/// "rank 2: text".
[[nodiscard]] SIDUS_INTERNAL std::string located_on_rank(std::string_view text);
/// "solver.cpp:41: rank 2: text".
[[nodiscard]] SIDUS_INTERNAL std::string located(std::source_location where, std::string_view text);

/// " (solver.cpp:41)", or nothing if there is no line.
[[nodiscard]] SIDUS_INTERNAL std::string describe_site(std::source_location where);

/// The cause of every failure that is a cancellation, and of no other.
[[nodiscard]] SIDUS_INTERNAL const std::exception_ptr& cancelled_cause();

/// Throws `error` for a mistake that the caller made at `where`.
[[noreturn]] SIDUS_INTERNAL void misuse(std::source_location where, std::string_view text);

/// Throws `error` inside any body or callback, for a wait that no runtime allows there.
SIDUS_INTERNAL void require_may_wait(std::source_location where);

/// The exception's own words.
[[nodiscard]] SIDUS_INTERNAL std::string text_of(const std::exception_ptr& thrown);

/// The text of the last `error` that this thread made. A destructor cannot see what is unwinding it.
[[nodiscard]] SIDUS_INTERNAL const std::string& last_error_text();

SIDUS_INTERNAL void warn(std::string_view text);
[[noreturn]] SIDUS_INTERNAL void fatal(std::string_view text);
/// For a `bad_alloc` in work that can be neither finished nor undone. It allocates nothing.
[[noreturn]] void out_of_memory() noexcept;

}  // namespace sidus::detail
