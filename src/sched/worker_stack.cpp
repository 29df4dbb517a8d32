#include "sched/worker_stack.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include "base/diagnostics.hpp"
#include "graph/submitter.hpp"
#include "sched/places.hpp"
#include "sched/thread_registry.hpp"

namespace sidus::detail {
namespace {

/// With `nesting_bytes` used of each, a runaway recursion stops at half a GiB.
constexpr unsigned most_stacks = 128;
/// Enough to throw an exception, and for the destructors that it calls.
constexpr std::size_t last_stack_bytes = std::size_t{512} << 10;

}  // namespace

void worker_stack::measure() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) out_of_memory();
  void* lowest = nullptr;
  std::size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  bounds.low = here() - nesting_bytes;
  bounds.critical = reinterpret_cast<std::uintptr_t>(lowest) + last_stack_bytes;
}

void worker_stack::extend(const std::function<void()>& function) noexcept {
  if (bounds.earlier_stacks + 1 == most_stacks) return function();
  thread_context context = this_thread;
  context.identity = thread_identity();
  thread_state& state = *context.home_state;
  const pid_t sleeper = state.system_id.load(std::memory_order_relaxed);
  runtime_thread successor;
  try {
    successor = runtime_thread(
        [&, as = current_worker, submitter = submitter_of_thread, earlier = bounds.earlier_stacks + 1] {
          this_thread = context;
          current_worker = as;
          submitter_of_thread = submitter;
          state.system_id.store(gettid(), std::memory_order_relaxed);
          measure();
          bounds.earlier_stacks = earlier;
          function();
        },
        nesting_bytes);
  } catch (const std::exception&) {
    return function();
  }
  successor.join();
  state.system_id.store(sleeper, std::memory_order_relaxed);
}

void worker_stack::refuse(std::string_view child, std::source_location where) {
  misuse(where, fmt::format("the recursion is too deep: \"{}\" would overflow its worker's stack. Look for a "
                            "missing base case, or spawn the deep branch too, or let each body submit the "
                            "next step and return",
                            child));
}

}  // namespace sidus::detail
