#include "base/runtime_thread.hpp"

#include <execinfo.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <memory>
#include <system_error>
#include <utility>

#include "base/diagnostics.hpp"
#include "base/process.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t least_stack_bytes = std::size_t{8} << 20;
/// Under `ulimit -s unlimited`, where the C library would give 2 MiB.
constexpr std::size_t unlimited_stack_bytes = std::size_t{64} << 20;
/// For our own frames beneath a body.
constexpr std::size_t stack_margin_bytes = std::size_t{128} << 10;

/// The C library takes the program's thread-local variables out of each thread's stack.
std::size_t thread_local_bytes() {
  std::size_t total = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* sum) {
        for (int index = 0; index != object->dlpi_phnum; ++index) {
          if (object->dlpi_phdr[index].p_type == PT_TLS)
            *static_cast<std::size_t*>(sum) += object->dlpi_phdr[index].p_memsz;
        }
        return 0;
      },
      &total);
  return total;
}

bool is_unlimited(decltype(RLIMIT_STACK) resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

std::size_t stack_bytes(std::size_t by_default) {
  const bool generous = is_unlimited(RLIMIT_STACK) && is_unlimited(RLIMIT_AS);
  return std::max(by_default, generous ? unlimited_stack_bytes : least_stack_bytes) + thread_local_bytes() +
         stack_margin_bytes;
}

/// Whether the dynamic loader has called us, as it does for a library's static constructors.
bool is_called_by_loader() {
  std::pair<std::uintptr_t, std::uintptr_t> loader{getauxval(AT_BASE), 0};
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* range) {
        auto& [start, end] = *static_cast<std::pair<std::uintptr_t, std::uintptr_t>*>(range);
        for (int index = 0; start != 0 && object->dlpi_addr == start && index != object->dlpi_phnum; ++index)
          end = std::max<std::uintptr_t>(
              end, start + object->dlpi_phdr[index].p_vaddr + object->dlpi_phdr[index].p_memsz);
        return 0;
      },
      &loader);
  std::array<void*, 128> frames{};
  const int count = backtrace(frames.data(), frames.size());
  return std::any_of(frames.begin(), frames.begin() + count, [&](void* frame) {
    const auto address = reinterpret_cast<std::uintptr_t>(frame);
    return address >= loader.first && address < loader.second;
  });
}

struct thread_start {
  std::function<void()> run;
  /// What the program's thread had blocked, from which this one descends.
  sigset_t program_mask;
  /// An `exit_detector` needs the loader's lock, which a static constructor holds while it waits for tasks.
  bool may_detect_exit;
};

thread_local const thread_start* own_start = nullptr;

void* run_thread(void* argument) {
  const std::unique_ptr<thread_start> start(static_cast<thread_start*>(argument));
  own_start = start.get();
  std::optional<exit_detector> detector;
  if (start->may_detect_exit) detector.emplace();
  start->run();
  own_start = nullptr;
  return nullptr;
}

/// A child that a body forks, and the program that it then executes, can be interrupted like any other.
[[maybe_unused]] const int unblocks_in_children = pthread_atfork(nullptr, nullptr, [] {
  if (own_start != nullptr)
    pthread_sigmask(SIG_SETMASK, &std::exchange(own_start, nullptr)->program_mask, nullptr);
});

}  // namespace

blocked_signals::blocked_signals() {
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int own :
       {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGPIPE, SIGXFSZ, SIGPROF, SIGVTALRM})
    sigdelset(&blocked, own);
  pthread_sigmask(SIG_BLOCK, &blocked, &before_);
}

blocked_signals::~blocked_signals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

runtime_thread::runtime_thread(std::function<void()> run, std::size_t extra_stack_bytes)
    : fork_depth_(fork_depth()) {
  const blocked_signals blocked;
  auto start = std::make_unique<thread_start>(
      own_start != nullptr ? thread_start{std::move(run), own_start->program_mask, own_start->may_detect_exit}
                           : thread_start{std::move(run), blocked.before(), !is_called_by_loader()});
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  std::size_t bytes = 0;
  pthread_attr_getstacksize(&attributes, &bytes);
  bytes = stack_bytes(bytes) + extra_stack_bytes;
  pthread_attr_setstacksize(&attributes, bytes);
  pthread_t id{};
  const int refusal = pthread_create(&id, &attributes, run_thread, start.get());
  pthread_attr_destroy(&attributes);
  if (refusal != 0) {
    throw error(located_on_rank(
        fmt::format("the system refuses another thread with a stack of {} MiB: {}; lower cpu_workers, or "
                    "raise the limit on threads (ulimit -u) or on address space (ulimit -v)",
                    bytes >> 20, std::generic_category().message(refusal))));
  }
  (void)start.release();
  id_ = id;
}

runtime_thread::runtime_thread(runtime_thread&& other) noexcept
    : id_(std::exchange(other.id_, std::nullopt)), fork_depth_(other.fork_depth_) {}

runtime_thread& runtime_thread::operator=(runtime_thread&& other) noexcept {
  std::swap(id_, other.id_);
  std::swap(fork_depth_, other.fork_depth_);
  return *this;
}

bool runtime_thread::joinable() const { return id_ && fork_depth_ == fork_depth(); }

void runtime_thread::join() {
  if (joinable()) pthread_join(*id_, nullptr);
  id_.reset();
}

void runtime_thread::detach() {
  if (joinable()) pthread_detach(*id_);
  id_.reset();
}

}  // namespace sidus::detail
