#pragma once

// What a `future` refers to, and the compiled functions behind it.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <source_location>
#include <string>
#include <utility>

#include <sidus/detail/export.hpp>
#include <sidus/label.hpp>
#include <sidus/task.hpp>

namespace sidus::detail {

struct failure;
class running_task;

/// The result of a spawned task. A *call* is a task with nothing but a function, which it keeps here. A call
/// that a CPU body spawns is *forked*, and has no node unless another worker steals it (exec/calls.hpp).
struct outcome {
  /// The bits of `flags`. All but the first are for a forked call.
  static constexpr std::uint32_t given_to_task = 1, ended = 2, cancelled = 4, has_follower = 8, heard = 16;

  outcome() = default;
  explicit outcome(const label& call) : is_call(true), where(call.where), name(call.text) {}
  virtual ~outcome() = default;
  outcome(const outcome&) = delete;
  outcome& operator=(const outcome&) = delete;

  SIDUS_API static void* operator new(
      std::size_t bytes);  // NOLINT(*-new-delete-overloads): its pair has a size.
  SIDUS_API static void operator delete(void* block, std::size_t bytes) noexcept;
  static void* operator new(std::size_t bytes, std::align_val_t alignment) {
    return ::operator new(bytes, alignment);
  }
  static void operator delete(void* block, std::align_val_t alignment) noexcept {
    ::operator delete(block, alignment);
  }

  /// Runs a call's function.
  virtual void compute() {}

  std::atomic<std::uint32_t> flags{0};
  std::atomic<std::uint32_t> owners{1};
  const bool is_call = false;
  /// It is a call that was forked, or run at once by a thread that could not have waited for it.
  bool is_forked = false;
  /// How many exceptions were in flight when the call was spawned.
  int exceptions_at_start = 0;
  /// The body that forked it, or null. That body lasts until the call has ended.
  running_task* parent = nullptr;
  /// Tells that body from a later one at the same address.
  std::uint64_t parents_number = 0;
  /// The task whose body forked it, or forked the call that did, and so on.
  node* origin = nullptr;
  /// A node that ends with the forked call, for other tasks to wait for.
  node* follower = nullptr;
  std::uint64_t follower_generation = 0;
  /// The task that computes the result. For a forked call, only the worker that steals it sets this.
  task producer;
  /// Why a call failed.
  std::shared_ptr<failure> why;
  std::source_location where;
  std::string name;
};

template <class T>
struct result : outcome {
  using outcome::outcome;
  std::optional<T> value;
};
template <>
struct result<void> : outcome {
  using outcome::outcome;
};

template <class T, class Function>
struct call final : result<T> {
  template <class From>
  call(const label& named, From&& from) : result<T>(named), function(std::forward<From>(from)) {}

  void compute() override {
    if constexpr (std::is_void_v<T>) {
      function();
    } else {
      this->value.emplace(function());
    }
  }

  Function function;
};

inline void disown(outcome& shared) noexcept {
  // Acquire and release: the last owner destroys what the others have used.
  if (shared.owners.load(std::memory_order_acquire) == 1 ||
      shared.owners.fetch_sub(1, std::memory_order_acq_rel) == 1)
    delete &shared;
}

/// One more owner of a result, for a task that computes it or reads it.
template <class Result>
class shared_result {
 public:
  explicit shared_result(Result& shared) : shared_(&shared) {
    shared.owners.fetch_add(1, std::memory_order_relaxed);
  }
  shared_result(const shared_result& other) : shared_result(*other) {}
  shared_result(shared_result&& other) noexcept : shared_(std::exchange(other.shared_, nullptr)) {}
  shared_result& operator=(shared_result other) noexcept {
    std::swap(shared_, other.shared_);
    return *this;
  }
  ~shared_result() {
    if (shared_ != nullptr) disown(*shared_);
  }

  explicit operator bool() const { return shared_ != nullptr; }
  Result& operator*() const { return *shared_; }
  Result* operator->() const { return shared_; }

 private:
  Result* shared_;
};

/// Forks the call, or submits a task for it. Nobody else knows of it yet.
SIDUS_API void start_call(engine& runtime, outcome& fresh);
/// Throws `task_error` if the task failed, and `error` if this thread may not wait for it.
SIDUS_API void await(outcome* awaited, std::source_location where);
/// The same for a task that is known to have ended.
SIDUS_API void require_success(const outcome& ended);
[[noreturn]] SIDUS_API void refuse_future(const char* problem, std::source_location where);
/// The task for others to follow.
SIDUS_API task task_of(outcome* awaited, std::source_location where);
SIDUS_API bool has_ended(const outcome& awaited);
SIDUS_API void cancel(outcome& unwanted, std::source_location where);
/// Ends a future's ownership, after any wait that its destructor promises.
SIDUS_API void drop_future(outcome& awaited) noexcept;

}  // namespace sidus::detail
