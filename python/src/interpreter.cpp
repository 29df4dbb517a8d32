#include "interpreter.hpp"

#include <array>
#include <atomic>
#include <map>
#include <string>
#include <thread>

#include "base/call_site.hpp"
#include "base/sync.hpp"

namespace sidus::python {
namespace {

constinit std::atomic<python_state*> last_retired{nullptr};

/// Handing the interpreter's lock from one thread to another takes far longer than a short body. So while one
/// worker keeps starting bodies, the others stand back, and it runs their queues too. They come forward as
/// soon as a body lasts, since that may have released the lock.
class body_turns {
 public:
  /// Relaxed throughout: this only delays threads, and the lock orders them.
  void wait() {
    using std::memory_order_relaxed;
    const std::thread::id me = std::this_thread::get_id();
    const auto began = detail::clock::now();
    for (auto now = began; starter_.load(memory_order_relaxed) != me && now - began < longest_delay;) {
      auto seen = started_at_.load(memory_order_relaxed);
      if (now - seen >= short_body && started_at_.compare_exchange_strong(seen, now, memory_order_relaxed))
        return starter_.store(me, memory_order_relaxed);
      if (now - began > longest_spin) std::this_thread::sleep_for(nap);
      while ((now = detail::clock::now()) - seen < short_body) {
      }
    }
    starter_.store(me, memory_order_relaxed);
    started_at_.store(detail::clock::now(), memory_order_relaxed);
  }

 private:
  static constexpr std::chrono::microseconds short_body{10}, longest_spin{50}, nap{200};
  /// The interpreter's own switch interval.
  static constexpr std::chrono::milliseconds longest_delay{5};

  alignas(detail::cache_line) std::atomic<detail::clock::time_point> started_at_{};
  std::atomic<std::thread::id> starter_{};
};

body_turns turns;

/// Keeps a worker's Python thread state, and with it its `threading.local` values, from body to body.
class worker_state {
 public:
  worker_state() {
    // A thread of Python's own may fold a reduction.
    if (PyGILState_GetThisThreadState() != nullptr) return;
    (void)PyGILState_Ensure();
    state_ = PyEval_SaveThread();
  }
  ~worker_state() {
    // A body that has called the C library's `exit` gets here too, and may have the lock.
    if (state_ == nullptr || Py_IsInitialized() == 0 || PyGILState_Check() != 0) return;
    PyEval_RestoreThread(state_);
    PyGILState_Release(PyGILState_UNLOCKED);
  }
  worker_state(const worker_state&) = delete;
  worker_state& operator=(const worker_state&) = delete;

 private:
  PyThreadState* state_ = nullptr;
};

/// One instruction of a Python function.
struct known_site {
  nb::object code;
  int instruction = 0;
  /// Empty inside the package.
  std::optional<std::source_location> line;
};

std::optional<std::source_location> look_up_line(PyFrameObject* frame, nb::handle code) {
  // Never destroyed, as the sites are not.
  static auto& made = *new std::map<std::pair<std::string, int>, std::source_location>;
  const nb::object file = callback("file_outside_package")(code);
  if (file.is_none()) return std::nullopt;
  const std::pair key{std::string(nb::bytes(file).c_str()), std::max(PyFrame_GetLineNumber(frame), 0)};
  const auto [found, is_new] = made.try_emplace(key);
  if (is_new) found->second = detail::make_call_site(key.first, static_cast<unsigned>(key.second));
  return found->second;
}

std::optional<std::source_location> line_of(PyFrameObject* frame) {
  constexpr std::size_t slots = 1021;
  // Never destroyed, since the interpreter ends first.
  static auto& recent = *new std::array<known_site, slots>;
  nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  const int instruction = PyFrame_GetLasti(frame);
  known_site& slot =
      recent[(reinterpret_cast<std::uintptr_t>(code.ptr()) + static_cast<unsigned>(instruction)) % slots];
  if (slot.code.is(code) && slot.instruction == instruction) return slot.line;
  const std::optional<std::source_location> line = look_up_line(frame, code);
  slot.instruction = instruction;
  slot.line = line;
  std::swap(slot.code, code);
  return line;
}

}  // namespace

void retirer::operator()(python_state* ended) const noexcept {
  ended->next_retired = last_retired.load();
  while (!last_retired.compare_exchange_weak(ended->next_retired, ended)) {
  }
}

void delete_retired() {
  if (last_retired.load() == nullptr) return;
  for (python_state* next = last_retired.exchange(nullptr); next != nullptr;)
    delete std::exchange(next, next->next_retired);
}

body_lock::body_lock() {
  thread_local const worker_state kept;
  turns.wait();
  before_ = PyGILState_Ensure();
}

void engine_call::limit(std::optional<double> seconds) {
  if (seconds) deadline_ = std::chrono::steady_clock::now() + std::chrono::duration<double>(*seconds);
}

void engine_call::begin_wait() {
  unlock();
  if (policy_ != on_signal::interrupt_short_waits) return;
  if (const auto now = std::chrono::steady_clock::now(); now - checked_at_ >= period) {
    checked_at_ = now;
    check();
  }
}

void engine_call::check() {
  if (policy_ == on_signal::carry_on) return;
  lock();
  if (PyErr_CheckSignals() == 0) {
    if (!deadline_ || std::chrono::steady_clock::now() < *deadline_) return unlock();
    PyErr_SetString(PyExc_TimeoutError, "the wait has timed out, and its tasks go on");
  }
  was_interrupted_ = true;
  const std::exception_ptr raised = std::make_exception_ptr(nb::python_error());
  unlock();
  std::rethrow_exception(raised);
}

std::source_location python_line() {
  for (nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame())); frame.is_valid();) {
    auto* const inner = reinterpret_cast<PyFrameObject*>(frame.ptr());
    if (const auto line = line_of(inner)) return *line;
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(inner)));
  }
  return {};
}

nb::object callback(const char* name) {
  // No initialiser: a thread that waited for its guard would keep the interpreter's lock from the import.
  static constinit PyObject* callbacks = nullptr;
  if (callbacks == nullptr) callbacks = nb::module_::import_("sidus._callbacks").release().ptr();
  return nb::getattr(callbacks, name);
}

}  // namespace sidus::python
