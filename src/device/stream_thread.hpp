#pragma once

// A thread that calls the bodies of one stream, so that slow launches overlap. The device's thread hands it
// a few bodies at a time, and adds nothing to the stream until it has taken them all back.
//
// The calls form a ring. The device's thread fills one in and counts it as started; the stream's thread makes
// it and counts it as returned; the device's thread takes it back. Each count has one writer, whose store
// publishes the call.

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <vector>

#include <sidus/detail/submission.hpp>

#include "base/runtime_thread.hpp"
#include "base/sync.hpp"
#include "driver/driver.hpp"

namespace sidus::detail {

/// The index of the stream whose own thread this is, and 0 on any other thread.
SIDUS_INTERNAL inline constinit thread_local unsigned own_stream_index = 0;

struct task_batch;

struct body_call {
  node* task = nullptr;
  /// If set, its body is called in place of the next.
  const task_batch* batch = nullptr;
  body_function body = nullptr;
  void* closure = nullptr;
  void* queue = nullptr;
  std::vector<const binding*> bindings{};
  stream* line = nullptr;
  /// Whether timed events are to surround the body, for the model, and one to follow it, for the trace.
  bool is_measured = false;
  bool is_traced = false;
  /// Whether a plain event is to follow it, by which its end will be seen.
  bool is_marked = false;

  event began = nullptr;
  event ended = nullptr;
  event trace_end = nullptr;
  event milestone = nullptr;
  /// What recording them threw, and what the body did.
  std::exception_ptr fault{};
  std::exception_ptr thrown{};
  /// How long the body kept its thread, if that was asked for.
  nanoseconds took{};

  void make(bool timed) noexcept;
  /// Recycles the events that nobody has taken.
  void drop_events() noexcept;
};

class stream_thread {
 public:
  /// The thread calls `prepare` before its first body. If that throws, the body counts as having thrown.
  explicit stream_thread(std::function<void()> prepare);
  ~stream_thread();
  stream_thread(const stream_thread&) = delete;
  stream_thread& operator=(const stream_thread&) = delete;

  /// Enough that the thread has work while the device's thread is busy with other streams.
  static constexpr std::size_t capacity = 4;

  /// How many calls have been started and not taken back.
  [[nodiscard]] std::size_t pending() const { return started_.load(std::memory_order_relaxed) - taken_back_; }
  /// The call to fill in before `start`. Fewer than `capacity` are pending.
  [[nodiscard]] body_call& next_call() { return calls_[started_.load(std::memory_order_relaxed) % capacity]; }
  void start();
  /// Both are about the oldest pending call. The second waits for it.
  [[nodiscard]] bool has_returned() const { return returned_.load(std::memory_order_acquire) != taken_back_; }
  [[nodiscard]] body_call& take_back();

  /// Has the thread call a function, before any body that is started later.
  void post(std::function<void()> job);

 private:
  void run_posted();
  void run(const std::function<void()>& prepare);
  /// Runs posted jobs meanwhile. Returns null when the thread is to end.
  [[nodiscard]] body_call* await_call();

  std::array<body_call, capacity> calls_;
  alignas(cache_line) std::atomic<std::size_t> returned_{0};
  alignas(cache_line) std::atomic<std::size_t> started_{0};
  std::size_t taken_back_ = 0;
  std::atomic<bool> stopping_{false};
  std::atomic<bool> has_posted_{false};
  spin_lock posted_lock_;
  std::vector<std::function<void()>> posted_;
  doorbell bell_;
  runtime_thread thread_;
};

}  // namespace sidus::detail
