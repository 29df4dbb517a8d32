#include "random/heap.hpp"

#include <execinfo.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <string>
#include <system_error>
#include <utility>

#include "random/faults.hpp"
#include "random/files.hpp"

namespace sidus::test {
namespace {

constexpr int unharmed_status = 3;

thread_local bool is_testers = false;
/// Set only in a child, before it has threads.
bool counts_blocks = false;
std::atomic<long> live_blocks{0};
std::atomic<bool> has_shown_stack{false};

void count_blocks(const void* block, long change) {
  if (counts_blocks && block != nullptr) live_blocks.fetch_add(change, std::memory_order_relaxed);
}

template <class Allocate>
void* allocate_unless_struck(Allocate allocate) {
  if (!is_testers && fault_plan::strikes_now(hazard::heap_allocation)) {
    if (!has_shown_stack.exchange(true, std::memory_order_relaxed)) {
      std::array<void*, 16> frames{};
      backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()), STDERR_FILENO);
    }
    throw std::bad_alloc();
  }
  void* block = allocate();
  count_blocks(block, 1);
  return block;
}

[[noreturn]] void tell_of_uncaught_exception() {
  try {
    if (const std::exception_ptr thrown = std::current_exception()) std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    std::fputs("uncaught: out of memory\n", stderr);
  } catch (const std::exception& other) {
    std::fputs(other.what(), stderr);
  }
  std::abort();
}

[[noreturn]] void be_the_child(const std::function<bool()>& run, bool c_api) {
  if (c_api) std::set_terminate(tell_of_uncaught_exception);
  // What the first error allocates is kept for good.
  (void)task_error(std::string(100, ' '), nullptr).cancelled();
  counts_blocks = !c_api;
  const bool struck = run();
  if (live_blocks > 0) fmt::print(stderr, "{} blocks of the heap were never freed\n", live_blocks.load());
  std::_Exit(live_blocks > 0 ? 1 : struck ? 0 : unharmed_status);
}

std::string read_to_end(int file) {
  std::string text;
  std::array<char, 4096> part{};
  for (ssize_t count = 0; (count = ::read(file, part.data(), part.size())) > 0;)
    text.append(part.data(), static_cast<std::size_t>(count));
  return text;
}

}  // namespace

own_allocations::own_allocations(bool are_own) : before_(std::exchange(is_testers, are_own)) {}

own_allocations::~own_allocations() { is_testers = before_; }

heap_ending run_short_of_heap(const std::function<bool()>& run, bool c_api) {
  std::string said;
  int status = 0;
  {
    const run_directory for_litter;
    std::array<int, 2> ends{};
    std::fflush(stdout);
    const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
    if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
    if (child == 0) {
      dup2(ends[1], STDOUT_FILENO);
      dup2(ends[1], STDERR_FILENO);
      setenv("TMPDIR", for_litter.path().c_str(), 1);
      be_the_child(run, c_api);
    }
    close(ends[1]);
    said = read_to_end(ends[0]);
    close(ends[0]);
    waitpid(child, &status, 0);
  }
  if (WIFEXITED(status) && WEXITSTATUS(status) == 0) return heap_ending::survived;
  if (WIFEXITED(status) && WEXITSTATUS(status) == unharmed_status) return heap_ending::unharmed;
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT && said.find("out of memory") != std::string::npos)
    return heap_ending::ended;
  fmt::print("wrong after operator new failed, with wait status {}:\n{}", status, said);
  std::fflush(stdout);
  std::_Exit(1);
}

}  // namespace sidus::test

// These call the ones that they replace, so that the sanitizers still see every block.

void* operator new(std::size_t bytes) {
  using namespace sidus::test;
  return allocate_unless_struck([&] { return original<void*(std::size_t)>("_Znwm")(bytes); });
}

void* operator new(std::size_t bytes, std::align_val_t alignment) {
  using namespace sidus::test;
  return allocate_unless_struck([&] {
    return original<void*(std::size_t, std::align_val_t)>("_ZnwmSt11align_val_t")(bytes, alignment);
  });
}

void operator delete(void* block) noexcept {
  using namespace sidus::test;
  count_blocks(block, -1);
  original<void(void*)>("_ZdlPv")(block);
}

void operator delete(void* block, std::align_val_t alignment) noexcept {
  using namespace sidus::test;
  count_blocks(block, -1);
  original<void(void*, std::align_val_t)>("_ZdlPvSt11align_val_t")(block, alignment);
}

void operator delete(void* block, std::size_t /*bytes*/) noexcept { operator delete(block); }

void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t alignment) noexcept {
  operator delete(block, alignment);
}
