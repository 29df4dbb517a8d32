#include "base/diagnostics.hpp"

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/process.hpp"
#include "base/thread_context.hpp"

namespace sidus {
namespace {

std::atomic<int> reported_rank{-1};
thread_local std::string latest_error;

std::string file_and_line(std::source_location where) {
  std::string_view file = where.file_name();
  file.remove_prefix(file.rfind('/') + 1);
  return fmt::format("{}:{}", file, where.line());
}

}  // namespace

error::error(const std::string& message) : std::runtime_error(message) { latest_error = message; }

task_error::task_error(const std::string& message, std::exception_ptr cause)
    : error(message), cause_{std::move(cause)} {}

bool task_error::cancelled() const noexcept { return cause_ == detail::cancelled_cause(); }

namespace detail {

void set_reported_rank(int rank) { reported_rank.store(rank, std::memory_order_relaxed); }

int rank_in_job() { return reported_rank.load(std::memory_order_relaxed); }

std::string located_on_rank(std::string_view text) {
  const int rank = reported_rank.load(std::memory_order_relaxed);
  return rank < 0 ? std::string(text) : fmt::format("rank {}: {}", rank, text);
}

std::string located(std::source_location where, std::string_view text) {
  if (where.line() == 0) return located_on_rank(text);
  return fmt::format("{}: {}", file_and_line(where), located_on_rank(text));
}

std::string describe_site(std::source_location where) {
  return where.line() != 0 ? fmt::format(" ({})", file_and_line(where)) : std::string();
}

const std::exception_ptr& cancelled_cause() {
  // Never destroyed, since a static runtime may stop after it would have been.
  static const auto* const cause =
      new std::exception_ptr(std::make_exception_ptr(std::runtime_error("cancelled")));
  return *cause;
}

void misuse(std::source_location where, std::string_view text) { throw error(located(where, text)); }

void require_may_wait(std::source_location where) {
  if (!this_thread.inside_runtime) return;
  skip_exit_handler_in_body();
  misuse(where,
         "a body or a callback may not wait here; submit a task that reads the data instead. A C++ body on a "
         "CPU may wait only for its own children");
}

std::string text_of(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::bad_alloc& shortage) {
    return fmt::format("out of memory ({})", shortage.what());
  } catch (const std::exception& known) {
    return known.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

const std::string& last_error_text() { return latest_error; }

void warn(std::string_view text) { std::fputs(fmt::format("sidus: {}\n", text).c_str(), stderr); }

void fatal(std::string_view text) {
  give_way_to_exit_in_body();
  std::fflush(stdout);
  warn(text);
  std::abort();
}

void out_of_memory() noexcept {
  // fmt may allocate and throw.
  std::array<char, 32> place{};
  if (const int rank = rank_in_job(); rank >= 0) std::snprintf(place.data(), place.size(), "rank %d: ", rank);
  std::fflush(stdout);
  std::fprintf(stderr, "sidus: %sout of memory for the runtime's own records; %s\n", place.data(),
               "lower host_memory or pending_tasks");
  std::abort();
}

}  // namespace detail
}  // namespace sidus
