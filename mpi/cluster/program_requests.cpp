#include "cluster/program_requests.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "base/diagnostics.hpp"
#include "net/mpi_lifetime.hpp"
#include "transport/device_context.hpp"

namespace sidus::detail {
namespace {

/// More would keep the cluster's own messages waiting.
constexpr std::size_t program_requests_per_poll = 16;

std::string text_of_mpi_code(int code) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return "MPI says: " + std::string(text.data(), static_cast<std::size_t>(length));
}

}  // namespace

task program_requests::add(const label& name, MPI_Request started, MPI_Status* status) {
  const task opened = runtime_.events().open(name, outside_events::source::mpi);
  if (in_background_) runtime_.polled().work_begins();
  try {
    const std::lock_guard held(lock_);
    open_.push_back({started, status, ref_of(opened)});
    ++count_;
  } catch (const std::bad_alloc&) {
    fatal(located(name.where, "there is no memory to keep a request"));
  }
  if (in_background_) runtime_.polled().posted(runtime_.threads().mine());
  return opened;
}

bool program_requests::test_some() {
  std::vector<watched_request> ended;
  {
    const std::lock_guard in_mpi(mpi_lock());
    if (is_paused()) return false;
    const std::lock_guard held(lock_);
    with_context_of(runtime_, context_for_mpi(runtime_), [&] {
      for (std::size_t left = std::min(open_.size(), program_requests_per_poll); left != 0; --left) {
        watched_request next = std::move(open_.front());
        open_.pop_front();
        int is_over = 0;
        const int code = MPI_Test(&next.request, &is_over, next.status);
        if (code != MPI_SUCCESS) next.problem = text_of_mpi_code(code);
        is_over != 0 || code != MPI_SUCCESS ? ended.push_back(std::move(next))
                                            : open_.push_back(std::move(next));
      }
    });
  }
  for (const watched_request& each : ended) end(each);
  return !ended.empty();
}

void program_requests::end(const watched_request& over) {
  --count_;
  if (in_background_) runtime_.polled().work_ends();
  over.problem.empty() ? runtime_.events().set(over.event) : runtime_.events().fail(over.event, over.problem);
}

void program_requests::shut() {
  std::unique_lock held(lock_);
  std::deque<watched_request> left = std::exchange(open_, {});
  held.unlock();
  for (watched_request& each : left) {
    each.problem = "its cluster was closed before it was complete";
    end(each);
  }
}

}  // namespace sidus::detail
